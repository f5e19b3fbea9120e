/* The safetensors format: a 64-bit length, a JSON header of that length, and the tensors' bytes.
 * See https://github.com/huggingface/safetensors#format. */
#ifndef YOKE_FORMATS_SAFETENSORS_H
#define YOKE_FORMATS_SAFETENSORS_H

#include "base/input.h"
#include "formats/elements.h"

typedef struct safetensors_entry {
    char *name;
    element_type type;
    yk_shape shape;  /* here an extent may be 0 */
    uint64_t offset; /* from the start of the file */
    uint64_t bytes;
} safetensors_entry;

typedef struct safetensors_file {
    input_file input;
    safetensors_entry *entries; /* in the order of their bytes */
    size_t count;
} safetensors_file;

/* Reads the header alone, and checks it against the size of the file. Fails with YK_ERROR_INPUT. */
yk_status safetensors_open(const char *path, safetensors_file *file, yk_failure *failure);

/* Allowed on {0}, and after a failure to open. */
void safetensors_close(safetensors_file *file);

/* NULL for an unknown name. */
const safetensors_entry *safetensors_find(const safetensors_file *file, const char *name);

/* Reads `count` elements, from element `first` on, as YK_F32 or, from an integer entry, as YK_I32.
 * An integer that does not fit is an error. */
yk_status safetensors_read(const safetensors_file *file, const safetensors_entry *entry,
                           uint64_t first, size_t count, yk_dtype type, void *values,
                           yk_failure *failure);

typedef struct safetensors_value {
    const char *name;
    yk_dtype type; /* YK_F32, or YK_I32, which is stored as I64 like PyTorch's counters */
    yk_shape shape;
} safetensors_value;

/* Gives the elements of one value. */
typedef yk_status safetensors_source(void *user, const char *name, void *data, size_t bytes,
                                     yk_failure *failure);

/* Replaces the file whole or not at all, with one value in memory at a time. It sorts `values`, so
 * the bytes do not depend on their order. */
yk_status safetensors_save(const char *path, safetensors_value *values, size_t count,
                           safetensors_source *source, void *user, yk_failure *failure);

#endif
