/* Matmul and convolution in every variant. The operands are so coarse that f32 holds each partial
 * sum exactly, in any order and rounding mode, so no error is allowed. The first operand has as
 * many bits as that leaves, which shows a device that multiplies or adds in less than f32. */
#include "base/shape.h"
#include "graph/graph.h"
#include "tools/check/reference.h"
#include "tools/check/trial.h"

#include <math.h>

#define SECOND_STEP 0.25

typedef struct product_row {
    row_head head;
    void (*run)(trial *t);
    op_call (*draw)(trial *t); /* NULL if the row checks a fusion of several ops */
    matmul_problem matmul;
    convolution_problem convolution; /* without the window's output */
    bool constant;                   /* no gradients */
    bool transposes;                 /* the convolution */
} product_row;

/* `terms` is of the longest sum that the first operand is in. */
static void add_operands(trial *t, operand_spec first, operand_spec second, double terms) {
    const product_row *row = trial_row(t);
    first.step = fmax(exp2(ceil(log2(terms))) * 0x1p-24 / SECOND_STEP, 0x1p-12);
    second.step = SECOND_STEP;
    first.constant = second.constant = row->constant;
    trial_add_operand(t, &first);
    trial_add_operand(t, &second);
    /* Only mixed precision rounds a gradient, and so lets the backward products use matrices. */
    const check_variant *variant = &t->check->variant;
    if (variant->forced && variant->style == KERNEL_MATRIX) {
        graph_of(t->yk)->precision = variant->type;
    }
}

static const float *transposed(trial *t, const operand *x) {
    size_t rows = (size_t)x->shape.dims[1];
    size_t columns = (size_t)x->shape.dims[2];
    float *turned = ARENA_NEW(&t->memory, float, x->count);
    for (size_t i = 0; i < x->count; i++) {
        size_t within = i % (rows * columns);
        turned[i - within + within % columns * rows + within / columns] = x->floats[i];
    }
    return turned;
}

static void expect_matmul(outcome *o, matmul_problem problem, const float *a, const float *b) {
    for (size_t i = 0; i < o->count; i++) {
        o->expected[i] = reference_matmul(&problem, a, b, i).value;
    }
}

static yk_tensor build_matmul(const trial *t, const yk_tensor *x) {
    (void)t;
    return yk_matmul(x[0], x[1]);
}

static op_call draw_matmul(trial *t) {
    matmul_problem p = ((const product_row *)trial_row(t))->matmul;
    int64_t batches = matmul_batches(&p);
    add_operands(t, (operand_spec){{batches, p.m, p.k}}, (operand_spec){{batches, p.k, p.n}},
                 MAX(p.m, p.k));
    return (op_call){build_matmul, "a @ b"};
}

/* With its gradients, a product takes the kernel's plain form and both transposed ones. */
static void run_matmul(trial *t) {
    matmul_problem p = ((const product_row *)trial_row(t))->matmul;
    outcome *result = trial_call_op(t, SECOND_STEP);
    const operand *a = &t->operands[0];
    const operand *b = &t->operands[1];
    expect_matmul(result, p, a->floats, b->floats);
    if (a->gradient) {
        const float *d = t->flowing_back.floats;
        expect_matmul(a->gradient, (matmul_problem){p.m, p.k, p.n}, d, transposed(t, b));
        expect_matmul(b->gradient, (matmul_problem){p.k, p.n, p.m}, transposed(t, a), d);
    }
}

/* A bias and a ReLU run inside the product's kernel. */
static void run_epilogue(trial *t) {
    matmul_problem p = ((const product_row *)trial_row(t))->matmul;
    add_operands(t, (operand_spec){{p.m, p.k}}, (operand_spec){{p.k, p.n}}, p.k + 1);
    const operand *bias = trial_add_operand(t, &(operand_spec){{p.n}, .step = SECOND_STEP});
    yk_tensor x[3];
    trial_upload_operands(t, x);
    outcome *o = trial_fetch(t, "the result", yk_relu(yk_add(yk_matmul(x[0], x[1]), x[2])));
    expect_matmul(o, p, t->operands[0].floats, t->operands[1].floats);
    for (size_t i = 0; i < o->count; i++) {
        o->expected[i] = fmax(o->expected[i] + bias->values[i % p.n], 0);
    }
}

/* Fetches a product of the first two operands, and gives it with its values as they are stored. */
static const double *fetch_product(trial *t, const yk_tensor *x, yk_tensor *product) {
    *product = yk_matmul(x[0], x[1]);
    outcome *o = trial_fetch(t, "the product", *product);
    expect_matmul(o, ((const product_row *)trial_row(t))->matmul, t->operands[0].floats,
                  t->operands[1].floats);
    for (size_t i = 0; i < o->count; i++) {
        o->expected[i] = round_to_type(o->expected[i], o->type);
    }
    return o->expected;
}

