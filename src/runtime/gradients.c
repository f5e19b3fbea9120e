#include "runtime/gradients.h"

#include "base/filter.h"
#include "base/shape.h"
#include "ops/build.h"
#include "ops/differentiate.h"
#include "runtime/context.h"

#include <stdlib.h>

/* What leads only to other parameters is recorded too, but no result needs it, so it never runs. */
bool gradients_add(yk_context *yk, int loss, const char *filter) {
    graph *g = &yk->graph;
    int root = loss_scaling_apply(yk, loss);
    int *gradients = graph_failed(g) ? NULL : differentiate(g, root);
    bool reached = false;
    for (int i = 0; gradients && i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        int gradient = p->step.current <= root ? gradients[p->step.current] : NO_NODE;
        if (gradient != NO_NODE && filter_matches(filter, p->info.name) &&
            !parameter_is_frozen(yk, p)) {
            p->step.gradient = accumulate_gradient(g, p->step.gradient, gradient);
            reached = true;
        }
    }
    free(gradients);
    return reached;
}

void yk_backward(yk_tensor loss) {
    int id;
    graph *g = call_with(__func__, 1, &loss, &id);
    if (g && !gradients_add(loss.context, id, NULL)) {
        graph_refuse(g, "the loss depends on no parameter that is not frozen%s",
                     storage_hint(loss.context));
    }
}

static stored *gathered(yk_context *yk, parameter *p) {
    optimizer_state *c = parameter_optimizer_state(yk->manager, p, p);
    if (!c) {
        graph_fail_memory(&yk->graph);
    }
    return c ? &c->values[0] : NULL;
}

int parameter_gradient(yk_context *yk, parameter *p) {
    stored *existing = p->has_gathered && !p->step.gathered_consumed ? gathered(yk, p) : NULL;
    int earlier = existing ? step_leaf(yk, existing) : p->step.given;
    int latest = loss_scaling_remove(yk, p->step.gradient);
    if (earlier == NO_NODE) {
        return latest;
    }
    return latest == NO_NODE ? FORMULA(&yk->graph, &op_identity, earlier)
                             : FORMULA(&yk->graph, &op_add, earlier, latest);
}

void gradients_keep(yk_context *yk) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        stored *target = gradients_are_new(p) ? gathered(yk, p) : NULL;
        if (target) {
            step_update(yk, 1, &target, (int[]){parameter_gradient(yk, p)});
        }
    }
}

parameter *trainable_of_node(yk_context *yk, int id) {
    parameter *p = parameter_of_node(&yk->parameters, id);
    if (!p) {
        graph_refuse(&yk->graph, "the tensor is not a parameter; see yk_differentiate");
    } else if (p->buffer) {
        graph_refuse(&yk->graph, "\"%s\" is a buffer, which has no gradient", p->info.name);
    } else {
        storage_refuse_change(yk, p);
    }
    return graph_failed(&yk->graph) ? NULL : p;
}

yk_tensor yk_gradient(yk_tensor parameter_tensor) {
    int id;
    yk_context *yk = parameter_tensor.context;
    graph *g = call_with(__func__, 1, &parameter_tensor, &id);
    parameter *p = g ? trainable_of_node(yk, id) : NULL;
    if (!p) {
        return call_failed(parameter_tensor, parameter_tensor);
    }
    if (!parameter_has_gradient(p)) {
        graph_refuse(g, "\"%s\" has no gradient; %s", p->info.name,
                     parameter_is_frozen(yk, p) ? "it is frozen"
                                                : "call yk_backward on a loss that uses it");
    }
    return call_result(g, parameter_gradient(yk, p));
}

void yk_set_gradient(yk_tensor parameter_tensor, yk_tensor gradient) {
    int ids[2] = {NO_NODE, NO_NODE};
    bool discards = !gradient.context;
    graph *g =
        call_with(__func__, discards ? 1 : 2, (yk_tensor[]){parameter_tensor, gradient}, ids);
    parameter *p = g ? trainable_of_node(parameter_tensor.context, ids[0]) : NULL;
    if (!p) {
        return;
    }
    yk_shape shape = graph_shape(g, ids[1]);
    if (!discards && !shape_equal(shape, p->info.shape)) {
        graph_refuse(g, "the gradient %s does not have the shape %s of \"%s\"",
                     shape_phrase(shape).text, shape_phrase(p->info.shape).text, p->info.name);
    }
    parameter_drop_gradient(p);
    p->step.given = discards ? NO_NODE : build_cast(g, ids[1], YK_F32);
}
