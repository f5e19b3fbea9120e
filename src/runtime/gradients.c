/* The gradients that parameters gather, within a step and across steps. */
#include "ops/build.h"
#include "ops/differentiate.h"
#include "runtime/context.h"

#include <stdlib.h>
#include <yoke/optimizer.h>

void yk_backward(yk_tensor loss) {
    int id;
    graph *g = call_with(__func__, 1, &loss, &id);
    int *gradients = g ? differentiate(g, id) : NULL;
    for (int i = 0; gradients && i < loss.context->parameters.all.count; i++) {
        parameter *p = parameter_at(loss.context, i);
        if (p->step.current <= id) {
            p->step.gradient = accumulate_gradient(g, p->step.gradient, gradients[p->step.current]);
        }
    }
    free(gradients);
}

static stored *gathered(yk_context *yk, parameter *p) {
    companion *c = parameter_companion(yk, p, p);
    return c ? &c->values[0] : NULL;
}

int parameter_gradient(yk_context *yk, parameter *p) {
    stored *earlier = p->has_gathered && !p->step.gathered_consumed ? gathered(yk, p) : NULL;
    if (!earlier) {
        return p->step.gradient;
    }
    int leaf = step_leaf(yk, earlier);
    return p->step.gradient == NO_NODE ? FORMULA(&yk->graph, &op_identity, leaf)
                                       : FORMULA(&yk->graph, &op_add, leaf, p->step.gradient);
}

void gradients_keep(yk_context *yk) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(yk, i);
        stored *target = p->step.gradient == NO_NODE ? NULL : gathered(yk, p);
        if (target) {
            step_update(yk, 1, &target, (int[]){parameter_gradient(yk, p)});
        }
    }
}

yk_tensor yk_gradient(yk_tensor parameter_tensor) {
    int id;
    graph *g = call_with(__func__, 1, &parameter_tensor, &id);
    if (!g) {
        return call_failed(parameter_tensor, parameter_tensor);
    }
    parameter *p = parameter_of_node(parameter_tensor.context, id);
    if (!p) {
        return call_result(g, graph_refuse(g, "the tensor is not a parameter"));
    }
    int gradient = parameter_gradient(parameter_tensor.context, p);
    if (gradient == NO_NODE) {
        graph_refuse(g, "\"%s\" has no gradient; call yk_backward on a loss that uses it",
                     p->info.name);
    }
    return call_result(g, gradient);
}
