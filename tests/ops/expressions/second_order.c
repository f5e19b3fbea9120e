/* Gradients of gradients: each row's result is itself a gradient. */
#include "expressions.h"

/* Of the sum of squares, so that what flows into each rule depends on the operands too. */
static yk_tensor slope(yk_tensor y, yk_tensor x) {
    return yk_differentiate(yk_sum(yk_square(y), YK_ALL_AXES), x);
}

static yk_tensor activations(const yk_tensor *x) {
    yk_tensor z = yk_scale(x[0], 3);
    yk_tensor y = yk_add(yk_add(yk_gelu(z), yk_gelu_tanh(z)), yk_silu(z));
    y = yk_add(yk_add(y, yk_softplus(z)), yk_add(yk_sigmoid(z), yk_tanh(z)));
    return slope(y, z);
}

static yk_tensor functions(const yk_tensor *x) {
    yk_tensor z = yk_shift(x[0], 1.5);
    yk_tensor y = yk_add(yk_multiply(yk_sin(z), yk_cos(z)), yk_divide(yk_erf(z), yk_sqrt(z)));
    y = yk_add(yk_subtract(y, yk_rsqrt(z)), yk_multiply(yk_log(z), yk_exp(yk_negate(z))));
    return slope(yk_add(y, yk_power(z, 1.3)), z);
}

static yk_tensor circular_functions(const yk_tensor *x) {
    yk_tensor z = yk_scale(x[0], 0.8);
    yk_tensor y = yk_add(yk_multiply(yk_asin(z), yk_acos(z)), yk_add(yk_tan(z), yk_atan(z)));
    return slope(yk_add(y, yk_atan2(z, yk_shift(x[1], 2))), z);
}

static yk_tensor hyperbolic_functions(const yk_tensor *x) {
    yk_tensor z = yk_scale(x[0], 0.8);
    yk_tensor y = yk_add(yk_multiply(yk_sinh(z), yk_cosh(z)), yk_add(yk_asinh(z), yk_atanh(z)));
    y = yk_add(yk_add(y, yk_acosh(yk_shift(z, 2))), yk_multiply(yk_log1p(z), yk_expm1(z)));
    return slope(yk_add(yk_add(y, yk_erfc(z)), yk_raise(yk_shift(x[1], 2), z)), z);
}

static yk_tensor kinks(const yk_tensor *x) {
    yk_tensor y = yk_add(yk_abs(x[0]), yk_clamp(x[0], -0.5, 0.25));
    y = yk_where(yk_less(x[1], x[0]), y, yk_maximum(x[0], yk_negate(x[1])));
    return slope(y, x[0]);
}

static yk_tensor gradient_penalty(const yk_tensor *x) {
    yk_tensor hidden = yk_relu(yk_matmul(yk_tanh(yk_leaky_relu(yk_matmul(x[0], x[1]), 0.2)), x[2]));
    yk_tensor gradient = yk_differentiate(yk_mean(hidden, YK_ALL_AXES), x[0]);
    yk_tensor norms = yk_sqrt(yk_shift(yk_sum(yk_square(gradient), 1), 1e-3));
    return yk_square(yk_shift(norms, -1));
}

static yk_tensor reductions(const yk_tensor *x) {
    yk_tensor y = yk_multiply(yk_softmax(x[0], 0), yk_log_softmax(x[0], 1));
    y = yk_add(y, yk_multiply(yk_l2_normalize(x[0]), yk_max(x[0], 0)));
    return slope(y, x[0]);
}

static yk_tensor losses(const yk_tensor *x) {
    yk_tensor labels =
        yk_input(yk_tensor_context(x[0]), (int32_t[]){3, YK_IGNORED_LABEL, 0, 4, 4, 1, 2}, YK_I32,
                 YK_SHAPE(7));
    return slope(yk_add(yk_cross_entropy(x[0], labels, NULL),
                        yk_binary_cross_entropy_with_logits(x[0], x[1], NULL)),
                 x[0]);
}

static yk_tensor norms(const yk_tensor *x) {
    yk_tensor y = yk_normalize_batch(x[0], 0, x[1], YK_NO_TENSOR, 0.01, NULL, NULL);
    return slope(yk_normalize_layer(y, 1, x[1], x[2], 0.01), x[0]);
}

