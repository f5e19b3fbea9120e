/* Checks each row of tests/ops/table: against PyTorch on 1, 2, 3 and 5 devices, and against finite
 * differences. YOKE_TEST_ONLY picks rows, named "family.row", by a pattern with stars, and
 * YOKE_TEST_ROWS limits how many of each family. */
#include "base/shape.h"
#include "ops/table/table.h"
#include "support/contexts.h"
#include "support/references.h"
#include "support/testing.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>

#define TOLERANCE 2e-5 /* exp may be off by 3 + 2|x| ULP, and arguments reach 100 */
#define NUDGE 0x1p-8F
#define SLOPE_TOLERANCE 5e-3
#define MAX_ROWS 256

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

/* Entry 0 belongs to the result, and the others to the operands. */
typedef struct entry {
    phrase name;
    yk_shape shape;
    size_t count;
    float *given;    /* the gradient that flows back, or the operand */
    float *expected; /* the result, or the operand's gradient */
    float *found;
} entry;

typedef struct trial {
    phrase name;
    const op_family *family;
    const op_row *row;
    int count;
    entry entries[1 + OP_MAX_OPERANDS];
} trial;

static void load_entry(entry *e, const safetensors_file *file, const safetensors_entry *stored,
                       uint32_t key) {
    e->shape = stored->shape;
    e->count = (size_t)shape_elements(e->shape);
    e->given = test_calloc(3 * e->count, sizeof(float));
    e->expected = e->given + e->count;
    e->found = e->expected + e->count;
    for (size_t i = 0; i < e->count; i++) {
        e->given[i] = noise(key, i);
    }
    assert_int_equal(safetensors_read(file, stored, 0, e->count, YK_F32, e->expected, NULL), YK_OK);
}

static void load(trial *t) {
    safetensors_file file;
    reference_open(phrase_format("ops/%s", t->family->name).text, &file);
    for (; t->count <= OP_MAX_OPERANDS; t->count++) {
        const safetensors_entry *stored =
            safetensors_find(&file, phrase_format("%s.%d", t->row->name, t->count).text);
        if (!stored) {
            break;
        }
        t->entries[t->count].name = phrase_format("%s.%d", t->name.text, t->count);
        load_entry(&t->entries[t->count], &file, stored, (uint32_t)t->count);
    }
    safetensors_close(&file);
    if (t->count < 2) {
        fail_msg("no data: run tests/reference/make_op_references.py %s", t->family->name);
    }
}

static bool is_batch(const trial *t, int index) {
    return index <= MAX(t->row->batches, 1);
}

/* A batch is added to a parameter of zeros, which collects its gradient. Fetching the sum keeps it
 * out of the row's kernels, so that rows share more of them. */
static yk_tensor batch_operand(yk_tensor zeros, const entry *e, float *unread) {
    yk_tensor sum = yk_add(yk_input(yk_tensor_context(zeros), e->given, YK_F32, e->shape), zeros);
    yk_fetch(sum, unread, e->count * sizeof(float));
    return sum;
}

static void record(const trial *t, yk_context *yk, float *unread) {
    yk_tensor parameters[1 + OP_MAX_OPERANDS];
    yk_tensor operands[OP_MAX_OPERANDS];
    for (int i = 1; i < t->count; i++) {
        const entry *e = &t->entries[i];
        parameters[i] = yk_parameter(yk, e->name.text, e->shape, NULL);
        operands[i - 1] = is_batch(t, i) ? batch_operand(parameters[i], e, unread) : parameters[i];
    }
    yk_tensor result = t->row->build(operands);
    yk_shape shape = yk_tensor_shape(result);
    if (shape.rank >= 0 && !shape_equal(shape, t->entries[0].shape)) {
        fail_msg("the result is %s, not %s", shape_phrase(shape).text,
                 shape_phrase(t->entries[0].shape).text);
    }
    yk_tensor flowing_back = yk_input(yk, t->entries[0].given, YK_F32, shape);
    yk_backward(yk_sum(yk_multiply(result, flowing_back), YK_ALL_AXES));
    for (int i = 0; i < t->count; i++) {
        const entry *e = &t->entries[i];
        yk_fetch(i ? yk_gradient(parameters[i]) : result, e->found, e->count * sizeof(float));
    }
}

