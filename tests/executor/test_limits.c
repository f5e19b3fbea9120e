/* Work that exceeds a driver's limits is cut, and matches double precision. The variant caps
 * bindings and allocations at 1 MiB. */
#include "base/numbers.h"
#include "support/contexts.h"
#include "support/imagined.h"
#include "support/testing.h"
#include "support/training.h"
#include "tools/check/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 3, IN = 1024, OUT = 1280, WEIGHTS = IN * OUT, STEPS = 3 };

#define LEARNING_RATE 0.5

_Static_assert(WEIGHTS * sizeof(float) == 5 * MIB, "the size in the test's name");

/* SGD on the mean of the squares of x times the weight's transpose. Gives the loss. */
static double reference_step(const float *x, double *weight) {
    double loss = 0;
    for (double *row = weight; row < weight + WEIGHTS; row += IN) {
        double y[BATCH] = {0};
        for (int i = 0; i < BATCH * IN; i++) {
            y[i / IN] += x[i] * row[i % IN];
        }
        for (int i = 0; i < BATCH * IN; i++) {
            row[i % IN] -= LEARNING_RATE * 2 * y[i / IN] * x[i] / (BATCH * OUT);
        }
        for (int sample = 0; sample < BATCH; sample++) {
            loss += y[sample] * y[sample] / (BATCH * OUT);
        }
    }
    return loss;
}

static void train_and_compare(yk_context *yk, const float *x, const float *start,
                              const double *expected, const double *losses) {
    assert_true(yk_device_at(yk, 0)->max_binding_bytes == MIB &&
                yk_device_at(yk, 0)->max_allocation_bytes == MIB);
    assert_ok(yk, yk_parameter_write(yk, "fc.weight", start, YK_F32, YK_SHAPE(OUT, IN)));
    yk_optimizer *sgd = create_optimizer(
        yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = LEARNING_RATE));
    for (int step = 0; step < STEPS; step++) {
        yk_step_begin(yk);
        yk_tensor y = yk_linear_with(yk_input(yk, x, YK_F32, YK_SHAPE(BATCH, IN)), "fc", OUT,
                                     YK_OPTIONS(yk_linear_options, .no_bias = true));
        yk_tensor loss = yk_mean(yk_square(y), YK_ALL_AXES);
        float found = 0;
        yk_minimize(sgd, loss);
        yk_fetch(loss, &found, sizeof found);
        assert_ok(yk, yk_step_end(yk));
        assert_close("the loss", &found, &(float){(float)losses[step]}, 1, 1e-4);
    }
    float *trained = test_calloc(WEIGHTS, sizeof *trained);
    assert_ok(yk, yk_parameter_read(yk, "fc.weight", trained, WEIGHTS * sizeof *trained));
    double error = 0;
    double moved = 0;
    for (int i = 0; i < WEIGHTS; i++) {
        error += pow(trained[i] - expected[i], 2);
        moved += pow(start[i] - expected[i], 2);
    }
    assert_true(sqrt(error) <= 1e-3 * sqrt(moved));
    assert_ok(yk, yk_replicas_check(yk));
    test_free(trained);
}

/* AMDVLK#413, iree#13196 */
static void a_5_mib_weight_trains_in_buffers_of_1_mib(void **state) {
    (void)state;
    float *x = random_floats((size_t)BATCH * IN, 1);
    float *start = random_floats(WEIGHTS, 2);
    double *expected = test_calloc(WEIGHTS, sizeof *expected);
    for (int i = 0; i < WEIGHTS; i++) {
        expected[i] = start[i];
    }
    double losses[STEPS];
    for (int step = 0; step < STEPS; step++) {
        losses[step] = reference_step(x, expected);
    }
    for (int devices = 1; devices <= 2; devices++) {
        yk_context *yk = open_devices(devices, NULL);
        train_and_compare(yk, x, start, expected, losses);
        yk_close(yk);
    }
    test_free(expected);
    free(start);
    free(x);
}

static void assert_within_budget(yk_context *yk, double budget, int least_kernels) {
    plan *p = NULL;
    assert_ok(yk, step_preview(yk, __func__, false));
    assert_ok(yk, plan_build(context_machine(yk), context_program(yk), &p, context_failure(yk)));
    assert_true(plan_count_kernels(p, "matmul") >= least_kernels);
    for (int i = 0; i < p->devices[0].commands.count; i++) {
        const command *c = &p->devices[0].commands.items[i];
        assert_true(!c->launch || strcmp(c->launch->name, "matmul") != 0 || c->work <= budget);
    }
    plan_destroy(p);
}

/* llama.cpp#21724. In the second, one element's sum alone exceeds the budget. */
static void a_tiny_work_budget_splits_a_single_matmul(void **state) {
    (void)state;
    enum { BUDGET = 20000, MOST_RESULTS = 64 * 48 };
    static const matmul_problem problems[] = {{64, 48, 80}, {2, 4, 3 * BUDGET}};
    yk_context *yk = open_devices(1, YK_OPTIONS(yk_options, .max_dispatch_work = BUDGET));
    for (const matmul_problem *p = problems; p < problems + COUNT_OF(problems); p++) {
        float *a = random_floats((size_t)p->m * p->k, 1);
        float *b = random_floats((size_t)p->k * p->n, 2);
        size_t count = (size_t)p->m * p->n;
        float found[MOST_RESULTS];
        yk_step_begin(yk);
        yk_fetch(yk_matmul(yk_input(yk, a, YK_F32, YK_SHAPE(p->m, p->k)),
                           yk_constant(yk, b, YK_F32, YK_SHAPE(p->k, p->n))),
                 found, count * sizeof *found);
        assert_within_budget(yk, BUDGET, (int)(count * p->k / BUDGET));
        assert_ok(yk, yk_step_end(yk));
        for (size_t i = 0; i < count; i++) {
            reference_sum sum = reference_matmul(p, a, b, i);
            assert_true(fabs(found[i] - sum.value) <= reference_tolerance(sum));
        }
        free(b);
        free(a);
    }
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_5_mib_weight_trains_in_buffers_of_1_mib),
        cmocka_unit_test(a_tiny_work_budget_splits_a_single_matmul),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
