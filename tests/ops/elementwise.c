/* Element-wise ops. */
#include "table.h"

static yk_tensor arithmetic(const yk_tensor *x) {
    yk_tensor ratio = yk_divide(yk_subtract(yk_multiply(x[0], x[1]), x[2]), plus_one(yk_exp(x[1])));
    yk_tensor root = yk_sqrt(plus_one(yk_relu(x[2])));
    return yk_add(ratio, yk_multiply(yk_log(plus_one(yk_multiply(x[0], x[0]))), root));
}

static yk_tensor detach(const yk_tensor *x) {
    return yk_add(yk_multiply(x[0], yk_detach(yk_multiply(x[0], x[1]))), x[1]);
}

static const op_row rows[] = {
    ROW(arithmetic),
    ROW(detach, .no_differences = true),
};

FAMILY(elementwise, rows);
