/* Checks the table of ops in src/tools/check, and the rows of tests/ops/expressions. Each row is
 * compared with PyTorch on 1, 2, 3 and 5 devices, and its gradients with finite differences.
 *
 * YOKE_TEST_ONLY picks tests, named "family.row: oracle", by a pattern with stars. YOKE_TEST_ROWS
 * limits the rows of each family. `test_ops --list` prints the rows for the script that asks
 * PyTorch, and needs no device. */
#include "base/differences.h"
#include "base/shape.h"
#include "ops/op_cases.h"
#include "support/contexts.h"
#include "support/references.h"
#include "support/testing.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TOLERANCE 2e-5 /* exp may be off by 3 + 2|x| ULP, and arguments reach 100 */
#define NUDGE 0x1p-8
#define SLOPE_TOLERANCE 5e-3

static const struct placement {
    int devices;
    yk_options options;
} placements[] = {
    {1, {sizeof(yk_options)}},
    {2, {sizeof(yk_options)}},
    {3, {sizeof(yk_options), .shares = "4,0,3", .max_dispatch_work = 1500, .max_groups = 2}},
    {5, {sizeof(yk_options), .shares = "1,3,1,2,1"}},
};

/* Opened at their first use. An update at a rate of zero consumes a step's gradients. */
static struct {
    yk_context *yk;
    yk_optimizer *still;
} opened[COUNT_OF(placements)];

/* What the devices give for a case. */
typedef struct case_run {
    op_case *c;
    yk_shape shape; /* of the result */
    size_t count;
    float *result;
    float *flowing_back;
    float *gradients[TRIAL_MAX_OPERANDS]; /* NULL for a constant operand */
} case_run;

static float *new_floats(op_case *c, size_t count) {
    return ARENA_NEW(&c->trial.memory, float, count);
}

static phrase parameter_name(const op_case *c, int index) {
    return phrase_format("%s.operand%d", c->check.name.text, index);
}

static bool is_batch(const op_case *c, int index) {
    return index < MAX(c->call.batches, 1);
}

/* A batch is added to a parameter of zeros, which collects its gradient. Fetching the sum keeps it
 * out of the row's kernels, so that rows share more of them. */
static yk_tensor batch_operand(op_case *c, const operand *x, yk_tensor zeros) {
    yk_tensor sum = yk_add(trial_upload(&c->trial, x), zeros);
    yk_fetch(sum, new_floats(c, x->count), x->count * sizeof(float));
    return sum;
}

static void fetch_result(case_run *r, yk_tensor result) {
    r->shape = yk_tensor_shape(result);
    if (r->shape.rank < 0) {
        assert_ok(r->c->trial.yk, yk_step_end(r->c->trial.yk));
    }
    r->count = (size_t)shape_elements(r->shape);
    r->result = new_floats(r->c, r->count);
    yk_fetch(result, r->result, r->count * sizeof(float));
    r->flowing_back = new_floats(r->c, r->count);
    for (size_t i = 0; i < r->count; i++) {
        r->flowing_back[i] = noise(0, i);
    }
}

static bool has_gradients(const op_case *c) {
    for (int i = 0; i < c->trial.operand_count; i++) {
        if (!c->trial.operands[i].constant) {
            return true;
        }
    }
    return false;
}

static void record(case_run *r, yk_optimizer *still) {
    op_case *c = r->c;
    trial *t = &c->trial;
    yk_tensor parameters[TRIAL_MAX_OPERANDS] = {0};
    yk_tensor x[TRIAL_MAX_OPERANDS] = {0};
    for (int i = 0; i < t->operand_count; i++) {
        const operand *given = &t->operands[i];
        if (given->constant) {
            x[i] = trial_upload(t, given);
        } else {
            parameters[i] = yk_parameter(t->yk, parameter_name(c, i).text, given->shape, NULL);
            x[i] = is_batch(c, i) ? batch_operand(c, given, parameters[i]) : parameters[i];
        }
    }
    yk_tensor result = yk_cast(c->call.build(t, x), YK_F32);
    fetch_result(r, result);
    if (!has_gradients(c)) {
        return;
    }
    yk_tensor flowing_back = yk_input(t->yk, r->flowing_back, YK_F32, r->shape);
    yk_backward(yk_sum(yk_multiply(result, flowing_back), YK_ALL_AXES));
    for (int i = 0; i < t->operand_count; i++) {
        size_t count = t->operands[i].count;
        if (!t->operands[i].constant) {
            r->gradients[i] = new_floats(c, count);
            yk_fetch(yk_gradient(parameters[i]), r->gradients[i], count * sizeof(float));
        }
    }
    yk_update(still);
}

