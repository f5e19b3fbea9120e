/* The loss and the update inside the model's own code, and three proofs on known data that they
 * cover all devices: the plan, a comparison with one device, and arithmetic. */
#include "example.h"

#include <math.h>
#include <stdio.h>

typedef struct line_model {
    yk_optimizer *optimizer;
    float slope_gradient; /* of the latest step */
} line_model;

/* Fits y = slope * x + intercept, from zeros. */
static yk_tensor line_model_learn(line_model *model, yk_tensor x, yk_tensor y) {
    yk_context *yk = yk_tensor_context(x);
    yk_tensor slope = yk_parameter(yk, "slope", YK_SHAPE(1), NULL);
    yk_tensor intercept = yk_parameter(yk, "intercept", YK_SHAPE(1), NULL);
    yk_tensor loss = yk_mse_loss(yk_add(yk_multiply(x, slope), intercept), y, NULL);
    yk_backward(loss);
    yk_fetch(yk_gradient(slope), &model->slope_gradient, sizeof model->slope_gradient);
    yk_update(model->optimizer);
    return loss;
}

static void explain_and_verify(yk_context *yk) {
    const char *explanation;
    const yk_explain_options *in_full = YK_OPTIONS(yk_explain_options, .everything = true);
    example_check(yk, yk_explain(yk, in_full, &explanation));
    puts(explanation);

    example_check(yk, yk_verify(yk, NULL));
    const yk_difference *found;
    for (size_t i = 0; (found = yk_difference_at(yk, i)); i++) {
        printf("%s %s differs from one device's by %.1e\n", found->kind, found->name,
               found->difference);
    }
}

/* With x = 1/n, 2/n, ..., 1 and y = 3x, the first gradient is -6 mean(x^2). No device's own rows
 * give that number. */
static bool check_first_gradient(float gradient) {
    double expected = -(BATCH + 1.0) * (2 * BATCH + 1) / (BATCH * BATCH);
    printf("the slope's gradient is %.5f, and arithmetic gives %.5f\n", (double)gradient, expected);
    return fabs(gradient / expected - 1) < 1e-5;
}

int main(int argc, char **argv) {
    example_check_arguments(argc, 1, "loss_inside STEPS");
    int steps = example_parse_count(argv[1]);
    float known_x[BATCH];
    for (int row = 0; row < BATCH; row++) {
        known_x[row] = (float)(row + 1) / BATCH;
    }

    yk_context *yk = example_open();
    line_model model = {.optimizer = example_sgd(yk, 0.2, 0)};
    bool right = true;
    for (int step = 1; right && step <= steps; step++) {
        yk_step_begin(yk);
        yk_tensor x = yk_input(yk, known_x, YK_F32, YK_SHAPE(BATCH));
        yk_tensor loss = line_model_learn(&model, x, yk_scale(x, 3));
        if (step == 1) {
            explain_and_verify(yk);
        }
        example_end_step(loss, step);
        right = step > 1 || check_first_gradient(model.slope_gradient);
    }
    example_finish(yk, argv[2]);
    return !right;
}
