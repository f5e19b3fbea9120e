/* A dense array of numbers in a file, which is read a run at a time, from any thread. */
#ifndef YOKE_FORMATS_ARRAY_H
#define YOKE_FORMATS_ARRAY_H

#include "base/arena.h"
#include "formats/elements.h"
#include "os/input.h"

/* A later file of an array that is joined from several. It is opened for each read, since a data
 * set may have more shards than a process has descriptors. */
typedef struct array_shard {
    char *path;
    uint64_t offset; /* of its first element in its file */
    uint64_t first;  /* that element's place in the array */
} array_shard;

typedef struct file_array {
    input_file input;
    const char *name; /* for messages */
    element_type type;
    yk_shape shape;
    bool big_endian;
    uint64_t offset;   /* of the first element in the file */
    uint8_t *unpacked; /* all elements, where the file is compressed */
    LIST(array_shard) shards;
} file_array;

/* Reads `count` elements, from element `first` on, as YK_F32; from integers, as YK_I32; or, from
 * bytes, as YK_U8. An integer that does not fit is an error. */
yk_status array_read(const file_array *array, uint64_t first, size_t count, yk_dtype type,
                     void *values, yk_failure *failure);

/* Joins `next` to the end of the first axis. Neither may be compressed, and `next` has one file.
 * Fails with YK_ERROR_INPUT if their types or their other axes differ. */
yk_status array_append(file_array *array, const file_array *next, yk_failure *failure);

/* Makes an array of rank 1 start at its second element. */
void array_drop_first(file_array *array);

/* Allowed on {0}. */
void array_close(file_array *array);

#endif
