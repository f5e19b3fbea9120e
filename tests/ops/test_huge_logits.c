/* More than 2^32 logits. */
#include "support/contexts.h"
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>

enum { CLASSES = 2000000, WIDTH = 4, ROWS = 2200 };

/* Row r has the label 909 r, but the last has the last class. */
static void find_losses(yk_context *yk, float last_bias, float *losses) {
    float *bias = calloc(CLASSES, sizeof *bias);
    assert_non_null(bias);
    bias[CLASSES - 1] = last_bias;
    assert_ok(yk, yk_parameter_write(yk, "fc.bias", bias, YK_F32, YK_SHAPE(CLASSES)));
    free(bias);
    int32_t labels[ROWS];
    for (int32_t row = 0; row < ROWS; row++) {
        labels[row] = row == ROWS - 1 ? CLASSES - 1 : 909 * row;
    }
    float *x = random_floats((size_t)ROWS * WIDTH, 1);
    yk_step_begin(yk);
    yk_parameter(yk, "fc.weight", YK_SHAPE(CLASSES, WIDTH), NULL);
    yk_tensor logits = yk_linear(yk_input(yk, x, YK_F32, YK_SHAPE(ROWS, WIDTH)), "fc", CLASSES);
    yk_fetch(yk_cross_entropy(logits, yk_input(yk, labels, YK_I32, YK_SHAPE(ROWS)),
                              YK_OPTIONS(yk_cross_entropy_options, .reduction = YK_REDUCE_NONE)),
             losses, ROWS * sizeof *losses);
    assert_ok(yk, yk_step_end(yk));
    free(x);
}

static void every_row_has_the_loss_that_arithmetic_gives(void **state) {
    (void)state;
    for (int devices = 1; devices <= 2; devices++) {
        float bias = devices == 1 ? 0 : 12;
        float losses[ROWS];
        float expected[ROWS];
        for (int row = 0; row < ROWS; row++) {
            expected[row] = logf(CLASSES - 1 + expf(bias)) - (row == ROWS - 1 ? bias : 0);
        }
        yk_context *yk = open_devices(devices, NULL);
        find_losses(yk, bias, losses);
        assert_close("the losses", losses, expected, ROWS, 1e-5);
        assert_true(yk_device_usage_at(yk, 0)->peak_bytes < UINT64_C(256) << 20);
        yk_close(yk);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_row_has_the_loss_that_arithmetic_gives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
