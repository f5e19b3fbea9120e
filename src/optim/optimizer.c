/* SGD, Adam and AdamW as element-wise formulas, which fuse into one kernel for each parameter. */
#include "base/options.h"
#include "ops/build.h"
#include "runtime/context.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <yoke/optimizer.h>

struct yk_optimizer {
    yk_context *context;
    yk_optimizer_options options; /* with the defaults filled in */
    char scope[];
};

/* The scalar nodes that all parameters of one update share. */
typedef struct constants {
    int rate;
    int decay; /* for AdamW, the factor that is left of a weight */
    int momentum;
    int gain1; /* 1 - beta1 */
    int beta2;
    int gain2; /* 1 - beta2 */
    int epsilon;
} constants;

static const op op_add_scaled = {"optimizer", OP_ELEMENTWISE, "$0 + $1 * $2"};
static const op op_descend = {"optimizer", OP_ELEMENTWISE, "$0 - $1 * $2"};
static const op op_first_moment = {"Adam", OP_ELEMENTWISE, "$0 + $2 * ($1 - $0)"};
static const op op_second_moment = {"Adam", OP_ELEMENTWISE, "$2 * $0 + $3 * $1 * $1"};
static const op op_adam_direction = {"Adam", OP_ELEMENTWISE, "$0 / (sqrt($1) * $2 + $3)"};

static int with_decay(graph *g, const yk_optimizer_options *o, const constants *c, int gradient,
                      int weight) {
    return o->weight_decay == 0 ? gradient : FORMULA(g, &op_add_scaled, gradient, c->decay, weight);
}

static void update_sgd(const yk_optimizer *optimizer, const constants *c, parameter *p,
                       int gradient) {
    yk_context *yk = optimizer->context;
    graph *g = &yk->graph;
    stored *velocity = &p->step.updater->values[0];
    int weight = step_leaf(yk, &p->value);
    int direction = with_decay(g, &optimizer->options, c, gradient, weight);
    bool has_momentum = optimizer->options.momentum != 0;
    if (has_momentum) {
        direction = FORMULA(g, &op_add_scaled, direction, c->momentum, step_leaf(yk, velocity));
    }
    int values[] = {FORMULA(g, &op_descend, weight, c->rate, direction), direction};
    step_update(yk, has_momentum ? 2 : 1, (stored *[]){&p->value, velocity}, values);
}

static void update_adam(const yk_optimizer *optimizer, const constants *c, parameter *p,
                        int gradient) {
    yk_context *yk = optimizer->context;
    graph *g = &yk->graph;
    const yk_optimizer_options *o = &optimizer->options;
    stored *moments = p->step.updater->values;
    int weight = step_leaf(yk, &p->value);
    if (o->kind == YK_ADAMW) {
        weight = FORMULA(g, &op_multiply, weight, c->decay);
    } else {
        gradient = with_decay(g, o, c, gradient, weight);
    }
    int first = FORMULA(g, &op_first_moment, step_leaf(yk, &moments[0]), gradient, c->gain1);
    int second =
        FORMULA(g, &op_second_moment, step_leaf(yk, &moments[1]), gradient, c->beta2, c->gain2);

    double count = (double)p->step.updater->updates + 1;
    int rate = graph_scalar(g, o->learning_rate / (1 - pow(o->beta1, count)));
    int correction = graph_scalar(g, 1 / sqrt(1 - pow(o->beta2, count)));
    int direction = FORMULA(g, &op_adam_direction, first, second, correction, c->epsilon);
    int values[] = {FORMULA(g, &op_descend, weight, rate, direction), first, second};
    step_update(yk, 3, (stored *[]){&p->value, &moments[0], &moments[1]}, values);
}

static constants record_constants(graph *g, const yk_optimizer_options *o) {
    constants c;
    c.rate = graph_scalar(g, o->learning_rate);
    c.decay = graph_scalar(g, o->kind == YK_ADAMW ? 1 - o->learning_rate * o->weight_decay
                                                  : o->weight_decay);
    c.momentum = graph_scalar(g, o->momentum);
    c.gain1 = graph_scalar(g, 1 - o->beta1);
    c.beta2 = graph_scalar(g, o->beta2);
    c.gain2 = graph_scalar(g, 1 - o->beta2);
    c.epsilon = graph_scalar(g, o->epsilon);
    return c;
}

