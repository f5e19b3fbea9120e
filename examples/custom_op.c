/* An op of one's own: the decaying sum y[t] = x[t] + decay * x[t - 1] + decay^2 * x[t - 2] + ...
 * The program checks the op, then learns the decay that made some data, on every device that
 * YOKE_DEVICES names, or on all GPUs. */
#include <yoke/yoke.h>

#include <stdio.h>

enum { BATCH = 64, LENGTH = 12, STEPS = 100 };

/* Samples are independent, so their axis has a letter and devices share it. An element reads other
 * times than its own, so the input's time axis is a dot. The second input is a scalar. */
static const char axes[] = "b.,->bt";

static const char forward[] = "float sum = 0;\n"
                              "for (int s = 0; s <= at(1); s++)\n"
                              "    sum = sum * load(1) + load(0, at(0), s);\n"
                              "return sum;\n";

static const char backward[] = "float sum = 0;\n"
                               "for (int s = extent(0, 1) - 1; s >= at(1); s--)\n"
                               "    sum = sum * load(1) + load(0, at(0), s);\n"
                               "return sum;\n";

static yk_tensor apply(const yk_custom_op *op, yk_tensor x, yk_tensor decay) {
    return yk_custom(op, (yk_tensor[]){x, decay}, 2, yk_tensor_shape(x));
}

/* A gradient is made of any ops. Since y[t] = x[t] + decay * y[t - 1], the decay's is the sum of
 * x's gradient times the previous y. */
static void gradient(void *reversed, const yk_tensor *inputs, yk_tensor y, yk_tensor flowing_back,
                     yk_tensor *gradients) {
    gradients[0] = apply(reversed, flowing_back, inputs[1]);
    gradients[1] = yk_sum(yk_multiply(gradients[0], yk_pad(y, 1, 1, -1, 0)), YK_ALL_AXES);
}

static yk_status create(yk_context *yk, yk_custom_op **op) {
    yk_custom_op *reversed = NULL;
    yk_custom_options options = {sizeof options, "reversed_decaying_sum", axes, backward};
    yk_status status = yk_custom_create(yk, &options, &reversed);
    options =
        (yk_custom_options){sizeof options, "decaying_sum", axes, forward, gradient, reversed};
    return status == YK_OK ? yk_custom_create(yk, &options, op) : status;
}

static yk_status check(yk_context *yk, const yk_custom_op *op) {
    yk_step_begin(yk);
    yk_tensor inputs[] = {yk_random_normal(yk, "x", YK_SHAPE(4, 5)), yk_scalar(yk, 0.5F)};
    yk_custom_check(op, inputs, 2, YK_SHAPE(4, 5));
    return yk_step_end(yk);
}

static yk_status train(yk_context *yk, const yk_custom_op *op, float *learned) {
    yk_optimizer *sgd = NULL;
    yk_status status = yk_optimizer_create(
        yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 0.02), &sgd);
    for (int step = 0; status == YK_OK && step < STEPS; step++) {
        yk_step_begin(yk);
        yk_tensor x = yk_random_normal(yk, "x", YK_SHAPE(BATCH, LENGTH));
        yk_tensor decay = yk_parameter(yk, "decay", YK_SCALAR_SHAPE, NULL);
        yk_minimize(sgd, yk_mse_loss(apply(op, x, decay), apply(op, x, yk_scalar(yk, 0.8F)), NULL));
        status = yk_step_end(yk);
    }
    return status == YK_OK ? yk_parameter_read(yk, "decay", learned, sizeof *learned) : status;
}

int main(void) {
    yk_context *yk = NULL;
    yk_failure failure;
    if (yk_open(NULL, &yk, &failure) != YK_OK) {
        fprintf(stderr, "%s\n", failure.message);
        return 1;
    }
    yk_custom_op *op = NULL;
    float decay = 0;
    bool done =
        create(yk, &op) == YK_OK && check(yk, op) == YK_OK && train(yk, op, &decay) == YK_OK;
    if (done) {
        printf("the op passed its check, and the learned decay is %.3f\n", (double)decay);
    } else {
        fprintf(stderr, "%s\n", yk_error(yk));
    }
    yk_close(yk);
    return done ? 0 : 1;
}
