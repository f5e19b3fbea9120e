/* Element-wise ops. */
#include "expressions.h"

static yk_tensor arithmetic(const yk_tensor *x) {
    yk_tensor ratio = yk_divide(yk_subtract(yk_multiply(x[0], x[1]), x[2]), plus_one(yk_exp(x[1])));
    yk_tensor root = yk_sqrt(plus_one(yk_relu(x[2])));
    return yk_add(ratio, yk_multiply(yk_log(plus_one(yk_multiply(x[0], x[0]))), root));
}

static yk_tensor detach(const yk_tensor *x) {
    return yk_add(yk_multiply(x[0], yk_detach(yk_multiply(x[0], x[1]))), x[1]);
}

/* The rows below give each function an operand of its own, so that its gradient stands alone. */
static yk_tensor smooth_activations(const yk_tensor *x) {
    yk_tensor sum = yk_add(yk_gelu(yk_scale(x[0], 5)), yk_gelu_tanh(yk_scale(x[1], 5)));
    sum = yk_add(sum, yk_add(yk_silu(yk_scale(x[2], 5)), yk_softplus(yk_scale(x[3], 5))));
    return yk_add(sum, yk_add(yk_sigmoid(yk_scale(x[4], 5)), yk_tanh(yk_scale(x[5], 3))));
}

static yk_tensor functions(const yk_tensor *x) {
    yk_tensor sum = yk_add(yk_sin(yk_scale(x[0], 9)), yk_cos(yk_scale(x[1], 9)));
    sum = yk_add(sum, yk_add(yk_erf(yk_scale(x[2], 3)), yk_rsqrt(yk_shift(x[3], 1.5))));
    return yk_add(sum, yk_add(yk_power(x[4], 3), yk_power(yk_shift(x[5], 2), -1.5)));
}

static yk_tensor kinks(const yk_tensor *x) {
    yk_tensor sum = yk_add(yk_leaky_relu(x[0], 0.2), yk_negate(yk_abs(x[1])));
    return yk_add(sum, yk_add(yk_clamp(x[2], -0.5, 0.25), yk_square(x[3])));
}

static yk_tensor choices(const yk_tensor *x) {
    yk_tensor chosen = yk_where(yk_less(x[0], x[1]), x[0], x[2]);
    return yk_add(chosen, yk_multiply(yk_maximum(x[0], x[1]), yk_minimum(x[1], x[2])));
}

static yk_tensor thirds(yk_tensor x) {
    return yk_cast(yk_scale(x, 2), YK_I32);
}

/* Whole numbers from -1 to 1, so that many are equal. Each comparison has a bit of its own. */
static yk_tensor comparisons(const yk_tensor *x) {
    yk_tensor (*const tests[])(yk_tensor, yk_tensor) = {
        yk_equal, yk_not_equal, yk_less, yk_less_equal, yk_greater, yk_greater_equal};
    yk_tensor a = thirds(x[0]);
    yk_tensor b = thirds(x[1]);
    yk_tensor bits = yk_maximum(a, b);
    for (size_t i = 0; i < COUNT_OF(tests); i++) {
        bits = yk_add(yk_scale(bits, 2), tests[i](i % 2 ? a : yk_cast(a, YK_F32), b));
    }
    return yk_multiply(bits, yk_add(x[0], x[1]));
}

static yk_tensor constants(const yk_tensor *x) {
    yk_context *yk = yk_tensor_context(x[0]);
    yk_tensor labels = yk_input(yk, (int32_t[]){2, 0, 0, 1, 2, 1, 0}, YK_I32, YK_SHAPE(7));
    yk_tensor factors = yk_constant(yk, (float[]){3, -1, 2}, YK_F32, YK_SHAPE(3));
    yk_tensor rows = yk_reshape(yk_arange(yk, 7), YK_SHAPE(7, 1));
    return yk_multiply(yk_add(yk_multiply(yk_one_hot(labels, 3), factors), rows), x[0]);
}

static const expression_row rows[] = {
    {NAMED(arithmetic),
     "(a * b - c) / (b.exp() + 1) + (a * a + 1).log() * (c.relu() + 1).sqrt()",
     {NOISE(7, 3, 5), NOISE(3, 1), NOISE(5)}},
    {NAMED(detach), "a * (a * b).detach() + b", {NOISE(7, 5), NOISE(5)}, .no_differences = true},
    {NAMED(smooth_activations),
     "y = F.gelu(a * 5) + F.gelu(b * 5, approximate='tanh') + F.silu(c * 5); "
     "y + F.softplus(d * 5) + (e * 5).sigmoid() + (f * 3).tanh()",
     {NOISE(7, 9), NOISE(7, 9), NOISE(7, 9), NOISE(7, 9), NOISE(7, 9), NOISE(7, 9)}},
    {NAMED(functions),
     "y = (a * 9).sin() + (b * 9).cos() + (c * 3).erf(); "
     "y + (d + 1.5).rsqrt() + e**3 + (f + 2) ** -1.5",
     {NOISE(7, 9), NOISE(7, 9), NOISE(7, 9), NOISE(7, 9), NOISE(7, 9), NOISE(7, 9)}},
    {NAMED(kinks),
     "F.leaky_relu(a, 0.2) - b.abs() + c.clamp(-0.5, 0.25) + d.square()",
     {NOISE(7, 9), NOISE(7, 9), NOISE(7, 9), NOISE(7, 9)}},
    {NAMED(choices),
     "torch.where(a < b, a, c) + a.maximum(b) * b.minimum(c)",
     {NOISE(7, 9), NOISE(9), NOISE(7, 1)}},
    {NAMED(comparisons),
     "i, j = (a * 2).int(), (b * 2).int(); "
     "bits = [i.maximum(j), i == j, i != j, i < j, i <= j, i > j, i >= j]; "
     "sum(bit * 2 ** (6 - k) for k, bit in enumerate(bits)) * (a + b)",
     {NOISE(7, 9), NOISE(9)}},
    {NAMED(constants),
     "hot = F.one_hot(torch.tensor([2, 0, 0, 1, 2, 1, 0]), 3); "
     "(hot * torch.tensor([3, -1, 2]) + torch.arange(7)[:, None]) * a",
     {NOISE(7, 3)}},
};

EXPRESSIONS(elementwise, rows);
