/* Custom ops. */
#include "expressions.h"

static yk_tensor apply(yk_custom_options options, size_t count, const yk_tensor *x,
                       yk_shape shape) {
    yk_custom_op *op = NULL;
    yk_custom_create(yk_tensor_context(x[0]), &options, &op);
    return yk_custom(op, x, count, shape);
}

/* x [B, D] and centres [C, D] give the differences [B, C, D], weighted by what flows back. */
static void distance_gradient(void *user, const yk_tensor *inputs, yk_tensor result,
                              yk_tensor flowing_back, yk_tensor *gradients) {
    (void)user;
    yk_shape shape = yk_tensor_shape(result);
    shape.dims[shape.rank++] = yk_tensor_shape(inputs[0]).dims[1];
    const yk_custom_options options = {
        .name = "pulls",
        .axes = "bd,cd,bc,bc->bcd",
        .source = "int b = at(0), c = at(1), d = at(2);"
                  "return (load(0, b, d) - load(1, c, d)) * load(2, b, c) / load(3, b, c);"};
    yk_tensor pulls =
        apply(options, 4, (yk_tensor[]){inputs[0], inputs[1], flowing_back, result}, shape);
    gradients[0] = yk_sum(pulls, 1);
    gradients[1] = yk_negate(yk_sum(pulls, 0));
}

/* With an epilogue, and with an input that is a view. */
static yk_tensor distances(const yk_tensor *x) {
    const yk_custom_options options = {
        .name = "distances",
        .axes = "b., c. -> bc",
        .source = "float sum = 0;"
                  "for (int d = 0; d < extent(0, 1); d++)"
                  "    sum += pow(load(0, at(0), d) - load(1, at(1), d), 2);"
                  "return sqrt(sum);",
        .gradient = distance_gradient};
    return plus_one(apply(options, 2, (yk_tensor[]){x[0], transposed(x[1])}, YK_SHAPE(7, 6)));
}

static yk_tensor smooth(yk_tensor x, yk_tensor scale);

static void smooth_gradient(void *user, const yk_tensor *inputs, yk_tensor result,
                            yk_tensor flowing_back, yk_tensor *gradients) {
    (void)user;
    gradients[0] = smooth(flowing_back, inputs[1]);
    gradients[1] = yk_divide(yk_sum(yk_multiply(flowing_back, result), YK_ALL_AXES), inputs[1]);
}

/* It reads other samples, and past both ends of the batch. It is its own transpose. */
static yk_tensor smooth(yk_tensor x, yk_tensor scale) {
    const yk_custom_options options = {
        .name = "smooth",
        .axes = ".f,->bf",
        .source = "return load(1) * (load(0, at(0) - 1, at(1)) + load(0, at(0) + 1, at(1)));",
        .gradient = smooth_gradient};
    return apply(options, 2, (yk_tensor[]){x, scale}, yk_tensor_shape(x));
}

static yk_tensor across_the_batch_twice_differentiated(const yk_tensor *x) {
    return yk_differentiate(yk_sum(yk_square(smooth(x[0], x[1])), YK_ALL_AXES), x[0]);
}

static const expression_row rows[] = {
    {NAMED(distances), "torch.cdist(a, b.T) + 1", {NOISE(7, 5), NOISE(5, 6)}},
    {NAMED(across_the_batch_twice_differentiated),
     "padded = F.pad(a, (0, 0, 1, 1)); grad((b * (padded[:-2] + padded[2:])).square(), a)",
     {NOISE(7, 9), {.scalar = true}}},
};

EXPRESSIONS(custom, rows);