static void run(const trial *t, size_t place) {
    if (!opened[place].yk) {
        opened[place].yk = open_devices(placements[place].devices, &placements[place].options);
        const yk_optimizer_options still = {sizeof still, .kind = YK_SGD, .learning_rate = YK_ZERO};
        assert_int_equal(yk_optimizer_create(opened[place].yk, &still, &opened[place].still),
                         YK_OK);
    }
    yk_context *yk = opened[place].yk;
    size_t most = 1;
    for (int i = 1; i < t->count; i++) {
        const entry *e = &t->entries[i];
        most = MAX(most, e->count);
        if (!is_batch(t, i)) {
            assert_ok(yk, yk_parameter_write(yk, e->name.text, e->given, YK_F32, e->shape));
        }
    }
    float *unread = test_calloc(most, sizeof *unread);
    yk_step_begin(yk);
    record(t, yk, unread);
    yk_update(opened[place].still);
    assert_ok(yk, yk_step_end(yk));
    test_free(unread);
}

static void check_against_pytorch(const trial *t, size_t place) {
    run(t, place);
    for (int i = 0; i < t->count; i++) {
        const entry *e = &t->entries[i];
        assert_close(phrase_format("%s on %d", e->name.text, placements[place].devices).text,
                     e->found, e->expected, e->count,
                     t->row->tolerance > 0 ? t->row->tolerance : TOLERANCE);
    }
}

/* The loss, summed in double precision, with one value moved. */
static double loss_at(const trial *t, float *value, float offset) {
    float original = *value;
    *value += offset;
    run(t, 0);
    *value = original;
    double loss = 0;
    for (size_t i = 0; i < t->entries[0].count; i++) {
        loss += (double)t->entries[0].found[i] * t->entries[0].given[i];
    }
    return loss;
}

/* A gradient lies between the slopes to its left and to its right, even beside a kink. */
static void check_slope(const trial *t, const entry *e, size_t at, double steepest) {
    double below = loss_at(t, &e->given[at], -NUDGE);
    double above = loss_at(t, &e->given[at], NUDGE);
    double middle = loss_at(t, &e->given[at], 0);
    double left = (middle - below) / NUDGE;
    double right = (above - middle) / NUDGE;
    double slack = SLOPE_TOLERANCE * steepest;
    if (!(e->found[at] >= fmin(left, right) - slack && e->found[at] <= fmax(left, right) + slack)) {
        fail_msg("%s: element %zu is %g, and the slopes are %g and %g", e->name.text, at,
                 e->found[at], left, right);
    }
}

static void check_against_differences(const trial *t) {
    for (int i = 1; i < t->count; i++) {
        const entry *e = &t->entries[i];
        size_t steepest = 0;
        for (size_t at = 0; at < e->count; at++) {
            steepest = fabsf(e->expected[at]) > fabsf(e->expected[steepest]) ? at : steepest;
        }
        const size_t chosen[] = {steepest, e->count / 3, e->count - 1};
        for (size_t c = 0; c < COUNT_OF(chosen); c++) {
            check_slope(t, e, chosen[c], fabsf(e->expected[steepest]));
        }
    }
}

static void check_row(void **state) {
    trial *t = *state;
    load(t);
    for (size_t place = 0; place < COUNT_OF(placements); place++) {
        check_against_pytorch(t, place);
    }
    if (!t->row->no_differences) {
        check_against_differences(t);
    }
    for (int i = 0; i < t->count; i++) {
        test_free(t->entries[i].given);
    }
}

#define FAMILY_ADDRESS(name) &name##_op_table,

int main(void) {
    static const op_family *const families[] = {EACH_OP_FAMILY(FAMILY_ADDRESS) NULL};
    static trial trials[MAX_ROWS];
    static struct CMUnitTest tests[MAX_ROWS];
    const char *wanted = getenv("YOKE_TEST_ONLY");
    const char *limit = getenv("YOKE_TEST_ROWS");
    size_t most = limit ? strtoul(limit, NULL, 10) : MAX_ROWS;
    size_t count = 0;
    for (const op_family *const *family = families; *family; family++) {
        for (size_t r = 0; r < MIN((*family)->count, most); r++) {
            assert_true(count < MAX_ROWS);
            const op_row *row = &(*family)->rows[r];
            trial *t = &trials[count];
            *t = (trial){phrase_format("%s.%s", (*family)->name, row->name), *family, row};
            tests[count] = (struct CMUnitTest){t->name.text, check_row, .initial_state = t};
            count += !wanted || fnmatch(wanted, t->name.text, 0) == 0;
        }
    }
    int failures = count > 0 ? _cmocka_run_group_tests("ops", tests, count, NULL, NULL) : 1;
    for (size_t place = 0; place < COUNT_OF(placements); place++) {
        yk_close(opened[place].yk);
    }
    return failures;
}
