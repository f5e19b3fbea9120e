/* Matrix products. */
#include "table.h"

static yk_tensor similarities(const yk_tensor *x) {
    return yk_matmul(x[0], transposed(x[0]));
}

static yk_tensor transposed_product(const yk_tensor *x) {
    return yk_matmul(transposed(x[0]), transposed(x[1]));
}

static yk_tensor shared_weight(const yk_tensor *x) {
    yk_tensor hidden = yk_matmul(yk_relu(yk_matmul(x[0], x[1])), transposed(x[1]));
    return yk_add(yk_matmul(hidden, x[1]), yk_sum(yk_multiply(x[1], x[1]), YK_ALL_AXES));
}

static yk_tensor product(const yk_tensor *x) {
    return yk_matmul(x[0], x[1]);
}

static yk_tensor stacked_similarities(const yk_tensor *x) {
    return yk_matmul(x[0], yk_transpose(x[1], -1, -2));
}

static yk_tensor vectors(const yk_tensor *x) {
    return yk_add(yk_matmul(yk_matmul(x[1], x[0]), x[2]), yk_matmul(x[2], x[2]));
}

static const op_row rows[] = {
    ROW(stacked_similarities, .batches = 2),
    ROW(similarities),
    ROW(transposed_product),
    ROW(shared_weight),
    {"broadcast_stacks", product},
    {"stacks_of_rank_six", product},
    {"stack_by_matrix", product},
    ROW(vectors),
};

FAMILY(products, rows);
