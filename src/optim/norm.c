/* The joint norm of an optimizer's gradients, on the devices. */
#include "optim/optimizer.h"

#include "ops/build.h"
#include "ops/differentiate.h"

static const op op_square = {"the gradients' norm", OP_ELEMENTWISE, "$0 * $0",
                             .stops_gradient = true};
static const op op_root = {"the gradients' norm", OP_ELEMENTWISE, "sqrt($0)"};

static int sum_of_squares(yk_context *yk, parameter *p) {
    graph *g = &yk->graph;
    int squares = FORMULA(g, &op_square, parameter_gradient(yk, p));
    int sum = build_reduce(g, &op_sum, squares, (1 << p->info.shape.rank) - 1);
    return build_reshape(g, sum, YK_SCALAR_SHAPE);
}

int optimizer_build_norm(const yk_optimizer *optimizer) {
    yk_context *yk = optimizer->context;
    graph *g = &yk->graph;
    int total = NO_NODE;
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(yk, i);
        if (parameter_has_gradient(p) && optimizer_covers(optimizer, p)) {
            total = accumulate_gradient(g, total, sum_of_squares(yk, p));
        }
    }
    return total == NO_NODE ? graph_scalar(g, 0) : FORMULA(g, &op_root, total);
}

yk_tensor yk_gradient_norm(yk_optimizer *optimizer) {
    graph *g = optimizer ? call_begin(optimizer->context, __func__) : NULL;
    if (!g) {
        return (yk_tensor){optimizer ? optimizer->context : NULL};
    }
    bool consumed = optimizer->norm_step == g->step;
    return call_result(g, consumed ? optimizer->norm : optimizer_build_norm(optimizer));
}
