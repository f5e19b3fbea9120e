/* The IDX format of MNIST: two zero bytes, a type, a rank, the extents and the elements, all
 * big-endian. */
#ifndef YOKE_FORMATS_IDX_H
#define YOKE_FORMATS_IDX_H

#include "base/failure.h"
#include "formats/elements.h"

typedef struct idx_array {
    element_type type;
    yk_shape shape;
    uint8_t *data; /* little-endian; the caller frees it */
} idx_array;

/* Reads a whole file, gzipped or not. Fails with YK_ERROR_INPUT, and then `data` is NULL. */
yk_status idx_read(const char *path, idx_array *array, yk_failure *failure);

#endif
