/* Random models give the one-device answer on any devices, shares and limits. */
#include "base/numbers.h"
#include "base/shape.h"
#include "base/text.h"
#include "support/contexts.h"
#include "support/random_expressions.h"
#include "support/testing.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>

#define STEPS 2
#define RATE 0.1

/* For each number of devices. */
static const char *const shares[] = {NULL, "1", "1,3", "2,0,5", "1,1,1,1", "3,1,0,2,2"};

typedef struct outcome {
    float losses[STEPS];
    size_t count;
    float *start; /* all parameters, one after another */
    float *end;
    phrase some_names; /* a filter of the first and the middle parameter */
} outcome;

static float *read_parameters(yk_context *yk, size_t *count) {
    float *values = NULL;
    *count = 0;
    for (size_t i = 0; i < yk_parameter_count(yk); i++) {
        const yk_parameter_info *info = yk_parameter_at(yk, i);
        size_t elements = (size_t)shape_elements(info->shape);
        if (info->type == YK_F32) {
            values = reallocarray(values, *count + elements, sizeof *values);
            assert_ok(
                yk, yk_parameter_read(yk, info->name, values + *count, elements * sizeof *values));
            *count += elements;
        }
    }
    return values;
}

static outcome train(yk_context *yk, uint64_t seed, bool reads) {
    outcome o = {0};
    yk_optimizer *sgd = NULL;
    assert_ok(yk, yk_optimizer_create(yk,
                                      YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD,
                                                 .learning_rate = RATE, .momentum = 0.5),
                                      &sgd));
    yk_step_begin(yk);
    yk_set_training(yk, false);
    random_loss(yk, seed);
    yk_set_training(yk, true);
    assert_ok(yk, yk_step_end(yk));
    o.start = read_parameters(yk, &o.count);
    for (int step = 0; step < STEPS; step++) {
        yk_step_begin(yk);
        yk_tensor loss = random_loss(yk, seed);
        if (reads) {
            assert_ok(yk, yk_read(loss, &o.losses[step], sizeof(float)));
        } else {
            yk_fetch(loss, &o.losses[step], sizeof(float));
        }
        yk_minimize(sgd, loss);
        assert_ok(yk, yk_step_end(yk));
        assert_ok(yk, yk_replicas_check(yk));
    }
    o.end = read_parameters(yk, &o.count);
    o.some_names = phrase_format("%s,%s", yk_parameter_at(yk, 0)->name,
                                 yk_parameter_at(yk, yk_parameter_count(yk) / 2)->name);
    yk_close(yk);
    return o;
}

static yk_placement_options draw_placement(dice *d, bool can_cut_batches, const char *names) {
    const char *const filters[] = {NULL, NULL, "*", "head", names};
    yk_placement_options placement = {sizeof placement};
    placement.kind = dice_throw(d, 0, 3) ? YK_PLACE_DATA : YK_PLACE_PIPELINE;
    placement.micro_batches = can_cut_batches ? dice_throw(d, 1, 4) : 1;
    if (placement.kind == YK_PLACE_DATA) {
        placement.split = filters[dice_throw(d, 0, COUNT_OF(filters) - 1)];
    }
    placement.recompute = dice_throw(d, 0, 2) ? NULL : "layer*";
    return placement;
}

static yk_context *draw_context(int round, const char *names) {
    dice d = {1000 + (uint64_t)round};
    int devices = dice_throw(&d, 1, COUNT_OF(shares) - 1);
    yk_options options = {.shares = dice_throw(&d, 0, 3) ? shares[devices] : NULL};
    options.max_buffer_bytes = dice_throw(&d, 0, 3) ? (uint64_t)dice_throw(&d, 4096, 12000) : 0;
    options.max_dispatch_work = dice_throw(&d, 0, 1) ? 20000 : 0;
    options.max_groups = dice_throw(&d, 0, 3) ? 0 : 3;
    yk_context *yk = open_devices(devices, &options);
    if (dice_throw(&d, 0, 2)) {
        yk_placement_options placement = draw_placement(&d, round % 2 == 0, names);
        assert_ok(yk, yk_set_placement(yk, &placement));
    }
    return yk;
}

static void a_random_model_matches_one_device(void **state) {
    int round = *(int *)*state;
    outcome expected = train(open_devices(1, NULL), (uint64_t)round, false);
    yk_context *drawn = draw_context(round, expected.some_names.text);
    outcome found = train(drawn, (uint64_t)round, round % 5 == 3);

    assert_close("the losses", found.losses, expected.losses, STEPS, 1e-4);
    assert_int_equal(found.count, expected.count);
    double moved = 0;
    double error = 0;
    for (size_t i = 0; i < expected.count && i < found.count; i++) {
        moved = hypot(moved, (double)expected.end[i] - expected.start[i]);
        error = hypot(error, (double)expected.end[i] - found.end[i]);
    }
    if (!(moved > 0 && error <= 1e-4 * moved)) {
        fail_msg("the weights moved by %g, and differ by %g", moved, error);
    }
    free(expected.start);
    free(expected.end);
    free(found.start);
    free(found.end);
}

