/* SGD, Adam and AdamW as element-wise formulas, which fuse into one kernel for each parameter. */
#include "optim/optimizer.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "ops/elementwise.h"
#include "runtime/gradients.h"
#include "runtime/pending.h"
#include "runtime/step.h"
#include "runtime/storage.h"
#include "runtime/verdict.h"

#include <math.h>

static const op op_add_scaled = {"optimizer", OP_ELEMENTWISE, "$0 + $1 * $2"};
static const op op_descend = {"optimizer", OP_ELEMENTWISE, "$0 - $1 * $2"};
static const op op_first_moment = {"Adam", OP_ELEMENTWISE, "$0 + $2 * ($1 - $0)"};
static const op op_second_moment = {"Adam", OP_ELEMENTWISE, "$2 * $0 + $3 * $1 * $1"};
static const op op_adam_direction = {"Adam", OP_ELEMENTWISE, "$0 / (sqrt($1) * $2 + $3)"};
static const op op_peak = {"Adam", OP_ELEMENTWISE, "$0 > $1 || is_nan($0) ? $0 : $1"};
static const op op_clip_factor = {"clipping", OP_ELEMENTWISE,
                                  "$0 + 1e-6f <= $1 ? 1.0f : $1 / ($0 + 1e-6f)"};

/* By the bits, since compilers may assume that every float is finite. */
static const op op_not_finite = {"loss scaling", OP_ELEMENTWISE,
                                 "(FLOAT_BITS($0) & 0x7F800000u) == 0x7F800000u ? 1.0f : 0.0f"};

/* The scalar nodes that parameters with equal settings share. */
typedef struct constants {
    int rate;
    int decay; /* for AdamW, the factor that is left of a weight */
    int momentum;
    int gain1; /* 1 - beta1 */
    int beta2;
    int gain2; /* 1 - beta2 */
    int epsilon;
} constants;

/* One call of yk_update. */
typedef struct update {
    yk_optimizer *optimizer;
    graph *graph;
    int clip_factor; /* these two may be NO_NODE */
    int overflowed;
    uint32_t doubt;    /* the verdict's bit if the step before may have skipped its update, or 0 */
    settings settings; /* of the latest parameter */
    double rates[2];   /* with the schedule, if that step has made its update and if it has not */
    constants constants;
} update;

/* The new weight, then the new state. */
typedef struct outcome {
    int count;
    int values[1 + OPTIMIZER_STATE_VALUES];
} outcome;

static int with_decay(const update *u, int gradient, int weight) {
    return u->settings.values[SETTING_WEIGHT_DECAY] == 0
               ? gradient
               : FORMULA(u->graph, &op_add_scaled, gradient, u->constants.decay, weight);
}

/* The first update takes the whole gradient as its momentum. */
static int dampened(const update *u, const optimizer_state *state, int gradient) {
    double rest = 1 - u->optimizer->options.dampening;
    if (rest == 1) {
        return gradient;
    }
    int64_t if_skipped = state->updates - (state->unconfirmed != NULL);
    int factor = graph_scalar_unless(u->graph, state->updates > 0 ? rest : 1, u->doubt,
                                     if_skipped > 0 ? rest : 1);
    return FORMULA(u->graph, &op_multiply, gradient, factor);
}

static outcome step_sgd(const update *u, int weight, optimizer_state *state, int gradient) {
    graph *g = u->graph;
    const constants *c = &u->constants;
    gradient = with_decay(u, gradient, weight);
    if (u->settings.values[SETTING_MOMENTUM] == 0) {
        return (outcome){1, {FORMULA(g, &op_descend, weight, c->rate, gradient)}};
    }
    int earlier = step_leaf(u->optimizer->context, &state->values[0]);
    int velocity = FORMULA(g, &op_add_scaled, dampened(u, state, gradient), c->momentum, earlier);
    int direction = u->optimizer->options.nesterov
                        ? FORMULA(g, &op_add_scaled, gradient, c->momentum, velocity)
                        : velocity;
    return (outcome){2, {FORMULA(g, &op_descend, weight, c->rate, direction), velocity}};
}

