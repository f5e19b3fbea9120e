#include "kernels/matmul.h"

#include "kernels/product.h"

static product_size size_of(const matmul_problem *problem) {
    return (product_size){problem->m, problem->n, problem->k};
}

/* `extent` has the view's two, of which k's is at `depth_axis`. */
static product_operand describe(const view *v, const uint32_t *extent, int depth_axis) {
    int near = v->stride[0] != 0 && v->stride[0] < v->stride[1] ? 0 : 1;
    bool vectors = v->stride[near] == 1 && extent[near] % 4 == 0 && v->stride[1 - near] % 4 == 0 &&
                   v->offset % 4 == 0;
    return (product_operand){v, near == depth_axis, vectors};
}

static void add_stride(builder *b, const char *name, uint32_t stride) {
    if (stride == 1) {
        builder_constant(b, name, stride);
    } else {
        builder_argument(b, name, stride);
    }
}

uint32_t matmul_parts(const kernel_target *target, const matmul_problem *problem) {
    return product_choose(target, size_of(problem)).parts;
}

bool matmul_launch(const kernel_target *target, const matmul_problem *problem, const view *a,
                   const view *b, const fused *result, launch *built) {
    static const int coordinate_of[] = {0, 1, 2};
    product p = {
        .shader = "matmul",
        .size = size_of(problem),
        .a = describe(a, (uint32_t[]){problem->m, problem->k}, 1),
        .b = describe(b, (uint32_t[]){problem->k, problem->n}, 0),
        .b_extent = (problem->k - 1) * b->stride[0] + (problem->n - 1) * b->stride[1] + 1,
        .result = result,
        .coordinate_of = coordinate_of,
        .coordinates = 3,
    };
    builder source;
    product_begin(&source, target, &p);
    add_stride(&source, "A_OUTER_STRIDE", a->stride[0]);
    add_stride(&source, "A_DEPTH_STRIDE", a->stride[1]);
    add_stride(&source, "B_DEPTH_STRIDE", b->stride[0]);
    add_stride(&source, "B_OUTER_STRIDE", b->stride[1]);
    return product_end(&source, &p, built);
}