static case_run run(op_case *c, size_t place) {
    if (!opened[place].yk) {
        opened[place].yk = open_devices(placements[place].devices, &placements[place].options);
        const yk_optimizer_options still = {sizeof still, .kind = YK_SGD, .learning_rate = YK_ZERO};
        assert_int_equal(yk_optimizer_create(opened[place].yk, &still, &opened[place].still),
                         YK_OK);
    }
    yk_context *yk = c->trial.yk = opened[place].yk;
    for (int i = 0; i < c->trial.operand_count; i++) {
        const operand *x = &c->trial.operands[i];
        if (!x->constant && !is_batch(c, i)) {
            assert_ok(
                yk, yk_parameter_write(yk, parameter_name(c, i).text, x->floats, YK_F32, x->shape));
        }
    }
    case_run r = {c};
    yk_step_begin(yk);
    record(&r, opened[place].still);
    assert_ok(yk, yk_step_end(yk));
    return r;
}

typedef struct stored_tensor {
    yk_shape shape;
    size_t count;
    float *values;
} stored_tensor;

/* Tensor 0 is PyTorch's result, and the others are the operands' gradients. */
static void load(op_case *c, stored_tensor *tensors) {
    const char *row = c->check.row->name;
    safetensors_file file;
    reference_open(phrase_format("ops/%s", c->check.family->name).text, &file);
    for (int i = 0; i <= c->trial.operand_count; i++) {
        const safetensors_entry *e = safetensors_find(&file, phrase_format("%s:%d", row, i).text);
        if (e) {
            size_t count = (size_t)shape_elements(e->shape);
            tensors[i] = (stored_tensor){e->shape, count, new_floats(c, count)};
            assert_int_equal(safetensors_read(&file, e, 0, count, YK_F32, tensors[i].values, NULL),
                             YK_OK);
        }
    }
    text line = {0};
    text_add(&line, "\n%s: %s\n", row, c->call.pytorch);
    const char *asked = safetensors_metadata(&file, "expressions");
    bool current = asked && strstr(asked, text_string(&line));
    text_free(&line);
    safetensors_close(&file);
    if (!current) {
        fail_msg(
            "PyTorch has not been asked for this row; run tests/reference/make_op_references.py");
    }
}

static void compare(const op_case *c, phrase what, yk_shape shape, const float *found,
                    const stored_tensor *expected) {
    if (!expected->values || !shape_equal(shape, expected->shape)) {
        fail_msg("%s is %s, and PyTorch's is %s", what.text, shape_phrase(shape).text,
                 expected->values ? shape_phrase(expected->shape).text : "missing");
        return;
    }
    assert_close(what.text, found, expected->values, expected->count, TOLERANCE);
    for (size_t i = 0; c->call.elementwise && i < expected->count; i++) {
        double value = expected->values[i];
        if (!(fabs(found[i] - value) <= TOLERANCE * fmax(fabs(value), 1))) {
            fail_msg("%s: element %zu is %.9g, not %.9g", what.text, i, found[i], value);
        }
    }
}

static void matches_pytorch(void **state) {
    op_case *c = *state;
    stored_tensor stored[1 + TRIAL_MAX_OPERANDS] = {0};
    load(c, stored);
    for (size_t place = 0; place < COUNT_OF(placements); place++) {
        case_run r = run(c, place);
        int devices = placements[place].devices;
        compare(c, phrase_format("the result on %d", devices), r.shape, r.result, &stored[0]);
        for (int i = 0; i < c->trial.operand_count; i++) {
            if (r.gradients[i]) {
                compare(c, phrase_format("the gradient of operand %d on %d", i + 1, devices),
                        c->trial.operands[i].shape, r.gradients[i], &stored[1 + i]);
            }
        }
    }
}

static double *widened(op_case *c, const float *values, size_t count) {
    double *wide = ARENA_NEW(&c->trial.memory, double, count);
    for (size_t i = 0; i < count; i++) {
        wide[i] = values[i];
    }
    return wide;
}

