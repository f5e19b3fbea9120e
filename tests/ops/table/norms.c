/* Normalisations. */
#include "table.h"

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

static const op_row rows[] = {
    ROW(l2_normalize), ROW(batch_norm), ROW(batch_norm_in_groups),
    ROW(layer_norm),   ROW(group_norm), ROW(instance_norm),
    ROW(rms_norm),
};

FAMILY(norms, rows);
