#include "kernels/matmul.h"

#include "kernels/axis_order.h"
#include "kernels/product.h"

uint32_t matmul_batches(const matmul_problem *problem) {
    uint32_t batches = 1;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        batches *= problem->batch[axis];
    }
    return batches;
}

static product_size size_of(const matmul_problem *problem) {
    return (product_size){problem->m, problem->n, problem->k, matmul_batches(problem)};
}

/* `extent` has a matrix's two, of which k's is at `depth_axis`. */
static product_operand describe(const matmul_problem *problem, const view *v,
                                const uint32_t *extent, int depth_axis) {
    const uint32_t *stride = v->stride + problem->batch_rank;
    int near = stride[0] != 0 && stride[0] < stride[1] ? 0 : 1;
    uint32_t steps = stride[near] == 1 ? stride[1 - near] | v->offset : 1;
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        steps |= v->stride[axis];
    }
    return (product_operand){v, near == depth_axis, aligned_run(steps),
                             (steps | extent[near]) % 4 == 0, ALWAYS_LINEAR};
}

static uint32_t extent_of_b(const matmul_problem *problem, const view *b) {
    const uint32_t *stride = b->stride + problem->batch_rank;
    uint32_t last = (problem->k - 1) * stride[0] + (problem->n - 1) * stride[1];
    for (int axis = 0; axis < problem->batch_rank; axis++) {
        last += (problem->batch[axis] - 1) * b->stride[axis];
    }
    return last + 1;
}

/* Defines matrix_a(batch) and matrix_b(batch). */
static void add_batch(builder *source, const matmul_problem *problem, const view *a,
                      const view *b) {
    phrase rest = {"(batch)"};
    phrase starts[2] = {{"0u"}, {"0u"}};
    for (int axis = problem->batch_rank - 1; axis >= 0; axis--) {
        phrase index = rest;
        if (axis > 0) {
            phrase extent = builder_pass(source, problem->batch[axis]);
            index = phrase_format("%s %% %s", rest.text, extent.text);
            rest = phrase_format("%s / %s", rest.text, extent.text);
        }
        text_add(&source->defines, "#define index%d(batch) (%s)\n", axis, index.text);
        for (int i = 0; i < 2; i++) {
            starts[i] = phrase_format("%s + index%d(batch) * %s", starts[i].text, axis,
                                      builder_pass(source, (i ? b : a)->stride[axis]).text);
        }
    }
    text_add(&source->defines, "#define matrix_a(batch) (%s)\n#define matrix_b(batch) (%s)\n",
             starts[0].text, starts[1].text);
}

uint32_t matmul_parts(const kernel_target *target, const matmul_problem *problem) {
    return product_choose(target, size_of(problem)).parts;
}

bool matmul_launch(const kernel_target *target, const matmul_problem *problem, const view *a,
                   const view *b, const fused *result, launch *built) {
    static const int coordinates[MATMUL_MAX_BATCH_RANK + 1][KERNEL_MAX_AXES] = {
        {0, 2, 3}, {0, 1, 2, 3}, {0, 1, 1, 2, 3}, {0, 1, 1, 1, 2, 3}};
    int rank = problem->batch_rank;
    product p = {
        .name = "matmul",
        .shader = "matmul",
        .size = size_of(problem),
        .depth_unit = problem->k,
        .a = describe(problem, a, (uint32_t[]){problem->m, problem->k}, 1),
        .b = describe(problem, b, (uint32_t[]){problem->k, problem->n}, 0),
        .b_extent = extent_of_b(problem, b),
        .result = result,
        .coordinate_of = coordinates[rank],
        .coordinates = 4,
        .reduces_columns = true,
    };
    p.a.roundable = problem->roundable & 1;
    p.b.roundable = problem->roundable & 2;
    builder source;
    product_begin(&source, target, &p);
    builder_stride(&source, "A_OUTER_STRIDE", a->stride[rank]);
    builder_stride(&source, "A_DEPTH_STRIDE", a->stride[rank + 1]);
    builder_stride(&source, "B_DEPTH_STRIDE", b->stride[rank]);
    builder_stride(&source, "B_OUTER_STRIDE", b->stride[rank + 1]);
    add_batch(&source, problem, a, b);
    return product_end(&source, &p, built);
}
