/* Attention. */
#include "table.h"

static yk_tensor spelled_out(const yk_tensor *x) {
    yk_tensor scores = yk_matmul(x[0], transposed(x[1]));
    yk_tensor total = yk_reshape(yk_logsumexp(scores, 1), YK_SHAPE(-1, 1));
    return yk_matmul(yk_exp(yk_subtract(scores, total)), x[2]);
}

static const op_row rows[] = {
    ROW(spelled_out, .batches = 3),
};

FAMILY(attention, rows);