static yk_tensor pictures(const yk_tensor *x) {
    yk_tensor y =
        yk_normalize_groups(yk_convolve(x[0], x[1], NULL), 1, YK_NO_TENSOR, YK_NO_TENSOR, 0.1);
    return slope(yk_upsample(yk_average_pool(y, 2, NULL), 3, 3, YK_UPSAMPLE_BILINEAR), x[0]);
}

static yk_tensor indexing(const yk_tensor *x) {
    yk_tensor parts[] = {yk_top_k(x[0], 1, NULL),
                         yk_normalize_rms(yk_slice(x[0], 1, 1, 3), 1, YK_NO_TENSOR, 0.1)};
    return slope(yk_variance(yk_pad(yk_concat(parts, 2, 1), 0, 1, 0, 2), 0, 1), x[0]);
}

static const expression_row rows[] = {
    {NAMED(activations),
     "z = a * 3; "
     "y = F.gelu(z) + F.gelu(z, approximate='tanh') + F.silu(z); "
     "grad((y + F.softplus(z) + z.sigmoid() + z.tanh()).square(), z)",
     {NOISE(7, 9)}},
    {NAMED(functions),
     "z = a + 1.5; "
     "y = z.sin() * z.cos() + z.erf() / z.sqrt() - z.rsqrt() + z.log() * (-z).exp(); "
     "grad((y + z**1.3).square(), z)",
     {NOISE(7, 9)}},
    {NAMED(circular_functions),
     "z = a * 0.8; "
     "grad((z.asin() * z.acos() + z.tan() + z.atan() + z.atan2(b + 2)).square(), z)",
     {NOISE(7, 3), NOISE(3)}},
    {NAMED(hyperbolic_functions),
     "z = a * 0.8; "
     "y = z.sinh() * z.cosh() + z.asinh() + z.atanh() + (z + 2).acosh() + z.log1p() * z.expm1(); "
     "grad((y + z.erfc() + (b + 2) ** z).square(), z)",
     {NOISE(7, 3), NOISE(3)}},
    {NAMED(kinks),
     "grad(torch.where(b < a, a.abs() + a.clamp(-0.5, 0.25), a.maximum(-b)).square(), a)",
     {NOISE(7, 9), NOISE(9)}},
    {NAMED(gradient_penalty),
     "hidden = (F.leaky_relu(a @ b, 0.2).tanh() @ c).relu(); "
     "((grad(hidden.mean(), a).square().sum(1) + 1e-3).sqrt() - 1).square()",
     {NOISE(7, 6), NOISE(6, 5), NOISE(5, 3)}},
    {NAMED(reductions),
     "grad((a.softmax(0) * a.log_softmax(1) + F.normalize(a) * a.amax(0)).square(), a)",
     {NOISE(7, 5)}},
    {NAMED(losses),
     "entropy = F.cross_entropy(a, torch.tensor([3, -100, 0, 4, 4, 1, 2])); "
     "grad((entropy + F.binary_cross_entropy_with_logits(a, b)).square(), a)",
     {NOISE(7, 5), NOISE(7, 5)}},
    {NAMED(norms),
     "y = F.batch_norm(a, None, None, b, training=True, eps=0.01); "
     "grad(F.layer_norm(y, (5,), b, c, 0.01).square(), a)",
     {NOISE(7, 5), NOISE(5), NOISE(5)}},
    {NAMED(pictures),
     "y = F.avg_pool2d(F.group_norm(F.conv2d(a, b), 1, eps=0.1), 2); "
     "grad(F.interpolate(y, (3, 3), mode='bilinear').square(), a)",
     {NOISE(4, 1, 5, 5), NOISE(2, 1, 2, 2)}},
    {NAMED(indexing),
     "y = torch.cat([a.topk(1).values, F.rms_norm(a[:, 1:4], (3,), eps=0.1)], 1); "
     "grad(F.pad(y, (0, 0, 1, 0), value=2).var(0).square(), a)",
     {NOISE(7, 5)}},
};

EXPRESSIONS(second_order, rows);
