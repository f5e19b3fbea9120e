/* The IDX format of MNIST: two zero bytes, a type, a rank, the extents and the elements, all
 * big-endian. */
#ifndef YOKE_FORMATS_IDX_H
#define YOKE_FORMATS_IDX_H

#include "formats/array.h"

/* A plain file stays on disk. A gzipped one cannot be read out of order, so it is unpacked into
 * memory, up to 4 GiB. Fails with YK_ERROR_INPUT, and then the array is closed. */
yk_status idx_open(const char *path, file_array *array, yk_failure *failure);

#endif
