#include "runtime/placement/placement.h"

#include "base/filter.h"
#include "base/numbers.h"
#include "base/options.h"
#include "base/shape.h"
#include "plan/axis_tracing.h"
#include "runtime/context.h"
#include "runtime/labels.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define MICRO_BATCHES_PER_STAGE 4

void placement_free(placement_state *s) {
    free((char *)s->options.stages);
    free((char *)s->options.split);
    free((char *)s->options.replicate);
    free((char *)s->options.recompute);
}

void placement_unsettle(yk_context *yk) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter_at(&yk->parameters, i)->place.decided = DECISION_GUESSED;
    }
}

void placement_abandon(yk_context *yk) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter_placement *place = &parameter_at(&yk->parameters, i)->place;
        place->decided = place->step == yk->graph.step ? DECISION_GUESSED : place->decided;
    }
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
    if (o->stages && o->kind == YK_PLACE_DATA) {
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
    } else if (o->kind < YK_PLACE_DATA || o->kind > YK_PLACE_AUTO) {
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

static bool trains(const program *p) {
    for (int id = p->nodes.count - 1; p->mode != PROGRAM_READ && id >= 0; id--) {
        if (p->nodes.items[id].backward) {
            return true;
        }
    }
    return false;
}

static int compare_leaves(const void *first, const void *second) {
    return ((const placed_leaf *)first)->node - ((const placed_leaf *)second)->node;
}

static bool has_open_places(const yk_context *yk, decision reachable) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        if (p->place.decided < reachable && extract_find_stored(yk, &p->value) >= 0) {
            return true;
        }
    }
    return false;
}

static void find_leaves(const yk_context *yk, placed_leaves *leaves) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        placed_leaf leaf = {parameter_at(&yk->parameters, i),
                            extract_find_stored(yk, &parameter_at(&yk->parameters, i)->value)};
        if (leaf.node >= 0) {
            leaves->items[leaves->count++] = leaf;
        }
    }
    qsort(leaves->items, (size_t)leaves->count, sizeof(placed_leaf), compare_leaves);
}

static bool choose_places(yk_context *yk, decision reachable) {
    if (!has_open_places(yk, reachable)) {
        return true;
    }
    size_t most = (size_t)yk->parameters.all.count + 1;
    placed_leaves leaves = {calloc(most, sizeof(placed_leaf))};
    int *places = calloc(most, sizeof *places);
    bool done = leaves.items && places;
    if (done) {
        find_leaves(yk, &leaves);
        done = yk->placement.strategy == STRATEGY_PIPELINE ? stages_choose(yk, &leaves, places)
                                                           : splitting_choose(yk, &leaves, places);
        for (int i = 0; done && i < leaves.count; i++) {
            parameter_placement *current = &leaves.items[i].parameter->place;
            if (current->decided < reachable) {
                yk->placement.unmoved |= current->where != places[i];
                *current = (parameter_placement){places[i], reachable, yk->graph.step};
            }
        }
    }
    free(leaves.items);
    free(places);
    return done;
}

/* If this fails half way, it is tried again before anything runs. */
static yk_status move_parameters(yk_context *yk, yk_failure *failure) {
    executor *e = &yk->executor;
    TRY(context_move_parameters(yk, failure));
    for (int i = 0; i < e->stored.count; i++) {
        e->program.layouts.items[i] = e->stored.items[i].stored->layout;
    }
    yk->placement.unmoved = false;
    return YK_OK;
}

/* Names the outermost scope of `scope` that the filter picks; 0 if there is none. */
static int32_t region_of(const char *filter, const char *scope) {
    char outer[GRAPH_MAX_NAME];
    for (size_t length = 1; *scope && filter_matches(filter, scope); length++) {
        if (scope[length] == '.' || !scope[length]) {
            memcpy(outer, scope, length);
            outer[length] = '\0';
            if (filter_matches(filter, outer)) {
                return (int32_t)(XXH32(outer, length, 0) >> 1 | 1);
            }
        }
    }
    return 0;
}

