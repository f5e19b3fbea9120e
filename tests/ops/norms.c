/* Normalisations. */
#include "table.h"

static yk_tensor l2_normalize(const yk_tensor *x) {
    return yk_l2_normalize(x[0]);
}

static yk_tensor batch_norm(const yk_tensor *x) {
    return yk_normalize_batch(x[0], x[1], x[2], 1e-5, 0, NULL, NULL);
}

static const op_row rows[] = {
    ROW(l2_normalize),
    ROW(batch_norm),
};

FAMILY(norms, rows);
