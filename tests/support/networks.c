#include "support/networks.h"

#include "support/contexts.h"
#include "support/testing.h"

#include "base/shape.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The first so many of a parameter's elements show its distribution. */
enum { MAX_DRAWS = 100000 };

void assert_output_matches(const run *r, const char *entry, yk_tensor x) {
    yk_shape shape;
    float *expected = run_read(r, entry, &shape);
    size_t count = (size_t)shape_elements(shape);
    float *values = calloc(count, sizeof *values);
    x = yk_slice(x, 0, 0, shape.dims[0]);
    assert_ok(yk_tensor_context(x), yk_read(x, values, count * sizeof *values));
    assert_true(shape_equal(yk_tensor_shape(x), shape));
    assert_close(entry, values, expected, count, 1e-4);
    free(values);
    free(expected);
}

/* `expected` has the mean, the deviation and the kurtosis of PyTorch's own draws. The bounds are
 * five standard errors of the difference between two normal samples. */
static void assert_drawn_alike(const char *name, const float *values, size_t count,
                               const float *expected) {
    double squares = 0;
    double fourths = 0;
    double mean = 0;
    for (size_t i = 0; i < count; i++) {
        double offset = (double)values[i] - expected[0];
        mean += offset / (double)count;
        squares += offset * offset / (double)count;
        fourths += offset * offset * offset * offset / (double)count;
    }
    double error = 5 / sqrt((double)count);
    double kurtosis = squares > 0 ? fourths / squares / squares : 0;
    if (!(fabs(mean) <= sqrt(2) * error * expected[1] &&
          fabs(sqrt(squares) - expected[1]) <= error * expected[1] &&
          fabs(kurtosis - expected[2]) <= sqrt(48) * error)) {
        fail_msg("%s starts with the mean %g, the deviation %g and the kurtosis %g, not %g, %g, %g",
                 name, mean + expected[0], sqrt(squares), kurtosis, expected[0], expected[1],
                 expected[2]);
    }
}

void assert_initialized_as_pytorch(const run *r, yk_context *yk) {
    size_t checked = 0;
    for (size_t i = 0; i < r->recorded.count; i++) {
        const char *entry = r->recorded.entries[i].name;
        if (strncmp(entry, "initial/", strlen("initial/")) != 0) {
            continue;
        }
        const char *name = entry + strlen("initial/");
        const yk_parameter_info *info = yk_parameter_find(yk, name);
        assert_non_null(info);
        size_t count = (size_t)shape_elements(info->shape);
        float *values = calloc(count, sizeof *values);
        assert_ok(yk, yk_parameter_read(yk, name, values, count * sizeof *values));
        float *expected = run_read(r, entry, &(yk_shape){0});
        assert_drawn_alike(name, values, count < MAX_DRAWS ? count : MAX_DRAWS, expected);
        free(expected);
        free(values);
        checked++;
    }
    assert_true(checked > 0);
}
