#include "support/testing.h"

#include "base/random.h"

#include <stdlib.h>
#include <string.h>

void assert_contains(const char *message, const char *expected) {
    if (!strstr(message, expected)) {
        fail_msg("\"%s\" is not in \"%s\"", expected, message);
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
