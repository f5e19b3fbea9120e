/* The whole state of a run, in one file that any devices and any later release can open. */
#ifndef YOKE_CHECKPOINT_H
#define YOKE_CHECKPOINT_H

#include <yoke/types.h>

#define YK_CHECKPOINT_MAX_EXTRA_BYTES 1073741824

/* Saves, between steps: parameters, buffers, kept tensors, gathered gradients, each optimizer's
 * state and place in its schedule, the seed and the random step, the loss scale, the choices of
 * shares and placement, and the caller's `extra` bytes, such as a position in the data.
 *
 * The file is replaced whole and synced, or else keeps its earlier content. The save is refused
 * after a device has failed. It is also refused, with YK_ERROR_ARGUMENT, if a parameter, a buffer
 * or an optimizer's state holds a NaN or an infinity. A buffer may hold minus infinity. */
YK_API yk_status yk_checkpoint_save(yk_context *yk, const char *path, const void *extra,
                                    size_t extra_bytes);

typedef struct yk_checkpoint_options {
    size_t size;
    const void *extra;
    size_t extra_bytes;
    /* Save NaNs and infinities too, as for examining a run that has diverged. */
    bool allow_not_finite;
} yk_checkpoint_options;

/* As yk_checkpoint_save, with options. */
YK_API yk_status yk_checkpoint_save_with(yk_context *yk, const char *path,
                                         const yk_checkpoint_options *options);

/* Restores that state, between steps, before or after the model's first. Create the same kinds of
 * optimizers in the same order first: their options, like freezing, are the program's.
 *
 * A file that is damaged, has other optimizers or shapes, or lacks one of the context's parameters
 * gives YK_ERROR_INPUT and changes nothing. If reading or memory fails after those checks, the
 * context refuses to step and to save until a load succeeds. */
YK_API yk_status yk_checkpoint_load(yk_context *yk, const char *path);

/* Gives a checkpoint's extra bytes, without a context and without reading its tensors. A zero
 * follows them, which *extra_bytes does not count. Give *extra to yk_checkpoint_free_extra; it is
 * NULL after a failure. */
YK_API yk_status yk_checkpoint_read_extra(const char *path, void **extra, size_t *extra_bytes,
                                          yk_failure *failure);

/* NULL is allowed. */
YK_API void yk_checkpoint_free_extra(void *extra);

#endif
