/* Weight files, which are safetensors files with PyTorch's keys.
 *
 * A path that you read from can name a safetensors file, the index of a sharded model
 * (model.safetensors.index.json), a folder that holds either of those files, or a checkpoint. A key
 * that starts with "module." or "_orig_mod." also matches the name without that prefix, unless the
 * file has another key with exactly that name. Values pass through host memory in pieces, so a
 * tensor may be larger than the host's memory. */
#ifndef YOKE_WEIGHTS_H
#define YOKE_WEIGHTS_H

#include <yoke/data.h>
#include <yoke/parameters.h>

typedef struct yk_text_pair {
    const char *key;
    const char *value;
} yk_text_pair;

/* The options for loading and saving weights. Every name here, except `file_scope`, is a full name
 * in the context. */
typedef struct yk_weights_options {
    size_t size;
    /* These two fields map the file's keys to the context's names. With the file scope "encoder"
     * and the scope "teacher", the key "encoder.fc.bias" is the parameter "teacher.fc.bias". Keys
     * and parameters outside these prefixes are left out. By default there are no prefixes, so each
     * key is the name of its parameter. */
    const char *scope;
    const char *file_scope;
    /* Loads or saves only the names that this filter selects, such as "encoder,!*.bias" (see
     * parameters.h). Default: all names. */
    const char *filter;
    /* Tied weights. In each pair, `value` names a parameter, and `key` is a second name that the
     * parameter has in files. Saving writes the parameter under both names. Loading accepts either
     * name, and refuses a file in which the two tensors differ. */
    const yk_text_pair *ties;
    size_t tie_count;

    /* For loading. Allows the model to have parameters that the file lacks, even though the scope
     * and the filter select them. Those parameters are initialised as usual. */
    bool allow_missing;
    /* For loading. `head` names the last layer, such as "fc", and `classes` is the number of
     * outputs that it should have. If the file's layer has another number of outputs, or the file
     * lacks that layer, the layer starts with random weights and Yoke gives a notice. */
    const char *head;
    int64_t classes;

    /* For saving. The recipe and your own pairs of UTF-8 strings are stored as the file's metadata.
     * Read them back with yk_weights_describe and yk_weights_metadata. */
    const yk_recipe *recipe;
    const yk_text_pair *metadata;
    size_t metadata_count;

    /* For loading. Allows the next step to use none of the file's parameters, as happens when two
     * models take turns. */
    bool used_later;
    /* For saving. Writes NaNs and infinities too, so that you can examine a run that has
     * diverged. */
    bool allow_not_finite;

    /* For loading. With YK_STORE_NF4, `quantize` is a filter of the matrices that get that storage
     * (default: all matrices), and the other floats are stored as in their file. */
    const char *quantize;
    /* For loading. Any storage but the default freezes the floats that are loaded, and makes them
     * a base to which checkpoints only refer (see checkpoint.h). With the default, a parameter that
     * exists keeps its storage. */
    yk_storage storage;
    /* For saving. Writes each float parameter in the type that it had in the file from which it was
     * loaded, or else in the 16-bit type that stores it, instead of F32. A value that would
     * overflow that type fails the call with YK_ERROR_ARGUMENT. */
    bool keep_types;
} yk_weights_options;

/* Loads weights from a file. Call it between steps, either before or after the model's first step.
 * Floats become f32, and integers and booleans become i32.
 *
 * It is an error if the file lacks a parameter, or has it in another shape. If the parameter
 * already exists, this call fails. Otherwise, the step that first uses the parameter fails.
 *
 * If the file has keys that the next step does not use, Yoke gives a notice. If that step uses
 * parameters but none from the file, as happens after a mistyped scope, it fails with
 * YK_ERROR_INPUT. Later steps of that kind fail too, until you load weights again.
 *
 * A file that is refused changes nothing. Existing parameters can be left partly replaced only if
 * reading fails after the file has passed all the checks, or if the devices lack the memory to
 * change their storage. */
YK_API yk_status yk_weights_load(yk_context *yk, const char *path,
                                 const yk_weights_options *options);

/* Saves the parameters and buffers to a file. Call it between steps. Values of the type i32 are
 * written as I64, like PyTorch's counters. The file is replaced atomically. The call fails with
 * YK_ERROR_ARGUMENT if a value is NaN or infinite, except that a buffer may hold minus infinity, as
 * attention masks do. */
YK_API yk_status yk_weights_save(yk_context *yk, const char *path,
                                 const yk_weights_options *options);

/* The headers of a weight file, which let you look at the file without loading it. This object owns
 * everything that the calls below return, until you close it. */
typedef struct yk_weights yk_weights;

/* Reads the headers of a weight file. Free the result with yk_weights_close. If the file is missing
 * or damaged, the call fails with YK_ERROR_INPUT, and *weights is NULL. */
YK_API yk_status yk_weights_open(const char *path, yk_weights **weights, yk_failure *failure);

/* Frees the headers. Passing NULL does nothing. */
YK_API void yk_weights_close(yk_weights *weights);

/* Describes a weight file. A later release may append fields. */
typedef struct yk_weights_info {
    size_t entries;          /* the number of tensors */
    const char *folder;      /* the folder of the file, where a config.json may also be */
    const yk_recipe *recipe; /* never NULL; empty if the file has no recipe */
} yk_weights_info;

/* Describes one tensor in a weight file. A later release may append fields. */
typedef struct yk_weights_entry {
    const char *key;
    const char *type; /* as safetensors names it, such as "BF16" */
    yk_shape shape;   /* unlike in other shapes, a size may be 0 */
} yk_weights_entry;

/* Describes the file as a whole. */
YK_API const yk_weights_info *yk_weights_describe(const yk_weights *weights);

/* These describe one tensor. yk_weights_at takes the tensors in the order of their keys, and
 * returns NULL if the index is past the end. yk_weights_find returns NULL if the key is unknown. */
YK_API const yk_weights_entry *yk_weights_at(const yk_weights *weights, size_t index);
YK_API const yk_weights_entry *yk_weights_find(const yk_weights *weights, const char *key);

/* Returns the string that the file's metadata has under this key, or NULL if the key is unknown. */
YK_API const char *yk_weights_metadata(const yk_weights *weights, const char *key);

#endif
