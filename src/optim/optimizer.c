/* Creating optimizers, and choosing each parameter's numbers. */
#include "optim/optimizer.h"

#include "base/filter.h"
#include "base/numbers.h"
#include "base/options.h"
#include "runtime/gradients.h"
#include "runtime/pending.h"
#include "runtime/verdict.h"

#include <float.h>
#include <string.h>

/* For both options structs. */
#define SETTINGS_OF(o) \
    ((settings){       \
        {(o).learning_rate, (o).momentum, (o).weight_decay, (o).beta1, (o).beta2, (o).epsilon}})

const char *optimizer_kind_name(uint64_t kind) {
    static const char *const names[] = {[YK_ADAMW] = "adamw", [YK_ADAM] = "adam", [YK_SGD] = "sgd"};
    return kind < COUNT_OF(names) ? names[kind] : NULL;
}

static settings overridden(settings base, const settings *given) {
    for (int i = 0; i < SETTING_COUNT; i++) {
        base.values[i] = option_number(given->values[i], base.values[i]);
    }
    return base;
}

static yk_status check_range(const char *call, const char *name, double value, double end,
                             yk_failure *failure) {
    if (value >= 0 && value < end) {
        return YK_OK;
    }
    return FAIL(failure, YK_ERROR_ARGUMENT, "%s: the %s is %g, and must be 0 or more%s", call, name,
                value, end == 1 ? ", and below 1" : ", and finite");
}

static yk_status check_settings(const char *call, yk_optimizer_kind kind, const settings *s,
                                yk_failure *failure) {
    static const char *const names[SETTING_COUNT] = {"learning rate", "momentum", "weight decay",
                                                     "beta1",         "beta2",    "epsilon"};
    for (int i = 0; i < SETTING_COUNT; i++) {
        double end = i == SETTING_BETA1 || i == SETTING_BETA2 ? 1 : FLT_MAX;
        TRY(check_range(call, names[i], s->values[i], end, failure));
    }
    if (s->values[SETTING_MOMENTUM] != 0 && kind != YK_SGD) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: momentum is an option of SGD alone", call);
    }
    return YK_OK;
}

static yk_status resolve_options(const char *call, yk_optimizer_options *o, settings *base,
                                 yk_failure *failure) {
    if (!optimizer_kind_name(o->kind)) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: %d is not a kind of optimizer", call,
                    (int)o->kind);
    }
    settings defaults = {{0.001, 0, o->kind == YK_ADAMW ? 0.01 : 0, 0.9, 0.999, 1e-8}};
    *base = overridden(defaults, &SETTINGS_OF(*o));
    TRY(check_settings(call, o->kind, base, failure));
    if (o->nesterov && base->values[SETTING_MOMENTUM] == 0) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: nesterov needs SGD with momentum", call);
    }
    o->dampening = option_number(o->dampening, 0);
    TRY(check_range(call, "dampening", o->dampening, FLT_MAX, failure));
    if (o->dampening != 0 && (o->kind != YK_SGD || o->nesterov)) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: dampening needs SGD without nesterov", call);
    }
    if (o->amsgrad && o->kind == YK_SGD) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: amsgrad needs Adam or AdamW", call);
    }
    o->clip_norm = option_number(o->clip_norm, 0);
    TRY(check_range(call, "clipping norm", o->clip_norm, FLT_MAX, failure));
    TRY(filter_check(call, o->parameters, failure));
    return schedule_check(call, o, failure);
}

/* A zeroed struct that ends in a copy of the filter, and that the context frees. */
static void *allocate_with_filter(yk_context *yk, size_t size, size_t filter_offset,
                                  const char *filter) {
    size_t length = filter ? strlen(filter) : 0;
    char *made = context_allocate(yk, size + length + 1);
    if (!made) {
        return NULL;
    }
    memcpy(made + filter_offset, filter ? filter : "", length + 1);
    return made;
}

yk_status yk_optimizer_create(yk_context *yk, const yk_optimizer_options *options,
                              yk_optimizer **optimizer) {
    if (!optimizer) {
        return FAIL(context_failure(yk), YK_ERROR_ARGUMENT,
                    "%s: the place for the optimizer is NULL", __func__);
    }
    *optimizer = NULL;
    if (!yk) {
        return YK_ERROR_ARGUMENT;
    }
    yk_optimizer_options chosen;
    OPTIONS_READ(chosen, options);
    settings base;
    TRY(resolve_options(__func__, &chosen, &base, context_failure(yk)));
    yk_optimizer *created = allocate_with_filter(yk, sizeof *created,
                                                 offsetof(yk_optimizer, filter), chosen.parameters);
    if (!created || !training_add_optimizer(yk, created, &created->tally)) {
        return FAIL_HOST_MEMORY(context_failure(yk));
    }
    created->context = yk;
    created->name =
        phrase_format("%s %d", optimizer_kind_name(chosen.kind), training_of(yk)->optimizers.count);
    created->options = chosen;
    created->options.parameters = created->filter;
    created->base = base;
    created->first_rate = base.values[SETTING_LEARNING_RATE];
    *optimizer = created;
    return YK_OK;
}