static outcome step_adam(const update *u, int weight, optimizer_state *state, int gradient) {
    yk_context *yk = u->optimizer->context;
    graph *g = u->graph;
    const constants *c = &u->constants;
    if (u->optimizer->options.kind == YK_ADAMW) {
        weight = FORMULA(g, &op_multiply, weight, c->decay);
    } else {
        gradient = with_decay(u, gradient, weight);
    }
    int first = FORMULA(g, &op_first_moment, step_leaf(yk, &state->values[0]), gradient, c->gain1);
    int second = FORMULA(g, &op_second_moment, step_leaf(yk, &state->values[1]), gradient, c->beta2,
                         c->gain2);

    const double *s = u->settings.values;
    double rates[2];
    double corrections[2];
    for (int skipped = 0; skipped < 2; skipped++) {
        double count = (double)(state->updates - (skipped && state->unconfirmed)) + 1;
        rates[skipped] = u->rates[skipped] / (1 - pow(s[SETTING_BETA1], count));
        corrections[skipped] = 1 / sqrt(1 - pow(s[SETTING_BETA2], count));
    }
    int rate = graph_scalar_unless(g, rates[0], u->doubt, rates[1]);
    int correction = graph_scalar_unless(g, corrections[0], u->doubt, corrections[1]);
    bool amsgrad = u->optimizer->options.amsgrad;
    int peak = amsgrad ? FORMULA(g, &op_peak, step_leaf(yk, &state->values[2]), second) : second;
    int direction = FORMULA(g, &op_adam_direction, first, peak, correction, c->epsilon);
    int next = FORMULA(g, &op_descend, weight, rate, direction);
    return (outcome){amsgrad ? 4 : 3, {next, first, second, peak}};
}

static constants record_constants(const update *u) {
    graph *g = u->graph;
    const double *s = u->settings.values;
    double decay = s[SETTING_WEIGHT_DECAY];
    constants c;
    c.rate = graph_scalar_unless(g, u->rates[0], u->doubt, u->rates[1]);
    c.decay =
        u->optimizer->options.kind == YK_ADAMW
            ? graph_scalar_unless(g, 1 - u->rates[0] * decay, u->doubt, 1 - u->rates[1] * decay)
            : graph_scalar(g, decay);
    c.momentum = graph_scalar(g, s[SETTING_MOMENTUM]);
    c.gain1 = graph_scalar(g, 1 - s[SETTING_BETA1]);
    c.beta2 = graph_scalar(g, s[SETTING_BETA2]);
    c.gain2 = graph_scalar(g, 1 - s[SETTING_BETA2]);
    c.epsilon = graph_scalar(g, s[SETTING_EPSILON]);
    return c;
}

static void choose_settings(update *u, parameter *p) {
    settings chosen = optimizer_settings(u->optimizer, p, &p->step.group);
    bool same = u->constants.rate != NO_NODE;
    for (int i = 0; i < SETTING_COUNT; i++) {
        same &= chosen.values[i] == u->settings.values[i];
    }
    if (!same) {
        u->settings = chosen;
        int64_t count = u->optimizer->tally.count;
        u->rates[0] = optimizer_scheduled_rate(u->optimizer, &chosen, count);
        u->rates[1] = optimizer_scheduled_rate(u->optimizer, &chosen, count - (u->doubt != 0));
        u->constants = record_constants(u);
    }
}

static void record_outcome(const update *u, parameter *p, outcome next) {
    yk_context *yk = u->optimizer->context;
    stored *state = p->step.updater->values;
    stored *targets[] = {&p->value, &state[0], &state[1], &state[2]};
    for (int i = 0; u->overflowed != NO_NODE && i < next.count; i++) {
        next.values[i] =
            verdict_gate(u->graph, u->overflowed, step_leaf(yk, targets[i]), next.values[i]);
    }
    int together = MIN(next.count, STEP_UPDATE_MAX_VALUES);
    step_update(yk, together, targets, next.values);
    if (next.count > together) {
        step_update(yk, next.count - together, targets + together, next.values + together);
    }
}

