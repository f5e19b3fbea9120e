/* A backbone, then a separate classifier with any number of classes: 200, or 2,000,000. It learns
 * one batch of generated pictures by heart. */
#include "example.h"
#include "parts.h"

#include <math.h>

enum { SIDE = 32, PIXELS = 3 * SIDE * SIDE };

static bool draw_pictures(void *user, int64_t first, int64_t count, void *rows) {
    (void)user;
    float *pixels = rows;
    for (int64_t i = 0; i < count * PIXELS; i++) {
        double position = (double)(first * PIXELS + i);
        pixels[i] = (float)sin(position * position);
    }
    return true;
}

int main(int argc, char **argv) {
    example_check_arguments(argc, 2, "large_classifier CLASSES STEPS");
    int64_t classes = example_parse_count(argv[1]);
    int steps = example_parse_count(argv[2]);
    int32_t spread_labels[BATCH];
    for (int row = 0; row < BATCH; row++) {
        spread_labels[row] = (int32_t)((classes - 1) * row / (BATCH - 1));
    }

    yk_context *yk = example_open();
    /* It covers the parameters of both models, although none exists yet. */
    yk_optimizer *sgd = example_sgd(yk, 0.05, 0);
    for (int step = 1; step <= steps; step++) {
        yk_step_begin(yk);
        yk_tensor pictures =
            yk_input_rows(yk, YK_F32, YK_SHAPE(BATCH, 3, SIDE, SIDE), draw_pictures, NULL);
        yk_tensor labels = yk_input(yk, spread_labels, YK_I32, YK_SHAPE(BATCH));
        yk_tensor features = yk_scale(yk_l2_normalize(backbone(pictures)), 16);
        yk_tensor loss = yk_cross_entropy(classifier(features, classes), labels, NULL);
        yk_minimize(sgd, loss);
        example_end_step(loss, step);
    }
    example_finish(yk, argv[3]);
    return 0;
}
