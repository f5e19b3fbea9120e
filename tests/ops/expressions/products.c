/* Matrix products. */
#include "expressions.h"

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

static const expression_row rows[] = {
    {NAMED(stacked_similarities), "a @ b.mT", {NOISE(5, 2, 6, 3), NOISE(5, 2, 7, 3)}, .batches = 2},
    {NAMED(similarities), "a @ a.T", {NOISE(7, 9)}},
    {NAMED(transposed_product), "a.T @ b.T", {NOISE(7, 5), NOISE(6, 7)}},
    {NAMED(shared_weight), "(a @ b).relu() @ b.T @ b + (b * b).sum()", {NOISE(7, 6), NOISE(6, 5)}},
    {{"broadcast_stacks"}, product, "a @ b", {NOISE(5, 1, 2, 3), NOISE(3, 3, 2)}},
    {{"stacks_of_rank_six"}, product, "a @ b", {NOISE(3, 1, 2, 1, 2, 3), NOISE(2, 1, 2, 3, 2)}},
    {{"stack_by_matrix"}, product, "a @ b", {NOISE(5, 3, 7), NOISE(7, 6)}},
    {NAMED(vectors), "b @ a @ c + c @ c", {NOISE(5, 3, 7), NOISE(3), NOISE(7)}},
};

EXPRESSIONS(products, rows);
