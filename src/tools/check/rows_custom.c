/* Custom ops: loads, loops, a gradient, and what their language defines beyond C. */
#include "tools/check/op_row.h"

#include <math.h>

enum { POINTS = 7, CENTERS = 6, WIDTH = 9 };

static yk_tensor apply(yk_custom_options options, size_t count, const yk_tensor *x,
                       yk_shape shape) {
    yk_context *yk = yk_tensor_context(x[0]);
    yk_custom_op *op = NULL;
    options.size = sizeof options;
    return yk_custom_create(yk, &options, &op) == YK_OK ? yk_custom(op, x, count, shape)
                                                        : yk_refuse(yk, yk_error(yk));
}

static void closeness_gradient(void *user, const yk_tensor *inputs, yk_tensor result,
                               yk_tensor flowing_back, yk_tensor *gradients) {
    (void)user;
    const yk_custom_options options = {
        .name = "pulls",
        .axes = "bd,cd,bc->bcd",
        .source =
            "return (load(1, at(1), at(2)) - load(0, at(0), at(2))) * load(2, at(0), at(1));"};
    yk_tensor operands[] = {inputs[0], inputs[1], yk_multiply(flowing_back, result)};
    yk_tensor pulls = apply(options, 3, operands, YK_SHAPE(POINTS, CENTERS, WIDTH));
    gradients[0] = yk_sum(pulls, 1);
    gradients[1] = yk_negate(yk_sum(pulls, 0));
}

static yk_tensor build_closeness(const trial *t, const yk_tensor *x) {
    (void)t;
    const yk_custom_options options = {.name = "closeness",
                                       .axes = "b.,c.->bc",
                                       .source =
                                           "float sum = 0;"
                                           "for (int d = 0; d < extent(0, 1); d++) {"
                                           "    float gap = load(0, at(0), d) - load(1, at(1), d);"
                                           "    sum += gap * gap;"
                                           "}"
                                           "return exp(-sum / 2);",
                                       .gradient = closeness_gradient};
    return apply(options, 2, x, YK_SHAPE(POINTS, CENTERS));
}

static const char pytorch_closeness[] = "(-torch.cdist(a, b).square() / 2).exp()";

static void reference_closeness(const trial *t, double *y) {
    for (size_t i = 0; i < t->outcomes[0].count; i++) {
        const double *point = t->operands[0].values + i / CENTERS * WIDTH;
        const double *center = t->operands[1].values + i % CENTERS * WIDTH;
        double sum = 0;
        for (int d = 0; d < WIDTH; d++) {
            sum += pow(point[d] - center[d], 2);
        }
        y[i] = exp(-sum / 2);
    }
}

/* GLSL leaves the remainder of negative numbers undefined, and both APIs a division by zero. */
static yk_tensor build_integers(const trial *t, const yk_tensor *x) {
    const yk_custom_options options = {
        .name = "integers",
        .axes = ".->i",
        .source = "int a = (int)load(0, at(0)), b = (int)load(0, at(0) + 1) / 4;"
                  "return a / b * 100 + a % b;"};
    return apply(options, 1, x, t->operands[0].shape);
}

static void reference_integers(const trial *t, double *y) {
    const operand *x = &t->operands[0];
    for (size_t i = 0; i < x->count; i++) {
        int a = (int)x->values[i];
        int b = i + 1 < x->count ? (int)x->values[i + 1] / 4 : 0;
        int value = b ? a / b * 100 + a % b : a;
        y[i] = value;
    }
}

static const op_row rows[] = {
    {{"custom.loop"}, OF(closeness), {{{POINTS, WIDTH}}, {{CENTERS, WIDTH}}}, .terms = 2 * WIDTH},
    {{"custom.integers"},
     build_integers,
     reference_integers,
     NULL,
     {{{301}, -20, 20, .integers = true}}},
};

const family custom_family = OP_FAMILY("custom", rows);
