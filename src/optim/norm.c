/* The joint norm of an optimizer's gradients, on the devices. */
#include "optim/optimizer.h"

#include "ops/build.h"
#include "ops/differentiate.h"

static const op op_square = {"the gradients' norm", OP_ELEMENTWISE, "$0 * $0",
                             .stops_gradient = true};
static const op op_root = {"the gradients' norm", OP_ELEMENTWISE, "sqrt($0)"};

static int sum_of_squares(const yk_optimizer *optimizer, parameter *p) {
    graph *g = graph_of(optimizer->context);
    int squares = FORMULA(g, &op_square, optimizer_gradient(optimizer, p));
    int sum = build_reduce(g, &op_sum, squares, (1 << p->info.shape.rank) - 1);
    return build_reshape(g, sum, YK_SCALAR_SHAPE);
}

/* Of the parameters from `first` up to `end`, as a tree, whose levels a GPU adds a kernel each. */
static int add_squares(const yk_optimizer *optimizer, int first, int end) {
    yk_context *yk = optimizer->context;
    if (end - first > 1) {
        int middle = first + (end - first) / 2;
        int earlier = add_squares(optimizer, first, middle);
        return accumulate_gradient(graph_of(yk), earlier, add_squares(optimizer, middle, end));
    }
    parameter *p = first < end ? parameter_at(context_parameters(yk), first) : NULL;
    return p && optimizer_would_update(optimizer, p) ? sum_of_squares(optimizer, p) : NO_NODE;
}

gradient_norm optimizer_build_norm(const yk_optimizer *optimizer) {
    graph *g = graph_of(optimizer->context);
    int total = add_squares(optimizer, 0, context_parameters(optimizer->context)->all.count);
    if (total == NO_NODE) {
        int zero = graph_scalar(g, 0);
        return (gradient_norm){zero, zero};
    }
    return (gradient_norm){total, FORMULA(g, &op_root, total)};
}

yk_tensor yk_gradient_norm(yk_optimizer *optimizer) {
    graph *g = optimizer ? call_begin(optimizer->context, __func__) : NULL;
    if (!g) {
        return (yk_tensor){optimizer ? optimizer->context : NULL};
    }
    bool consumed = optimizer->norm_step == g->step;
    return call_result(g, consumed ? optimizer->norm : optimizer_build_norm(optimizer).root);
}
