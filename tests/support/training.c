#include "support/training.h"

#include <stdlib.h>

int open_two(void **state) {
    *state = open_devices(2, NULL);
    return 0;
}

int close_context(void **state) {
    yk_close(*state);
    return 0;
}

yk_optimizer *create_optimizer(yk_context *yk, const yk_optimizer_options *options) {
    yk_optimizer *optimizer = NULL;
    assert_ok(yk, yk_optimizer_create(yk, options, &optimizer));
    return optimizer;
}

yk_optimizer *sgd(yk_context *yk, double rate, const char *filter) {
    return create_optimizer(yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD,
                                           .learning_rate = rate, .parameters = filter));
}

yk_tensor unit_weight(yk_context *yk, const char *name) {
    return yk_parameter(yk, name, YK_SHAPE(1), YK_OPTIONS(yk_parameter_options, .center = 1));
}

yk_tensor linear_loss(yk_tensor w, float slope) {
    const float x[2] = {slope / 4, 3 * slope / 4};
    return yk_sum(yk_multiply(yk_input(yk_tensor_context(w), x, YK_F32, YK_SHAPE(2)), w), 0);
}

yk_tensor rows_loss(yk_tensor w, const float *rows, int64_t count) {
    yk_tensor flat = yk_reshape(w, YK_SHAPE(-1));
    yk_shape shape = YK_SHAPE(count, yk_tensor_shape(flat).dims[0]);
    return yk_sum(yk_multiply(yk_input(yk_tensor_context(w), rows, YK_F32, shape), flat),
                  YK_ALL_AXES);
}

void assert_values(yk_context *yk, const char *name, const float *expected, size_t count) {
    float *values = malloc(count * sizeof *values);
    assert_ok(yk, yk_parameter_read(yk, name, values, count * sizeof *values));
    assert_close(name, values, expected, count, 2e-6);
    free(values);
}

void assert_value(yk_context *yk, const char *name, double expected) {
    assert_values(yk, name, &(float){(float)expected}, 1);
}

void assert_refused(yk_context *yk, const char *words) {
    assert_int_equal(yk_step_end(yk), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), words);
    yk_step_begin(yk);
}