static void assert_mirrors(const char *what, const mirror *m, const float *found) {
    double largest = 1;
    double error = 0;
    for (int64_t i = 0; i < shape_elements(m->shape); i++) {
        largest = fmax(largest, fabs(m->elements[i].value));
        error = hypot(error, found[i] - m->elements[i].value);
    }
    if (!(error <= 1e-4 * largest * sqrt((double)shape_elements(m->shape)))) {
        fail_msg("%s: values up to %g are off by %g", what, largest, error);
    }
}

static void assert_read_mirrors(const char *what, const mirror *m) {
    size_t count = (size_t)shape_elements(m->shape);
    float *found = calloc(count, sizeof *found);
    assert_non_null(found);
    assert_ok(yk_tensor_context(m->tensor),
              yk_read(yk_cast(m->tensor, YK_F32), found, count * sizeof *found));
    assert_mirrors(what, m, found);
    free(found);
}

/* After SGD at a rate of 1, each parameter has moved by its gradient. */
static void assert_slope(const char *what, const random_expression *e, double expected) {
    double slope = 0;
    double scale = 0;
    for (int i = 0; i < e->count; i++) {
        const mirror *m = &e->mirrors[i];
        size_t count = (size_t)shape_elements(m->shape);
        float *moved = calloc(count, sizeof *moved);
        assert_non_null(moved);
        if (m->is_parameter) {
            assert_ok(e->context, yk_parameter_read(e->context, phrase_format("p%d", i).text, moved,
                                                    count * sizeof *moved));
        }
        for (size_t at = 0; m->is_parameter && at < count; at++) {
            double gradient = m->elements[at].value - moved[at];
            slope += gradient * m->elements[at].slope;
            scale = hypot(scale, gradient);
        }
        free(moved);
    }
    if (!(fabs(slope - expected) <= 2e-4 * scale)) {
        fail_msg("%s: the gradient gives a slope of %g, not %g", what, slope, expected);
    }
}

static void a_random_expression_matches_double_precision(void **state) {
    int round = *(int *)*state;
    phrase what = phrase_format("round %d", round);
    random_expression e = {.dice = {3000 + (uint64_t)round}};
    int devices = dice_throw(&e.dice, 1, 4);
    yk_options options = {.shares = shares[devices]};
    options.max_buffer_bytes = dice_throw(&e.dice, 0, 2) ? 8192 : 0;
    options.max_dispatch_work = dice_throw(&e.dice, 0, 2) ? 0 : 40000;
    options.kernels = dice_throw(&e.dice, 0, 2) ? NULL : "shared";
    yk_context *yk = e.context = open_devices(devices, &options);
    yk_optimizer *sgd = NULL;
    assert_ok(yk,
              yk_optimizer_create(
                  yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 1), &sgd));
    yk_step_begin(yk);
    for (int ops = dice_throw(&e.dice, 2, 9); ops > 0; ops--) {
        const mirror *m = random_expression_grow(&e);
        if (dice_throw(&e.dice, 0, 5) == 0) {
            assert_read_mirrors(what.text, m);
        }
    }
    const mirror *loss = random_expression_loss(&e);
    float found;
    yk_fetch(loss->tensor, &found, sizeof found);
    yk_minimize(sgd, loss->tensor);
    assert_ok(yk, yk_step_end(yk));
    assert_ok(yk, yk_replicas_check(yk));
    assert_mirrors(what.text, loss, &found);
    assert_slope(what.text, &e, loss->elements[0].slope);
    random_expression_free(&e);
    yk_close(yk);
}

/* One test for each round, such as model.7. YOKE_TEST_ONLY picks some by a pattern with stars. */
static int run_rounds(const char *kind, CMUnitTestFunction test, int rounds) {
    int failures = 0;
    for (int round = 0; round < rounds; round++) {
        phrase name = phrase_format("%s.%d", kind, round);
        const char *wanted = getenv("YOKE_TEST_ONLY");
        if (!wanted || fnmatch(wanted, name.text, 0) == 0) {
            const struct CMUnitTest tests[] = {{name.text, test, .initial_state = &round}};
            failures += cmocka_run_group_tests(tests, NULL, NULL);
        }
    }
    return failures;
}

int main(void) {
    int failures = run_rounds("model", a_random_model_matches_one_device, random_rounds(4));
    failures +=
        run_rounds("expression", a_random_expression_matches_double_precision, random_rounds(4));
    return failures > 0;
}
