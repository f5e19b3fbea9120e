/* cmocka, and assertions on Yoke's values. */
#ifndef YOKE_TESTS_TESTING_H
#define YOKE_TESTS_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

void assert_contains(const char *message, const char *expected);

/* Each value within `tolerance` times the largest expected magnitude. */
void assert_close(const char *what, const float *values, const float *expected, size_t count,
                  double tolerance);

/* Seeded values, uniform from -1 to 1. The caller frees them. */
float *random_floats(size_t count, uint64_t seed);

#endif
