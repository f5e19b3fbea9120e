/* Shared libraries that a host may lack. */
#ifndef YOKE_OS_LIBRARY_H
#define YOKE_OS_LIBRARY_H

#include "base/failure.h"

/* A function, and where in a struct of function pointers its address goes. */
typedef struct library_function {
    const char *name;
    size_t offset;
} library_function;

/* Fills `table`, or fails with YK_ERROR_NO_DEVICE and the system's words. The library stays loaded
 * for good, since drivers leave threads running in it. */
yk_status library_load(const char *file, const library_function *functions, size_t count,
                       void *table, yk_failure *failure);

#endif
