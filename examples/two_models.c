/* A backbone and a classifier, written as plain functions, trained on every device that
 * YOKE_DEVICES names, or on all GPUs. The task is to tell which of four inputs is the largest. */
#include <yoke/yoke.h>

#include <math.h>
#include <stdio.h>

enum { BATCH = 64, CLASSES = 4, STEPS = 200 };

typedef struct batch {
    float inputs[BATCH][CLASSES];
    int32_t labels[BATCH];
} batch;

static yk_tensor backbone(yk_tensor x) {
    x = yk_relu(yk_linear(x, "backbone.fc1", 64));
    return yk_linear(x, "backbone.fc2", 32);
}

static yk_tensor classifier(yk_tensor features) {
    return yk_linear(yk_dropout(features, "head.drop", 0.1F), "head.fc", CLASSES);
}

static yk_status train_step(yk_context *yk, yk_optimizer *adamw, const batch *b, float *loss_out) {
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, b->inputs, YK_F32, YK_SHAPE(BATCH, CLASSES));
    yk_tensor y = yk_input(yk, b->labels, YK_I32, YK_SHAPE(BATCH));
    yk_tensor loss = yk_cross_entropy(classifier(yk_l2_normalize(backbone(x))), y, NULL);
    yk_minimize(adamw, loss);
    yk_fetch(loss, loss_out, sizeof *loss_out);
    return yk_step_end(yk);
}

static batch make_batch(int step) {
    batch b = {0};
    for (int row = 0; row < BATCH; row++) {
        for (int column = 0; column < CLASSES; column++) {
            double position = (step * BATCH + row) * CLASSES + column;
            b.inputs[row][column] = (float)sin(position * position);
            if (b.inputs[row][column] > b.inputs[row][b.labels[row]]) {
                b.labels[row] = column;
            }
        }
    }
    return b;
}

static yk_status train(yk_context *yk, float *loss) {
    yk_optimizer *adamw;
    yk_status status =
        yk_optimizer_create(yk, YK_OPTIONS(yk_optimizer_options, .learning_rate = 0.01), &adamw);
    for (int step = 0; status == YK_OK && step < STEPS; step++) {
        batch b = make_batch(step);
        status = train_step(yk, adamw, &b, loss);
    }
    return status == YK_OK ? yk_wait(yk) : status;
}

int main(void) {
    yk_context *yk;
    yk_failure failure;
    if (yk_open(NULL, &yk, &failure) != YK_OK) {
        fprintf(stderr, "%s\n", failure.message);
        return 1;
    }
    float loss = NAN;
    yk_status status = train(yk, &loss);
    if (status != YK_OK) {
        fprintf(stderr, "%s\n", yk_error(yk));
    }
    for (size_t d = 0; status == YK_OK && d < yk_device_count(yk); d++) {
        printf("%s computed %llu samples\n", yk_device_at(yk, d)->id,
               (unsigned long long)yk_device_usage_at(yk, d)->samples);
    }
    printf("loss %.2f\n", (double)loss);
    yk_close(yk);
    return status != YK_OK;
}