static void update_parameter(update *u, parameter *p) {
    yk_optimizer *optimizer = u->optimizer;
    yk_context *yk = optimizer->context;
    p->step.updater = parameter_optimizer_state(context_manager(yk), p, optimizer);
    if (!p->step.updater) {
        graph_fail_memory(u->graph);
        return;
    }
    p->step.tally = &optimizer->tally;
    p->step.optimizer_name = optimizer->name.text;
    p->step.consumed = optimizer_gradient(optimizer, p);
    if (!optimizer->takes_offers) {
        parameter_drop_gradient(p);
    }
    choose_settings(u, p);
    int gradient = u->clip_factor == NO_NODE
                       ? p->step.consumed
                       : FORMULA(u->graph, &op_multiply, p->step.consumed, u->clip_factor);
    gradient = optimizer->options.maximize ? FORMULA(u->graph, &op_negate, gradient) : gradient;
    int weight = step_leaf(yk, &p->value);
    bool is_sgd = optimizer->options.kind == YK_SGD;
    record_outcome(u, p, (is_sgd ? step_sgd : step_adam)(u, weight, p->step.updater, gradient));
    graph_record(u->graph, weight)->updated = true;
}

static void check_filter(const yk_optimizer *optimizer, const char *filter, const char *within) {
    phrase idle;
    if (training_find_idle_term(optimizer->context, filter, within, &idle)) {
        graph_refuse(graph_of(optimizer->context),
                     "\"%s\" in the filter \"%s\" matches no parameter%s; filters take full names, "
                     "and a parameter exists from its first use",
                     idle.text, filter, within ? " of the optimizer" : "");
    }
}

static void check_filters(yk_optimizer *optimizer) {
    if (!optimizer->filters_checked) {
        check_filter(optimizer, optimizer->filter, NULL);
        for (const group *next = optimizer->groups; next; next = next->next) {
            check_filter(optimizer, next->filter, optimizer->filter);
        }
        optimizer->filters_checked = !graph_failed(graph_of(optimizer->context));
    }
}

/* Refuses a second update of a parameter, and says whether there is any gradient to consume. */
static bool has_work(const yk_optimizer *optimizer) {
    yk_context *yk = optimizer->context;
    bool any = false;
    const parameter_table *table = context_parameters(yk);
    for (int i = 0; i < table->all.count; i++) {
        const parameter *p = parameter_at(table, i);
        if (!optimizer_covers(optimizer, p)) {
            continue;
        }
        if (p->step.updater) {
            graph_refuse(graph_of(yk),
                         "\"%s\" was updated in this step by the optimizer \"%s\"; %s",
                         p->info.name, p->step.optimizer_name,
                         p->step.updater->owner == optimizer
                             ? "begin another to update it again"
                             : "give the two optimizers filters that do not overlap");
        }
        if (p->step.replaced && parameter_has_gradient(p)) {
            graph_refuse(graph_of(yk),
                         "\"%s\" was replaced in this step; begin another to update it",
                         p->info.name);
        }
        any |= parameter_has_gradient(p);
    }
    return any;
}

/* The norm costs nothing unless clipping, loss scaling or the caller uses it. */
static update begin_update(yk_optimizer *optimizer) {
    yk_context *yk = optimizer->context;
    graph *g = graph_of(yk);
    update u = {optimizer, g, .doubt = pending_doubts(yk) & optimizer->tally.verdict_bit};
    gradient_norm norm = optimizer_build_norm(optimizer);
    optimizer->norm = norm.root;
    optimizer->norm_step = g->step;
    if (optimizer->options.clip_norm > 0) {
        int limit = graph_scalar(g, optimizer->options.clip_norm);
        u.clip_factor = FORMULA(g, &op_clip_factor, optimizer->norm, limit);
    }
    if (training_of(yk)->scaling.scale != 0) {
        /* Vulkan need not keep an infinity or a NaN through a root, in any float mode. */
        u.overflowed =
            verdict_note_overflow(yk, FORMULA(g, &op_not_finite, norm.squares), &optimizer->tally);
    }
    return u;
}