yk_status yk_optimizer_set_options(yk_optimizer *optimizer, const yk_optimizer_options *options) {
    if (!optimizer) {
        return YK_ERROR_ARGUMENT;
    }
    yk_failure *failure = context_failure(optimizer->context);
    yk_optimizer_options chosen;
    OPTIONS_READ(chosen, options);
    settings base;
    TRY(resolve_options(__func__, &chosen, &base, failure));
    if (chosen.parameters || (chosen.kind == YK_SGD) != (optimizer->options.kind == YK_SGD)) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "%s: an optimizer cannot change its filter, or its kind to or from SGD",
                    __func__);
    }
    optimizer->options = chosen;
    optimizer->options.parameters = optimizer->filter;
    optimizer->base = base;
    optimizer->first_rate = base.values[SETTING_LEARNING_RATE];
    optimizer->rate_was_set = false;
    return YK_OK;
}

yk_status yk_optimizer_add_group(yk_optimizer *optimizer,
                                 const yk_optimizer_group_options *options) {
    if (!optimizer) {
        return YK_ERROR_ARGUMENT;
    }
    yk_context *yk = optimizer->context;
    yk_optimizer_group_options chosen;
    OPTIONS_READ(chosen, options);
    settings combined = overridden(optimizer->base, &SETTINGS_OF(chosen));
    TRY(check_settings(__func__, optimizer->options.kind, &combined, context_failure(yk)));
    TRY(filter_check(__func__, chosen.parameters, context_failure(yk)));
    group *added =
        allocate_with_filter(yk, sizeof *added, offsetof(group, filter), chosen.parameters);
    if (!added) {
        return FAIL_HOST_MEMORY(context_failure(yk));
    }
    added->given = SETTINGS_OF(chosen);
    group **end = &optimizer->groups;
    while (*end) {
        end = &(*end)->next;
    }
    *end = added;
    optimizer->filters_checked = false;
    return YK_OK;
}

yk_status yk_optimizer_set_learning_rate(yk_optimizer *optimizer, double learning_rate) {
    if (!optimizer) {
        return YK_ERROR_ARGUMENT;
    }
    TRY(check_range(__func__, "learning rate", learning_rate, FLT_MAX,
                    context_failure(optimizer->context)));
    optimizer->base.values[SETTING_LEARNING_RATE] = learning_rate;
    optimizer->rate_was_set = true;
    return YK_OK;
}

double optimizer_scheduled_rate(const yk_optimizer *optimizer, const settings *s, int64_t updates) {
    return s->values[SETTING_LEARNING_RATE] * schedule_factor(&optimizer->options, updates);
}

double optimizer_last_rate(const yk_optimizer *optimizer) {
    return optimizer_scheduled_rate(optimizer, &optimizer->base, optimizer->tally.earlier_count);
}

double yk_optimizer_learning_rate(const yk_optimizer *optimizer) {
    return optimizer ? optimizer_scheduled_rate(optimizer, &optimizer->base,
                                                yk_optimizer_update_count(optimizer))
                     : 0;
}

int64_t yk_optimizer_update_count(const yk_optimizer *optimizer) {
    if (!optimizer) {
        return 0;
    }
    const update_tally *tally = &optimizer->tally;
    bool skipped = tally->unconfirmed &&
                   pending_peek(optimizer->context, VERDICT_REFUSED | tally->verdict_bit);
    return tally->count - skipped;
}

bool optimizer_covers(const yk_optimizer *optimizer, const parameter *p) {
    return !p->buffer && filter_matches(optimizer->filter, p->info.name) &&
           !parameter_is_frozen(optimizer->context, p);
}

bool optimizer_would_update(const yk_optimizer *optimizer, const parameter *p) {
    return optimizer->takes_offers ? p->step.offered != NO_NODE
                                   : parameter_has_gradient(p) && optimizer_covers(optimizer, p);
}

int optimizer_gradient(const yk_optimizer *optimizer, parameter *p) {
    return optimizer->takes_offers ? p->step.offered : parameter_gradient(optimizer->context, p);
}

settings optimizer_settings(const yk_optimizer *optimizer, const parameter *p,
                            const char **last_group) {
    settings s = optimizer->base;
    *last_group = NULL;
    for (const group *next = optimizer->groups; next; next = next->next) {
        if (filter_matches(next->filter, p->info.name)) {
            s = overridden(s, &next->given);
            *last_group = next->filter;
        }
    }
    return s;
}
