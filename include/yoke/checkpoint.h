/* Checkpoints, which hold the whole state of a training run in one file. You can load a checkpoint
 * on any devices, and with any later release. */
#ifndef YOKE_CHECKPOINT_H
#define YOKE_CHECKPOINT_H

#include <yoke/types.h>

/* The most bytes of your own that a checkpoint can hold (1 GiB). */
#define YK_CHECKPOINT_MAX_EXTRA_BYTES 1073741824

/* Saves a checkpoint. Call it between steps. The file holds the parameters, buffers, kept tensors
 * and accumulated gradients, and each optimizer's state and position in its schedule. It also holds
 * the seed and the step count of the random numbers, the loss scale, and the shares and placement
 * that Yoke chose. `extra` adds bytes of your own, such as your position in the data.
 *
 * Parameters that yk_weights_load read from safetensors files into another storage than
 * YK_STORE_F32 are the run's frozen base. The checkpoint holds only a hash of each of them.
 *
 * The file is replaced atomically and synced to disk, so it keeps its earlier content if the save
 * fails. Yoke refuses to save after a device has failed. It also refuses, with YK_ERROR_ARGUMENT,
 * if a parameter, a buffer or an optimizer's state holds a NaN or an infinity. As an exception, a
 * buffer may hold minus infinity. */
YK_API yk_status yk_checkpoint_save(yk_context *yk, const char *path, const void *extra,
                                    size_t extra_bytes);

typedef struct yk_checkpoint_options {
    size_t size;
    const void *extra; /* your own bytes, as in yk_checkpoint_save */
    size_t extra_bytes;
    /* Saves NaNs and infinities too, so that you can examine a run that has diverged. */
    bool allow_not_finite;
} yk_checkpoint_options;

/* Saves a checkpoint as yk_checkpoint_save does, with options. */
YK_API yk_status yk_checkpoint_save_with(yk_context *yk, const char *path,
                                         const yk_checkpoint_options *options);

/* Restores the state from a checkpoint. Call it between steps, either before or after the model's
 * first step. First create the same kinds of optimizers, in the same order, as the run that saved
 * the checkpoint. The checkpoint does not restore the optimizers' options or which parameters are
 * frozen, so your program must set those again. If the run had a frozen base, load that first, with
 * the same storage.
 *
 * The call fails with YK_ERROR_INPUT and changes nothing if the file is damaged, has different
 * optimizers, shapes or storages, refers to another base, or lacks one of the context's parameters.
 * If a read or an allocation fails after those checks, the context refuses to run steps and to save
 * until a load succeeds. */
YK_API yk_status yk_checkpoint_load(yk_context *yk, const char *path);

/* Returns the extra bytes of a checkpoint. It needs no context, and does not read the tensors. The
 * bytes are followed by a zero byte, which *extra_bytes does not count. You must free *extra with
 * yk_checkpoint_free_extra. On failure, *extra is NULL. */
YK_API yk_status yk_checkpoint_read_extra(const char *path, void **extra, size_t *extra_bytes,
                                          yk_failure *failure);

/* Frees the bytes that yk_checkpoint_read_extra returned. Passing NULL does nothing. */
YK_API void yk_checkpoint_free_extra(void *extra);

#endif
