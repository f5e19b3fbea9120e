/* Weight files: safetensors under PyTorch's keys.
 *
 * A path to read names a file, the index of a sharded one (model.safetensors.index.json), a folder
 * that holds either, or a checkpoint. A key that starts with "module." or "_orig_mod." also serves
 * without that prefix, unless another key is exactly that. Values pass through host memory in
 * pieces, so a tensor may be larger than that. */
#ifndef YOKE_WEIGHTS_H
#define YOKE_WEIGHTS_H

#include <yoke/data.h>

typedef struct yk_text_pair {
    const char *key;
    const char *value;
} yk_text_pair;

/* Every name here but `file_scope` is a whole name in the context. */
typedef struct yk_weights_options {
    size_t size;
    /* The key "`file_scope`.rest" is the parameter "`scope`.rest". Keys and parameters outside
     * these prefixes are left out. Default: none, so that keys are names. */
    const char *scope;
    const char *file_scope;
    /* Takes only the names that match, as in "encoder,!*.bias". Default: all. */
    const char *filter;
    /* Each `key` is a second name, in files, of the parameter `value`, as with a tied head. Saving
     * writes both. Loading takes either, and refuses a file in which they differ. */
    const yk_text_pair *ties;
    size_t tie_count;

    /* Loading: let the model have parameters, within the scope and the filter, that the file
     * lacks. */
    bool allow_missing;
    /* Loading: the last layer, such as "fc", and the outputs that it is to have. If the file's has
     * another number, or the file has none, the layer starts at random, with a notice. */
    const char *head;
    int64_t classes;

    /* Saving: kept as metadata, for yk_weights_describe. Texts are UTF-8. */
    const yk_recipe *recipe;
    const yk_text_pair *metadata;
    size_t metadata_count;

    /* Loading: let the next step use nothing of the file, as when two models take turns. */
    bool used_later;
    /* Saving: write NaNs and infinities too, as for examining a run that has diverged. */
    bool allow_not_finite;
} yk_weights_options;

/* Loads a file between steps, before or after the model's first. Floats become f32, and integers
 * and booleans i32. A parameter that the file lacks, or has in another shape, is an error: now if
 * it exists, else at its first use. Entries that the next step does not use give a notice. If that
 * step uses parameters but none of the file's, as after a mistyped scope, it fails with
 * YK_ERROR_INPUT, and so do such steps until the next load. A file that is refused changes nothing;
 * only a read that fails after all checks can leave parameters that existed partly replaced. */
YK_API yk_status yk_weights_load(yk_context *yk, const char *path,
                                 const yk_weights_options *options);

/* Saves parameters and buffers between steps, i32 as I64 like PyTorch's counters. The file is
 * replaced whole or not at all. A NaN or an infinity is refused with YK_ERROR_ARGUMENT, but a
 * buffer may hold minus infinity, as attention masks do. */
YK_API yk_status yk_weights_save(yk_context *yk, const char *path,
                                 const yk_weights_options *options);

/* A file's headers, for looking before loading. It owns all that the calls below return. */
typedef struct yk_weights yk_weights;

/* Fails with YK_ERROR_INPUT, and then *weights is NULL. Closing NULL is allowed. */
YK_API yk_status yk_weights_open(const char *path, yk_weights **weights, yk_failure *failure);
YK_API void yk_weights_close(yk_weights *weights);

/* The library may append fields to these two. */
typedef struct yk_weights_info {
    size_t entries;
    const char *folder;      /* that holds the file, and perhaps a config.json */
    const yk_recipe *recipe; /* never NULL; empty if none was saved */
} yk_weights_info;

typedef struct yk_weights_entry {
    const char *key;
    const char *type; /* as safetensors names it, such as "BF16" */
    yk_shape shape;   /* here an extent may be 0 */
} yk_weights_entry;

YK_API const yk_weights_info *yk_weights_describe(const yk_weights *weights);

/* Entries are sorted by key. These give NULL past the end, or for an unknown key. */
YK_API const yk_weights_entry *yk_weights_at(const yk_weights *weights, size_t index);
YK_API const yk_weights_entry *yk_weights_find(const yk_weights *weights, const char *key);
YK_API const char *yk_weights_metadata(const yk_weights *weights, const char *key);

#endif
