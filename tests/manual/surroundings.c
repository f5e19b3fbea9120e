#include "surroundings.h"

#include <math.h>
#include <stdlib.h>

static void expect_silence(const char *message) {
    if (*message) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

void expect(bool holds, const char *condition, const char *file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
        exit(1);
    }
}

void expect_no_failure(const yk_failure *failure) {
    expect_silence(failure->message);
}

yk_context *open_context(void) {
    yk_context *yk;
    yk_failure failure = {0};
    yk_open(NULL, &yk, &failure);
    expect_no_failure(&failure);
    return yk;
}

void close_context(yk_context *yk) {
    yk_wait(yk);
    expect_silence(yk_error(yk));
    yk_close(yk);
}

yk_optimizer *create_optimizer(yk_context *yk, const char *filter) {
    yk_optimizer *optimizer;
    yk_optimizer_create(yk, YK_OPTIONS(yk_optimizer_options, .parameters = filter), &optimizer);
    expect_silence(yk_error(yk));
    return optimizer;
}

yk_tensor begin_step(yk_context *yk) {
    static const float values[] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3};
    yk_step_begin(yk);
    return yk_input(yk, values, YK_F32, YK_SHAPE(4, 4));
}

void end_step(yk_context *yk) {
    yk_step_end(yk);
    expect_silence(yk_error(yk));
}

void end_step_with(yk_tensor result) {
    yk_shape shape = yk_tensor_shape(result);
    size_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        count *= (size_t)shape.dims[axis];
    }
    float *values = calloc(count, sizeof *values);
    EXPECT(values != NULL);
    yk_fetch(result, values, count * sizeof *values);
    end_step(yk_tensor_context(result));
    for (size_t i = 0; i < count; i++) {
        EXPECT(isfinite(values[i]));
    }
    free(values);
}

void train_step(yk_context *yk, yk_optimizer *optimizer) {
    yk_tensor loss = yk_mean(yk_linear(begin_step(yk), "fc", 4), YK_ALL_AXES);
    yk_minimize(optimizer, loss);
    end_step_with(loss);
}
