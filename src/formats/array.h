/* A dense array of numbers in a file, which is read a run at a time, from any thread. */
#ifndef YOKE_FORMATS_ARRAY_H
#define YOKE_FORMATS_ARRAY_H

#include "base/input.h"
#include "formats/elements.h"

typedef struct file_array {
    input_file input;
    const char *name; /* for messages */
    element_type type;
    yk_shape shape;
    bool big_endian;
    uint64_t offset;   /* of the first element in the file */
    uint8_t *unpacked; /* all elements, where the file is compressed */
} file_array;

/* Reads `count` elements, from element `first` on, as YK_F32; from integers, as YK_I32; or, from
 * bytes, as YK_U8. An integer that does not fit is an error. */
yk_status array_read(const file_array *array, uint64_t first, size_t count, yk_dtype type,
                     void *values, yk_failure *failure);

/* Allowed on {0}. */
void array_close(file_array *array);

#endif