static void report_idleness(yk_optimizer *optimizer) {
    if (!optimizer->idleness_reported && !graph_failed(graph_of(optimizer->context))) {
        optimizer->idleness_reported = true;
        context_notice(optimizer->context,
                       "yk_update: no parameter of the optimizer \"%s\" has a gradient, so nothing "
                       "changes; call yk_backward first",
                       optimizer->name.text);
    }
}

static void update_each(yk_optimizer *optimizer) {
    update u = begin_update(optimizer);
    const parameter_table *table = context_parameters(optimizer->context);
    for (int i = 0; i < table->all.count && !graph_failed(u.graph); i++) {
        if (optimizer_would_update(optimizer, parameter_at(table, i))) {
            update_parameter(&u, parameter_at(table, i));
        }
    }
}

static void update_all(yk_optimizer *optimizer) {
    if (has_work(optimizer)) {
        update_each(optimizer);
    } else {
        report_idleness(optimizer);
    }
}

static void offer_gradient(yk_context *yk, yk_tensor weight, yk_tensor gradient) {
    graph *g = graph_of(yk);
    int ids[2];
    if (weight.context != yk) {
        graph_refuse(g, "a parameter is absent, or belongs to another context");
    }
    parameter *p = call_with(g->call, 2, (yk_tensor[]){weight, gradient}, ids)
                       ? trainable_of_node(yk, ids[0])
                       : NULL;
    if (p && p->step.offered != NO_NODE) {
        graph_refuse(g, "\"%s\" is listed twice", p->info.name);
    } else if (p && !shape_equal(graph_shape(g, ids[1]), p->info.shape)) {
        graph_refuse(g, "the gradient %s does not have the shape %s of \"%s\"",
                     shape_phrase(graph_shape(g, ids[1])).text, shape_phrase(p->info.shape).text,
                     p->info.name);
    } else if (p) {
        p->step.offered = build_cast(g, ids[1], YK_F32);
    }
}

void yk_update_parameters(yk_optimizer *optimizer, const yk_tensor *parameters,
                          const yk_tensor *gradients, size_t count) {
    graph *g = optimizer && count > 0 ? call_begin(optimizer->context, __func__) : NULL;
    if (!g) {
        return;
    }
    if (!parameters || !gradients) {
        graph_refuse(g, "the parameters or the gradients are NULL");
        return;
    }
    for (size_t i = 0; i < count; i++) {
        offer_gradient(optimizer->context, parameters[i], gradients[i]);
    }
    optimizer->takes_offers = true;
    update_each(optimizer);
    optimizer->takes_offers = false;
    const parameter_table *table = context_parameters(optimizer->context);
    for (int i = 0; i < table->all.count; i++) {
        parameter_at(table, i)->step.offered = NO_NODE;
    }
}

void yk_update(yk_optimizer *optimizer) {
    if (optimizer && call_begin(optimizer->context, __func__)) {
        check_filters(optimizer);
        update_all(optimizer);
    }
}

void yk_minimize(yk_optimizer *optimizer, yk_tensor loss) {
    if (!optimizer || optimizer->context != loss.context) {
        const char *fault =
            "yk_minimize: the optimizer or the loss is absent, or their contexts differ";
        yk_refuse(loss.context, fault);
        yk_refuse(optimizer ? optimizer->context : NULL, fault);
        return;
    }
    int id;
    graph *g = call_with(__func__, 1, &loss, &id);
    if (!g) {
        return;
    }
    check_filters(optimizer);
    if (!gradients_add(loss.context, id, optimizer->filter)) {
        graph_refuse(g,
                     "the loss depends on no parameter of the optimizer \"%s\" that is not frozen; "
                     "check its filter \"%s\", and any yk_detach%s",
                     optimizer->name.text, optimizer->filter, storage_hint(loss.context));
    }
    update_all(optimizer);
}
