/* Normalisations. */
#include "expressions.h"

static yk_tensor l2_normalize(const yk_tensor *x) {
    return yk_l2_normalize(x[0]);
}

static yk_tensor batch_norm(const yk_tensor *x) {
    return yk_normalize_batch(x[0], 0, x[1], x[2], 1e-5, NULL, NULL);
}

/* Three groups of two samples, and one of one. */
static yk_tensor batch_norm_in_groups(const yk_tensor *x) {
    return yk_normalize_batch(x[0], 2, x[1], x[2], 1e-5, NULL, NULL);
}

static yk_tensor layer_norm(const yk_tensor *x) {
    return yk_normalize_layer(x[0], 2, x[1], x[2], 1e-5);
}

static yk_tensor group_norm(const yk_tensor *x) {
    return yk_normalize_groups(x[0], 2, x[1], x[2], 1e-5);
}

static yk_tensor instance_norm(const yk_tensor *x) {
    return yk_normalize_groups(x[0], 3, YK_NO_TENSOR, YK_NO_TENSOR, 0.1);
}

static yk_tensor rms_norm(const yk_tensor *x) {
    return yk_normalize_rms(x[0], 1, x[1], 1e-3);
}

static const expression_row rows[] = {
    {NAMED(l2_normalize), "F.normalize(a, dim=-1)", {NOISE(7, 33)}},
    {NAMED(batch_norm),
     "F.batch_norm(a, None, None, b, c, True)",
     {NOISE(7, 3, 4, 5), NOISE(3), NOISE(3)}},
    {NAMED(batch_norm_in_groups),
     "torch.cat([F.batch_norm(group, None, None, b, c, True) for group in a.split(2)])",
     {NOISE(7, 3, 4, 5), NOISE(3), NOISE(3)}},
    {NAMED(layer_norm),
     "F.layer_norm(a, (5, 11), b, c)",
     {NOISE(3, 2, 5, 11), NOISE(5, 11), NOISE(5, 11)}},
    {NAMED(group_norm), "F.group_norm(a, 2, b, c)", {NOISE(7, 6, 2, 3), NOISE(6), NOISE(6)}},
    {NAMED(instance_norm), "F.instance_norm(a, eps=0.1)", {NOISE(7, 3, 6)}},
    {NAMED(rms_norm), "F.rms_norm(a, (33,), b, 1e-3)", {NOISE(7, 33), NOISE(33)}},
};

EXPRESSIONS(norms, rows);
