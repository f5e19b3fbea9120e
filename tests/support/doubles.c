#include "support/doubles.h"

#include "base/shape.h"
#include "support/testing.h"

#include <stdlib.h>

expectation expectation_of(yk_tensor x) {
    size_t count = (size_t)shape_elements(yk_tensor_shape(x));
    expectation e = {count, calloc(count, sizeof(float)), calloc(count, sizeof(double))};
    assert_true(e.found && e.expected);
    yk_fetch(x, e.found, count * sizeof(float));
    return e;
}

void expectation_check(expectation *e, const char *what, double tolerance) {
    float *rounded = calloc(e->count, sizeof *rounded);
    for (size_t i = 0; rounded && i < e->count; i++) {
        rounded[i] = (float)e->expected[i];
    }
    assert_non_null(rounded);
    assert_close(what, e->found, rounded, e->count, tolerance);
    free(rounded);
    free(e->expected);
    free(e->found);
}
