/* NumPy's .npy format: a magic string, a version, a Python dictionary and the elements.
 * See https://numpy.org/doc/stable/reference/generated/numpy.lib.format.html. */
#ifndef YOKE_FORMATS_NPY_H
#define YOKE_FORMATS_NPY_H

#include "formats/array.h"

#define NPY_MAGIC "\x93NUMPY"
#define NPY_MAX_HEADER_BYTES 10000 /* NumPy's own limit */

/* Fills in the array from its `input`, which is open and starts with the magic string. It takes
 * integers and floats in C order, and checks the size of the file. Fails with YK_ERROR_INPUT. */
yk_status npy_read_header(file_array *array, yk_failure *failure);

#endif