static void update_parameter(yk_optimizer *optimizer, const constants *c, parameter *p) {
    yk_context *yk = optimizer->context;
    graph *g = &yk->graph;
    int gradient = parameter_gradient(yk, p);
    if (gradient == NO_NODE) {
        return;
    }
    if (p->step.updater) {
        graph_refuse(g, "\"%s\" was updated in this step; begin another to update it again",
                     p->info.name);
        return;
    }
    p->step.updater = parameter_companion(yk, p, optimizer);
    if (p->step.updater) {
        (optimizer->options.kind == YK_SGD ? update_sgd : update_adam)(optimizer, c, p, gradient);
        p->step.gradient = NO_NODE;
        p->step.gathered_consumed = true;
        graph_record(g, p->value.node)->updated = true;
    }
}

void yk_update(yk_optimizer *optimizer) {
    yk_context *yk = optimizer ? optimizer->context : NULL;
    graph *g = call_begin(yk, __func__);
    if (!g) {
        return;
    }
    constants c = record_constants(g, &optimizer->options);
    bool covers_any = false;
    for (int i = 0; i < yk->parameters.all.count && !graph_failed(g); i++) {
        parameter *p = parameter_at(yk, i);
        if (!p->buffer && name_is_under(p->info.name, optimizer->scope)) {
            covers_any = true;
            update_parameter(optimizer, &c, p);
        }
    }
    if (!covers_any && optimizer->scope[0]) {
        graph_refuse(g, "no parameter lies under the optimizer's scope \"%s\"", optimizer->scope);
    }
}

void yk_minimize(yk_optimizer *optimizer, yk_tensor loss) {
    if (optimizer && optimizer->context == loss.context) {
        yk_backward(loss);
        yk_update(optimizer);
        return;
    }
    const char *fault =
        "yk_minimize: the optimizer or the loss is absent, or their contexts differ";
    yk_refuse(loss.context, fault);
    yk_refuse(optimizer ? optimizer->context : NULL, fault);
}

static yk_status check_range(yk_context *yk, const char *name, double value, double end) {
    if (value >= 0 && value < end) {
        return YK_OK;
    }
    return FAIL(&yk->error, YK_ERROR_ARGUMENT, "the optimizer's %s is %g, and must be 0 or more%s",
                name, value, end == 1 ? ", and below 1" : ", and finite");
}

static yk_status resolve_options(yk_context *yk, yk_optimizer_options *o) {
    if (o->kind != YK_SGD && o->kind != YK_ADAM && o->kind != YK_ADAMW) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT, "%d is not a kind of optimizer", (int)o->kind);
    }
    o->learning_rate = option_number(o->learning_rate, 0.001);
    o->momentum = option_number(o->momentum, 0);
    o->weight_decay = option_number(o->weight_decay, o->kind == YK_ADAMW ? 0.01 : 0);
    o->beta1 = option_number(o->beta1, 0.9);
    o->beta2 = option_number(o->beta2, 0.999);
    o->epsilon = option_number(o->epsilon, 1e-8);
    if (o->momentum != 0 && o->kind != YK_SGD) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT, "momentum is an option of SGD alone");
    }
    TRY(check_range(yk, "learning rate", o->learning_rate, FLT_MAX));
    TRY(check_range(yk, "momentum", o->momentum, FLT_MAX));
    TRY(check_range(yk, "weight decay", o->weight_decay, FLT_MAX));
    TRY(check_range(yk, "beta1", o->beta1, 1));
    TRY(check_range(yk, "beta2", o->beta2, 1));
    return check_range(yk, "epsilon", o->epsilon, FLT_MAX);
}

yk_status yk_optimizer_create(yk_context *yk, const yk_optimizer_options *options,
                              yk_optimizer **optimizer) {
    if (!optimizer) {
        return FAIL(yk ? &yk->error : NULL, YK_ERROR_ARGUMENT,
                    "%s: the place for the optimizer is NULL", __func__);
    }
    *optimizer = NULL;
    if (!yk) {
        return YK_ERROR_ARGUMENT;
    }
    yk_optimizer_options chosen;
    OPTIONS_READ(chosen, options);
    TRY(resolve_options(yk, &chosen));
    const char *scope = chosen.scope ? chosen.scope : "";
    size_t size = strlen(scope) + 1;
    yk_optimizer *created = malloc(sizeof *created + size);
    if (!created || !LIST_TRY_ADD(yk->owned, created)) {
        free(created);
        return FAIL_HOST_MEMORY(&yk->error);
    }
    created->context = yk;
    created->options = chosen;
    created->options.scope = memcpy(created->scope, scope, size);
    *optimizer = created;
    return YK_OK;
}

yk_status yk_optimizer_set_learning_rate(yk_optimizer *optimizer, double learning_rate) {
    if (!optimizer) {
        return YK_ERROR_ARGUMENT;
    }
    TRY(check_range(optimizer->context, "learning rate", learning_rate, FLT_MAX));
    optimizer->options.learning_rate = learning_rate;
    return YK_OK;
}
