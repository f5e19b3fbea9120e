#include "support/testing.h"

#include "base/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void assert_contains(const char *message, const char *expected) {
    if (!strstr(message, expected)) {
        fail_msg("\"%s\" is not in \"%s\"", expected, message);
    }
}

void assert_close(const char *what, const float *values, const float *expected, size_t count,
                  double tolerance) {
    double largest = 0;
    for (size_t i = 0; i < count; i++) {
        largest = fmax(largest, fabsf(expected[i]));
    }
    for (size_t i = 0; i < count; i++) {
        if (!(fabs((double)values[i] - expected[i]) <= tolerance * largest)) {
            fail_msg("%s: element %zu is %.9g, not %.9g", what, i, values[i], expected[i]);
        }
    }
}

float *random_floats(size_t count, uint64_t seed) {
    float *values = malloc(count * sizeof *values);
    assert_non_null(values);
    for (size_t i = 0; i < count; i++) {
        values[i] = 2 * random_uniform(seed, i) - 1;
    }
    return values;
}