static void mark_regions(yk_context *yk) {
    executor *e = &yk->executor;
    const char *scope = NULL;
    int32_t region = 0;
    for (int id = 0; id < e->program.nodes.count; id++) {
        const char *own = graph_scope(&yk->graph, e->ids.items[id]);
        region = own == scope ? region : region_of(yk->placement.options.recompute, own);
        scope = own;
        e->program.nodes.items[id].region = region;
    }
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

static yk_status check_filters(yk_context *yk, yk_failure *failure) {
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

static yk_status count_micro_batches(yk_context *yk, yk_failure *failure) {
    placement_state *s = &yk->placement;
    program *p = &yk->executor.program;
    bool flows = s->strategy == STRATEGY_PIPELINE && machine_only_worker(&yk->machine) < 0;
    int fallback = flows ? MICRO_BATCHES_PER_STAGE * yk->machine.device_count : 1;
    p->micro_batches = s->options.micro_batches ? s->options.micro_batches : fallback;
    int norm = yk->graph.whole_batch_norm;
    if (p->micro_batches == 1 || p->mode == PROGRAM_READ || norm == NO_NODE) {
        return YK_OK;
    }
    const char *scope = graph_scope(&yk->graph, norm);
    const char *remedy = "give it a group size (--norm-group)";
    if (s->options.micro_batches) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "the batch norm \"%s\" takes its statistics over the whole batch, which %d "
                    "micro-batches would change; %s, or use one",
                    scope, p->micro_batches, remedy);
    }
    p->micro_batches = 1;
    if (!s->told_of_turns && !s->trying) {
        s->told_of_turns = true;
        context_notice(yk,
                       "the batch norm \"%s\" takes its statistics over the whole batch, so the "
                       "pipeline has no micro-batches, and its devices take turns; %s",
                       scope, remedy);
    }
    return YK_OK;
}

/* Later programs find the read's log-sum-exp as a leaf, and could not tell logits by it. */
static bool remember_classifiers(yk_context *yk) {
    const executor *e = &yk->executor;
    int *marks = malloc((size_t)e->program.nodes.count * sizeof *marks);
    if (!marks) {
        return false;
    }
    trace_find_classifiers(&e->program, marks);
    for (int id = 0; id < e->program.nodes.count; id++) {
        graph_record(&yk->graph, e->ids.items[id])->node.classifies |= marks[id] >= 0;
    }
    free(marks);
    return true;
}

/* For a step that trains. A read that ran no layer, such as one of indices, costs little. */
static void tell_of_read(yk_context *yk) {
    placement_state *s = &yk->placement;
    const executor *e = &yk->executor;
    bool saves = e->program.micro_batches > 1 || s->options.recompute;
    for (int i = 0; saves && !s->told_of_read && !s->trying && i < e->ids.count; i++) {
        const record *r = graph_record(&yk->graph, e->ids.items[i]);
        if (r->kept && r->needs_gradient && r->node.batch_axis >= 0) {
            s->told_of_read = true;
            context_notice(yk, "a read in mid-step runs the whole batch at once and keeps all that "
                               "it computes, without micro-batches or recomputing; yk_fetch does "
                               "not. Labels and indices that the devices compute are read too");
        }
    }
}

yk_status placement_apply(yk_context *yk, yk_failure *failure) {
    placement_state *s = &yk->placement;
    bool training = trains(&yk->executor.program);
    TRY(training && !s->checked ? check_filters(yk, failure) : YK_OK);
    TRY(count_micro_batches(yk, failure));
    if (!choose_places(yk, training ? DECISION_SETTLED : DECISION_PROVISIONAL) ||
        (yk->executor.program.mode == PROGRAM_READ && !remember_classifiers(yk))) {
        return FAIL_HOST_MEMORY(failure);
    }
    TRY(s->unmoved ? move_parameters(yk, failure) : YK_OK);
    if (training) {
        tell_of_read(yk);
    }
    if (training && s->options.recompute) {
        mark_regions(yk);
    }
    return s->strategy != STRATEGY_PIPELINE || stages_mark(yk) ? YK_OK : FAIL_HOST_MEMORY(failure);
}

void placement_note_plan(yk_context *yk, const plan *p) {
    placement_state *s = &yk->placement;
    int id = p->whole_batch_node;
    if (id >= 0 && !s->told_of_waiting && !s->trying) {
        s->told_of_waiting = true;
        const char *scope = label_scope(yk, id, -1);
        context_notice(yk,
                       "work across the batch needs all of %s %s%s%s%s, so every micro-batch waits "
                       "there for the others; the result is the same, but less memory is saved",
                       label_op(yk, id, -1).text,
                       shape_phrase(node_shape(&yk->executor.program.nodes.items[id])).text,
                       *scope ? " in \"" : "", scope, *scope ? "\"" : "");
    }
}
