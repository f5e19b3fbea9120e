#include "support/tiny_run.h"

#define RATE 0.1
#define MOMENTUM 0.5
#define START 2

static double target(int64_t element) {
    return (double)(element % TINY_FEATURES) / 4;
}

yk_status tiny_optimizer(yk_context *yk, yk_optimizer **optimizer) {
    return yk_optimizer_create(yk,
                               YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD,
                                          .learning_rate = RATE, .momentum = MOMENTUM),
                               optimizer);
}

void tiny_record(yk_context *yk, yk_optimizer *optimizer, int64_t rows, float *value) {
    float targets[TINY_MAX_ROWS * TINY_FEATURES];
    for (int64_t i = 0; i < rows * TINY_FEATURES; i++) {
        targets[i] = (float)target(i);
    }
    yk_step_begin(yk);
    yk_tensor w = yk_parameter(yk, "w", YK_SHAPE(TINY_FEATURES),
                               YK_OPTIONS(yk_parameter_options, .center = START));
    yk_tensor x = yk_input(yk, targets, YK_F32, YK_SHAPE(rows, TINY_FEATURES));
    yk_tensor error = yk_subtract(x, w);
    yk_tensor loss = yk_mean(yk_mean(yk_multiply(error, error), 1), 0);
    yk_minimize(optimizer, loss);
    yk_fetch(loss, value, sizeof *value);
}

yk_status tiny_step(yk_context *yk, yk_optimizer *optimizer, int64_t rows) {
    float value;
    tiny_record(yk, optimizer, rows, &value);
    return yk_step_end(yk);
}

yk_status tiny_read(yk_context *yk, tiny_weights *weights) {
    return yk_parameter_read(yk, "w", weights->values, sizeof weights->values);
}

tiny_weights tiny_expected(int steps) {
    tiny_weights expected;
    for (int i = 0; i < TINY_FEATURES; i++) {
        double weight = START;
        double velocity = 0;
        for (int step = 0; step < steps; step++) {
            velocity = MOMENTUM * velocity + 2 * (weight - target(i)) / TINY_FEATURES;
            weight -= RATE * velocity;
        }
        expected.values[i] = (float)weight;
    }
    return expected;
}
