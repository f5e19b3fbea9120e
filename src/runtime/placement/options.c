/* Taking the options of yk_set_placement, and checking them. */
#include "base/options.h"
#include "base/filter.h"
#include "base/numbers.h"
#include "plan/place/stages.h"
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

void placement_free(placement_state *s) {
    free((char *)s->options.stages);
    free((char *)s->options.split);
    free((char *)s->options.replicate);
    free((char *)s->options.recompute);
    free(s->classifiers.items);
}

static yk_status check_stages(yk_context *yk, const yk_placement_options *o) {
    int count = 0;
    for (const char *rest = o->stages; rest; count++) {
        text filter = {0};
        rest = stages_next(rest, &filter);
        yk_status status = filter.length ? filter_check("yk_set_placement", filter.data, &yk->error)
                                         : FAIL(&yk->error, YK_ERROR_ARGUMENT,
                                                "yk_set_placement: stage %d of \"%.200s\" is empty",
                                                count + 1, o->stages);
        text_free(&filter);
        TRY(status);
    }
    if (o->stages && (o->kind == YK_PLACE_DATA || o->kind == YK_PLACE_DATA_ONLY)) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT,
                    "yk_set_placement: stages need the placement \"pipeline\" or \"auto\"");
    }
    if (o->stages && count < yk->machine.device_count) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT,
                    "yk_set_placement: \"%.200s\" has %d stage%s, which would leave some of the %d "
                    "devices idle; name one for each, with | between",
                    o->stages, count, count == 1 ? "" : "s", yk->machine.device_count);
    }
    return YK_OK;
}

static yk_status check_options(yk_context *yk, const yk_placement_options *o) {
    const char *fault = NULL;
    if (yk->graph.open) {
        fault = "it is for use between steps, and one is open";
    } else if (o->kind < YK_PLACE_DATA || o->kind > YK_PLACE_DATA_ONLY) {
        fault = "the kind is not a placement";
    } else if (o->micro_batches < 0 || o->micro_batches > YK_MAX_MICRO_BATCHES) {
        fault = "the number of micro-batches must be from 1 to 1024";
    } else if (o->kind == YK_PLACE_PIPELINE && (o->split || o->replicate)) {
        fault = "a pipeline keeps each parameter on one device, and neither splits nor replicates";
    }
    if (fault) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT, "yk_set_placement: %s", fault);
    }
    TRY(filter_check("yk_set_placement", o->split, &yk->error));
    TRY(filter_check("yk_set_placement", o->replicate, &yk->error));
    TRY(filter_check("yk_set_placement", o->recompute, &yk->error));
    return check_stages(yk, o);
}

yk_status yk_set_placement(yk_context *yk, const yk_placement_options *options) {
    if (!yk) {
        return YK_ERROR_ARGUMENT;
    }
    placement_state next = {.unmoved = yk->placement.unmoved};
    yk_placement_options *o = &next.options;
    OPTIONS_READ(*o, options);
    const char **strings[] = {&o->stages, &o->split, &o->replicate, &o->recompute};
    bool copied = true;
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        bool given = *strings[i] && **strings[i];
        *strings[i] = given ? strdup(*strings[i]) : NULL;
        copied &= !given || *strings[i];
    }
    yk_status status = copied ? check_options(yk, o) : FAIL_HOST_MEMORY(&yk->error);
    placement_free(status == YK_OK ? &yk->placement : &next);
    if (status == YK_OK) {
        next.strategy = o->kind == YK_PLACE_PIPELINE ? STRATEGY_PIPELINE : STRATEGY_DATA;
        yk->placement = next;
        placement_unsettle(yk);
    }
    return status;
}

static bool term_is_used(const yk_context *yk, const filter_term *wanted, bool of_scopes) {
    int count = of_scopes ? yk->graph.count : yk->parameters.all.count;
    for (int i = 0; i < count; i++) {
        const char *name =
            of_scopes ? graph_scope(&yk->graph, i) : parameter_at(&yk->parameters, i)->info.name;
        if (*name && filter_term_matches(wanted, name)) {
            return true;
        }
    }
    return false;
}

static yk_status check_terms(const yk_context *yk, const char *option, const char *filter,
                             bool of_scopes, yk_failure *failure) {
    for (filter_term next; filter_next_term(&filter, &next);) {
        if (!term_is_used(yk, &next, of_scopes)) {
            return FAIL(failure, YK_ERROR_ARGUMENT,
                        "the placement's %s names \"%.*s\", which is no %s of this step; filters "
                        "take full names, with their scopes. Set the placement again without it",
                        option, next.length, next.pattern, of_scopes ? "scope" : "parameter");
        }
    }
    return YK_OK;
}

yk_status placement_check_filters(yk_context *yk, yk_failure *failure) {
    const yk_placement_options *o = &yk->placement.options;
    TRY(check_terms(yk, "`split`", o->split, false, failure));
    TRY(check_terms(yk, "`replicate`", o->replicate, false, failure));
    TRY(check_terms(yk, "`recompute`", o->recompute, true, failure));
    for (const char *rest = o->stages; rest;) {
        text filter = {0};
        rest = stages_next(rest, &filter);
        yk_status status = check_terms(yk, "`stages`", text_string(&filter), false, failure);
        text_free(&filter);
        TRY(status);
    }
    yk->placement.checked = true;
    return YK_OK;
}