static void check_column_variances(trial *t, const yk_tensor *x, size_t rows) {
    yk_tensor product;
    const double *y = fetch_product(t, x, &product);
    outcome *o = trial_fetch(t, "the columns' variances", yk_variance(product, 0, 0));
    for (size_t column = 0; column < o->count; column++) {
        double mean = 0;
        for (size_t row = 0; row < rows; row++) {
            mean += y[row * o->count + column] / (double)rows;
        }
        for (size_t row = 0; row < rows; row++) {
            o->expected[column] += pow(y[row * o->count + column] - mean, 2) / (double)rows;
        }
    }
    outcome_allow(o, CHAIN_UNITS + (double)rows);
}

/* On a GPU, a product's kernel may go on to reduce its columns, or to store a second result. */
static void run_followers(trial *t) {
    matmul_problem p = ((const product_row *)trial_row(t))->matmul;
    trial_add_operand(t, &(operand_spec){{p.m, p.k}, .step = SECOND_STEP});
    trial_add_operand(t, &(operand_spec){{p.k, p.n}, .step = SECOND_STEP});
    const operand *signs = trial_add_operand(t, &(operand_spec){{p.m, p.n}, .step = 1});
    yk_tensor x[3];
    trial_upload_operands(t, x);
    check_column_variances(t, x, p.m);

    yk_tensor product;
    const double *y = fetch_product(t, x, &product);
    outcome *sums = trial_fetch(t, "the columns' sums", yk_sum(yk_multiply(product, x[2]), 0));
    fetch_product(t, x, &product);
    outcome *second = trial_fetch(t, "the second result", yk_multiply(product, x[2]));
    for (size_t i = 0; i < second->count; i++) {
        second->expected[i] = y[i] * signs->values[i];
        sums->expected[i % p.n] += second->expected[i];
    }
}

/* `o` may be NULL. */
static void expect_convolution(outcome *o, convolution_problem p, convolution_direction direction,
                               const operand *first, const operand *second) {
    p.direction = direction;
    for (size_t i = 0; o && i < o->count; i++) {
        o->expected[i] = reference_convolution(&p, first->floats, second->floats, i).value;
    }
}

/* The input's extent beyond the first window. */
static uint32_t room_to_slide(const window *w, int axis) {
    return w->input[axis] + 2 * w->padding[axis] - (w->size[axis] - 1) * w->dilation[axis] - 1;
}

static convolution_problem convolution_of(const trial *t) {
    convolution_problem p = ((const product_row *)trial_row(t))->convolution;
    for (int axis = 0; axis < 2; axis++) {
        p.window.output[axis] = room_to_slide(&p.window, axis) / p.window.stride[axis] + 1;
    }
    return p;
}

static yk_window_options convolution_options(const product_row *row) {
    const window *w = &row->convolution.window;
    yk_window_options o = {sizeof o, .groups = (int32_t)MAX(row->convolution.groups, 1)};
    for (int axis = 0; axis < 2; axis++) {
        o.strides[axis] = (int32_t)w->stride[axis];
        o.paddings[axis] = (int32_t)w->padding[axis];
        o.dilations[axis] = (int32_t)w->dilation[axis];
        o.output_paddings[axis] =
            row->transposes ? (int32_t)(room_to_slide(w, axis) % w->stride[axis]) : 0;
    }
    return o;
}

static phrase in_python(const int32_t *pair) {
    return phrase_format("(%d, %d)", pair[0], pair[1]);
}

static yk_tensor build_convolution(const trial *t, const yk_tensor *x) {
    const product_row *row = trial_row(t);
    yk_window_options options = convolution_options(row);
    return (row->transposes ? yk_convolve_transposed : yk_convolve)(x[0], x[1], &options);
}

static op_call draw_convolution(trial *t) {
    const product_row *row = trial_row(t);
    convolution_problem p = convolution_of(t);
    const window *w = &p.window;
    yk_window_options o = convolution_options(row);
    int64_t groups = o.groups;
    operand_spec images[] = {{{p.batch, groups * p.in_channels, w->input[0], w->input[1]}},
                             {{p.batch, groups * p.out_channels, w->output[0], w->output[1]}}};
    add_operands(t, images[row->transposes],
                 (operand_spec){{groups * p.out_channels, p.in_channels, w->size[0], w->size[1]}},
                 MAX(MAX(p.in_channels, p.out_channels) * w->size[0] * w->size[1],
                     p.batch * w->output[0] * w->output[1]));
    phrase rest =
        phrase_format("stride=%s, padding=%s, dilation=%s, groups=%d", in_python(o.strides).text,
                      in_python(o.paddings).text, in_python(o.dilations).text, o.groups);
    phrase pytorch = row->transposes
                         ? phrase_format("F.conv_transpose2d(a, b, %s, output_padding=%s)",
                                         rest.text, in_python(o.output_paddings).text)
                         : phrase_format("F.conv2d(a, b, %s)", rest.text);
    return (op_call){build_convolution, trial_keep(t, pytorch)};
}

