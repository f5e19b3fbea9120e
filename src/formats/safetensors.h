/* The safetensors format: a 64-bit length, a JSON header of that length, and the tensors' bytes.
 * See https://github.com/huggingface/safetensors#format. */
#ifndef YOKE_FORMATS_SAFETENSORS_H
#define YOKE_FORMATS_SAFETENSORS_H

#include "formats/elements.h"
#include "os/input.h"
#include "os/output_file.h"

#include <yoke/weights.h>

/* The format's own limit. */
#define SAFETENSORS_MAX_HEADER_BYTES 100000000

typedef struct safetensors_entry {
    char *name;
    element_type type;
    yk_shape shape;  /* here an extent may be 0 */
    uint64_t offset; /* from the start of the file */
    uint64_t bytes;
    const char *unread_type; /* stands in for `type` if Yoke does not read it, else NULL */
} safetensors_entry;

typedef struct safetensors_file {
    input_file input;
    safetensors_entry *entries; /* in the order of their bytes */
    size_t count;
    size_t unread_count;     /* of entries such as 8-bit floats, which follow those `count` */
    struct json_t *metadata; /* may be NULL */
} safetensors_file;

/* Reads the header alone, and checks it against the size of the file. Fails with YK_ERROR_INPUT. */
yk_status safetensors_open(const char *path, safetensors_file *file, yk_failure *failure);

/* Allowed on {0}, and after a failure to open. */
void safetensors_close(safetensors_file *file);

/* Both give NULL for an unknown name, and the first also for an entry of a type that is not read.
 */
const safetensors_entry *safetensors_find(const safetensors_file *file, const char *name);
const char *safetensors_metadata(const safetensors_file *file, const char *key);

/* Reads `count` elements, from element `first` on, as YK_F32 or, from an integer entry, as YK_I32.
 * An integer that does not fit is an error. */
yk_status safetensors_read(const safetensors_file *file, const safetensors_entry *entry,
                           uint64_t first, size_t count, yk_dtype type, void *values,
                           yk_failure *failure);

typedef struct safetensors_value {
    const char *name;
    element_type type;
    yk_shape shape;     /* an extent may be 0 */
    const void *origin; /* for the source's own use */
} safetensors_value;

/* Gives `count` elements of a value, from element `first` on, in the value's type. It is asked in
 * the order of the file, for at most SAFETENSORS_PIECE_BYTES at a time. */
typedef yk_status safetensors_source(void *user, const safetensors_value *value, uint64_t first,
                                     size_t count, void *data, yk_failure *failure);

#define SAFETENSORS_PIECE_BYTES ((size_t)16 << 20)

typedef struct safetensors_contents {
    safetensors_value *values;
    size_t count;
    const yk_text_pair *metadata; /* "format" is "pt" unless it is given here */
    size_t metadata_count;
    safetensors_source *source;
    void *user;
} safetensors_contents;

/* Replaces the file whole or not at all. It sorts the values, the widest type first and then by
 * name, so the bytes do not depend on their order. */
yk_status safetensors_save(const char *path, const safetensors_contents *contents,
                           yk_failure *failure);

/* For a caller that then writes the values' bytes itself, in their given order. */
yk_status safetensors_write_header(output_file *file, const char *path,
                                   const safetensors_contents *contents, yk_failure *failure);

#endif