/* Differences move an operand's `values`, and the devices read its `floats`. */
static void refresh_floats(trial *t) {
    for (const operand *x = t->operands; x < t->operands + t->operand_count; x++) {
        for (size_t i = 0; i < x->count; i++) {
            x->floats[i] = (float)x->values[i];
        }
    }
}

static void evaluate(void *user, double *results) {
    op_case *c = user;
    refresh_floats(&c->trial);
    case_run r = run(c, 0);
    for (size_t i = 0; i < r.count; i++) {
        results[i] = r.result[i];
    }
}

/* An element-wise op may have a pole at zero, so the step stays on the value's side of it. That is
 * not possible for a value so tiny that rounding would hide the slope. */
static double step_at(const op_case *c, double x) {
    return c->call.elementwise && fabs(x) > 0x1p-16 ? fmin(fabs(x) / 2, NUDGE) : NUDGE;
}

static void check_slopes(const case_run *r, const sampled_function *f, const double *at_rest,
                         int index) {
    const operand *x = &r->c->trial.operands[index];
    const float *gradient = r->gradients[index];
    size_t steepest = 0;
    for (size_t at = 0; at < x->count; at++) {
        steepest = fabsf(gradient[at]) > fabsf(gradient[steepest]) ? at : steepest;
    }
    const size_t chosen[] = {steepest, x->count / 3, x->count - 1};
    for (const size_t *at = chosen; at < chosen + COUNT_OF(chosen); at++) {
        side_slopes slopes =
            differences_on_each_side(f, at_rest, &x->values[*at], step_at(r->c, x->values[*at]));
        refresh_floats(&r->c->trial);
        if (!side_slopes_admit(slopes, gradient[*at],
                               SLOPE_TOLERANCE * fabsf(gradient[steepest]))) {
            fail_msg(
                "the gradient of operand %d is %g at element %zu, and the slopes are %g and %g",
                index + 1, gradient[*at], *at, slopes.left, slopes.right);
        }
    }
}

static void matches_differences(void **state) {
    op_case *c = *state;
    case_run r = run(c, 0);
    const sampled_function f = {evaluate, c, r.count, widened(c, r.flowing_back, r.count),
                                ARENA_NEW(&c->trial.memory, double, 2 * r.count)};
    const double *at_rest = widened(c, r.result, r.count);
    for (int i = 0; i < c->trial.operand_count; i++) {
        if (r.gradients[i]) {
            check_slopes(&r, &f, at_rest, i);
        }
    }
}

typedef LIST(struct CMUnitTest) test_list;

static void add_test(arena *memory, test_list *tests, op_case *c, const char *oracle,
                     CMUnitTestFunction test) {
    const char *name = trial_keep(&c->trial, phrase_format("%s: %s", c->check.name.text, oracle));
    const char *wanted = getenv("YOKE_TEST_ONLY");
    if (!wanted || fnmatch(wanted, name, 0) == 0) {
        LIST_ADD(memory, *tests, (struct CMUnitTest){name, test, .initial_state = c});
    }
}

static int run_tests_of(arena *memory, op_case *cases) {
    test_list tests = {0};
    for (op_case *c = cases; c; c = c->next) {
        add_test(memory, &tests, c, "pytorch", matches_pytorch);
        if (has_gradients(c) && !c->call.no_differences) {
            add_test(memory, &tests, c, "differences", matches_differences);
        }
    }
    int failures = tests.count > 0 ? _cmocka_run_group_tests("ops", tests.items,
                                                             (size_t)tests.count, NULL, NULL)
                                   : 1;
    for (size_t place = 0; place < COUNT_OF(placements); place++) {
        yk_close(opened[place].yk);
    }
    return failures;
}

int main(int argc, char **argv) {
    static jmp_buf out_of_memory;
    if (setjmp(out_of_memory)) {
        fputs("test_ops is out of memory\n", stderr);
        return 1;
    }
    arena memory = {.escape = &out_of_memory};
    bool lists = argc == 2 && strcmp(argv[1], "--list") == 0;
    const char *limit = lists ? NULL : getenv("YOKE_TEST_ROWS");
    op_case *cases = op_cases_draw(&memory, limit ? strtoul(limit, NULL, 10) : SIZE_MAX);
    for (const op_case *c = cases; lists && c; c = c->next) {
        op_case_print(c, stdout);
    }
    int failures = lists ? 0 : run_tests_of(&memory, cases);
    op_cases_free(cases);
    arena_free(&memory);
    return failures > 0;
}
