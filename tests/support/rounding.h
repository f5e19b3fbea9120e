/* What each storage makes of f32 values, worked out in double precision. */
#ifndef YOKE_TESTS_ROUNDING_H
#define YOKE_TESTS_ROUNDING_H

#include <yoke/parameters.h>

/* Rounds the values in place. */
void round_as_stored(yk_storage how, float *values, size_t count);

#endif