/* The transposed convolution goes from y to x, and so has the same three directions. */
static void run_convolution(trial *t) {
    bool transposes = ((const product_row *)trial_row(t))->transposes;
    convolution_problem p = convolution_of(t);
    outcome *fetched = trial_call_op(t, SECOND_STEP);
    const operand *given = &t->operands[0];
    const operand *weight = &t->operands[1];
    const operand *x = transposes ? &t->flowing_back : given;
    const operand *y = transposes ? given : &t->flowing_back;
    expect_convolution(transposes ? given->gradient : fetched, p, CONVOLUTION_FORWARD, x, weight);
    expect_convolution(transposes ? fetched : given->gradient, p, CONVOLUTION_INPUT_GRADIENT, y,
                       weight);
    expect_convolution(weight->gradient, p, CONVOLUTION_WEIGHT_GRADIENT, x, y);
}

#define MATMUL run_matmul, draw_matmul

/* The batch, the channels in and out of each group, the input, and a square window. */
#define CONVOLUTION(batch, in, out, groups, height, width, side, by, around, apart)           \
    run_convolution, draw_convolution,                                                        \
        .convolution = {                                                                      \
            CONVOLUTION_FORWARD,                                                              \
            batch,                                                                            \
            in,                                                                               \
            out,                                                                              \
            {{height, width}, {0}, {side, side}, {by, by}, {around, around}, {apart, apart}}, \
            groups}

/* The same, with a window whose size, stride, padding and dilation differ between its axes. */
#define UNEVEN(in, out, groups)                                        \
    run_convolution, draw_convolution,                                 \
        .convolution = {CONVOLUTION_FORWARD,                           \
                        2,                                             \
                        in,                                            \
                        out,                                           \
                        {{7, 9}, {0}, {2, 3}, {1, 2}, {0, 2}, {2, 1}}, \
                        groups}

#define EVERYWHERE (EACH_STYLE | EACH_HALF | MATRIX_UNITS)

static const product_row rows[] = {
    {{"matmul.odd", EVERYWHERE}, MATMUL, {37, 29, 45}},
    {{"matmul.vectors", EVERYWHERE}, MATMUL, {44, 36, 56}},
    {{"matmul.stacks", EACH_STYLE}, MATMUL, {20, 12, 24, 1, {3}}},
    {{"matmul.epilogue", EACH_STYLE}, run_epilogue, NULL, {44, 36, 52}},
    {{"matmul.followers", MATRIX_UNITS}, run_followers, NULL, {75, 40, 24}},
    {{"matmul.followers_in_blocks.large", EACH_MATRIX_SHAPE}, run_followers, NULL, {300, 136, 24}},
    {{"matmul.parts", EVERYWHERE, true}, MATMUL, {12, 8, 4100}, .constant = true},
    {{"matmul.thin", EACH_STYLE, true}, MATMUL, {2, 3, 1027, 1, {3}}},
    {{"matmul.large", EACH_STYLE}, MATMUL, {5, 3, 200000}, .constant = true},
    {{"matmul.blocks.large", EACH_SHAPE | EACH_MATRIX_SHAPE | EACH_SETTING},
     MATMUL,
     {136, 264, 72}},
    {{"convolve.3x3", EVERYWHERE}, CONVOLUTION(2, 5, 7, 0, 6, 7, 3, 1, 1, 1)},
    {{"convolve.1x1", EACH_STYLE | MATRIX_UNITS}, CONVOLUTION(2, 12, 20, 0, 4, 6, 1, 1, 0, 1)},
    {{"convolve.strided_groups", EACH_STYLE | MATRIX_UNITS},
     CONVOLUTION(2, 5, 6, 2, 9, 11, 3, 2, 1, 3)},
    {{"convolve.strided_runs", MATRIX_UNITS}, CONVOLUTION(2, 32, 16, 0, 7, 6, 3, 2, 1, 1)},
    {{"convolve.three_channels", MATRIX_UNITS}, CONVOLUTION(2, 3, 8, 0, 9, 10, 5, 2, 2, 1)},
    {{"convolve.depthwise_runs"}, CONVOLUTION(2, 1, 1, 12, 7, 6, 3, 2, 1, 1)},
    {{"convolve.depthwise", EACH_STYLE, true}, CONVOLUTION(3, 1, 1, 5, 10, 11, 3, 1, 1, 1)},
    {{"convolve.uneven", EACH_STYLE}, UNEVEN(3, 2, 0)},
    {{"convolve.uneven_depthwise", EACH_STYLE}, UNEVEN(1, 1, 4)},
    {{"convolve.blocks.large", EACH_SHAPE | EACH_MATRIX_SHAPE},
     CONVOLUTION(2, 8, 132, 0, 8, 18, 3, 1, 1, 1),
     .constant = true},
    {{"convolve_transposed"}, CONVOLUTION(2, 5, 7, 0, 8, 10, 3, 2, 1, 1), .transposes = true},
};

static void run(trial *t) {
    ((const product_row *)trial_row(t))->run(t);
}

static op_call draw(trial *t) {
    const product_row *row = trial_row(t);
    return row->draw ? row->draw(t) : (op_call){0};
}

const family products_family = {"products", REACH_DEVICE, run, FAMILY_ROWS(rows), .draw = draw};
