#include "runtime/placement/placement.h"

#include "base/shape.h"
#include "plan/axis_tracing.h"
#include "plan/place/micro_batches.h"
#include "plan/place/readers.h"
#include "plan/place/regions.h"
#include "plan/place/splitting.h"
#include "plan/place/stages.h"
#include "runtime/captions.h"
#include "runtime/context.h"

#include <stdlib.h>

static placement_rules rules_of(const yk_context *yk) {
    const placement_state *s = &yk->placement;
    arrangement chosen = s->fitting.chosen.arrangement;
    return (placement_rules){&yk->machine, &s->options,
                             chosen == ARRANGEMENT_PIPELINE ? STRATEGY_PIPELINE : s->strategy,
                             chosen == ARRANGEMENT_FROZEN_SPLIT};
}

int placement_guess(const yk_context *yk, const char *name, yk_shape shape, uint64_t bytes) {
    placement_rules rules = rules_of(yk);
    const parameter_table *table = &yk->parameters;
    bool full = splitting_needs_all_room(&yk->machine, table->total_bytes + bytes);
    return splitting_guess(&rules, name, shape, bytes,
                           full ? table->total_bytes : table->replica_bytes);
}

yk_status placement_make_room(yk_context *yk, uint64_t bytes, yk_failure *failure) {
    uint64_t total = yk->parameters.total_bytes;
    if (yk->graph.open || splitting_needs_all_room(&yk->machine, total) ||
        !splitting_needs_all_room(&yk->machine, total + bytes)) {
        return YK_OK;
    }
    bool moves = false;
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        if (p->place.decided == DECISION_GUESSED && p->place.where == PLACE_REPLICATED) {
            p->place.where = placement_guess(yk, p->info.name, p->info.shape, bytes);
            moves |= p->place.where != PLACE_REPLICATED;
        }
    }
    yk->placement.unmoved |= moves; /* in case this fails half way */
    return moves ? context_move_parameters(yk, failure) : YK_OK;
}

void placement_unsettle(yk_context *yk) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter_at(&yk->parameters, i)->place.decided = DECISION_GUESSED;
    }
}

void placement_abandon(yk_context *yk) {
    fitting_abandon(yk);
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter_placement *place = &parameter_at(&yk->parameters, i)->place;
        place->decided = place->step == yk->graph.step ? DECISION_GUESSED : place->decided;
    }
}

bool placement_is_training(const yk_context *yk) {
    const program *p = &yk->executor.program;
    for (int id = p->nodes.count - 1; p->mode != PROGRAM_READ && id >= 0; id--) {
        if (p->nodes.items[id].backward) {
            return true;
        }
    }
    return false;
}

static bool is_changed(const parameter *p) {
    return p->step.updater || gradients_are_new(p) || p->step.replaced ||
           p->step.current != p->value.node;
}

/* `others_train` says that the program trains some parameter, and so shows which it leaves out. */
static bool is_frozen(const yk_context *yk, const parameter *p, bool others_train) {
    return !is_changed(p) && (others_train || parameter_is_frozen(yk, p));
}

static bool is_open(const parameter *p, bool training) {
    if (p->place.decided == DECISION_FROZEN) {
        return training && is_changed(p);
    }
    return p->place.decided < (training ? DECISION_SETTLED : DECISION_PROVISIONAL);
}

bool placement_has_open_places(const yk_context *yk) {
    bool training = placement_is_training(yk);
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        if (is_open(p, training) && extract_find_stored(yk, &p->value) >= 0) {
            return true;
        }
    }
    return false;
}

uint64_t placement_count_bytes(const yk_context *yk, bool frozen) {
    bool others_train = placement_is_training(yk) && training_step_trains(yk);
    uint64_t total = 0;
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        if (extract_find_stored(yk, &p->value) >= 0 && is_frozen(yk, p, others_train) == frozen) {
            total += p->info.stored_bytes;
        }
    }
    return total;
}

/* A parameter, and its leaf in the executor's program. */
typedef struct used_parameter {
    parameter *parameter;
    int node;
} used_parameter;

static int compare_nodes(const void *first, const void *second) {
    return ((const used_parameter *)first)->node - ((const used_parameter *)second)->node;
}

/* Fills both lists in the order of the program's nodes. */
static parameter_leaves gather_leaves(const yk_context *yk, used_parameter *used,
                                      parameter_leaf *items) {
    int count = 0;
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        used[count] = (used_parameter){p, extract_find_stored(yk, &p->value)};
        count += used[count].node >= 0;
    }
    qsort(used, (size_t)count, sizeof *used, compare_nodes);
    bool training = placement_is_training(yk);
    bool others_train = training && training_step_trains(yk);
    for (int i = 0; i < count; i++) {
        const parameter *p = used[i].parameter;
        decision decided = p->place.decided;
        if (decided == DECISION_FROZEN) {
            decided = is_open(p, training) ? DECISION_GUESSED : DECISION_SETTLED;
        }
        items[i] = (parameter_leaf){p->info.name,
                                    used[i].node,
                                    p->value.node,
                                    p->place.where,
                                    decided,
                                    p->info.stored_bytes,
                                    is_frozen(yk, p, others_train)};
    }
    return (parameter_leaves){items, count};
}

static void tell_of_stages(yk_context *yk, const stage_remarks *remarks) {
    placement_state *s = &yk->placement;
    if (*remarks->shadowed && !s->trying && !s->told_of_stage) {
        s->told_of_stage = true;
        context_notice(yk,
                       "the stage \"%s\" is empty, since earlier ones take all that it picks; "
                       "leave that out of them with \"!\"",
                       remarks->shadowed);
    }
    if (remarks->layers < remarks->workers && !s->trying && !s->checked) {
        context_notice(yk, "the pipeline has %d layer%s for %d devices, so some are idle",
                       remarks->layers, remarks->layers == 1 ? "" : "s", remarks->workers);
    }
}

static bool decide(yk_context *yk, const parameter_leaves *leaves, int *places) {
    placement_rules rules = rules_of(yk);
    if (rules.strategy != STRATEGY_PIPELINE) {
        return splitting_choose(&rules, &yk->executor.program, leaves, yk->retained.count > 0,
                                places, &yk->placement.splits_for_memory);
    }
    stage_remarks remarks;
    bool done = stages_choose(&rules, &yk->graph, leaves, places, &remarks);
    tell_of_stages(yk, &remarks);
    return done;
}

static bool choose_places(yk_context *yk, bool training) {
    if (!placement_has_open_places(yk)) {
        return true;
    }
    size_t most = (size_t)yk->parameters.all.count + 1;
    used_parameter *used = calloc(most, sizeof *used);
    parameter_leaf *items = calloc(most, sizeof *items);
    int *places = calloc(most, sizeof *places);
    bool done = used && items && places;
    if (done) {
        parameter_leaves leaves = gather_leaves(yk, used, items);
        done = decide(yk, &leaves, places);
        for (int i = 0; done && i < leaves.count; i++) {
            parameter_placement *current = &used[i].parameter->place;
            if (is_open(used[i].parameter, training)) {
                decision reached = !training         ? DECISION_PROVISIONAL
                                   : items[i].frozen ? DECISION_FROZEN
                                                     : DECISION_SETTLED;
                yk->placement.unmoved |=
                    current->where != places[i] || device_set_count(&current->replicas) > 0;
                *current = (parameter_placement){places[i], reached, yk->graph.step};
            }
        }
    }
    free(used);
    free(items);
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

static yk_status count_micro_batches(yk_context *yk, bool training, yk_failure *failure) {
    placement_state *s = &yk->placement;
    program *p = &yk->executor.program;
    placement_rules rules = rules_of(yk);
    rules.least_micro_batches = s->fitting.chosen.micro_batches[training];
    int norm = yk->graph.whole_batch_norm;
    micro_batch_choice choice = micro_batches_choose(&rules, p->mode, norm != NO_NODE);
    p->micro_batches = choice.count;
    const char *remedy = "give it a group size (--norm-group)";
    if (choice.verdict == MICRO_BATCHES_REFUSED) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "the batch norm \"%s\" takes its statistics over the whole batch, which %d "
                    "micro-batches would change; %s, or use one",
                    graph_scope(&yk->graph, norm), choice.count, remedy);
    }
    if (choice.verdict == MICRO_BATCHES_GIVEN_UP && !s->told_of_turns && !s->trying) {
        s->told_of_turns = true;
        context_notice(yk,
                       "the batch norm \"%s\" takes its statistics over the whole batch, so the "
                       "pipeline has no micro-batches, and its devices take turns; %s",
                       graph_scope(&yk->graph, norm), remedy);
    }
    return YK_OK;
}

/* Marks the program's products that earlier reads of the step have found to give logits. */
static void recall_classifiers(yk_context *yk) {
    placement_state *s = &yk->placement;
    executor *e = &yk->executor;
    if (s->classifiers_step != yk->graph.step) {
        s->classifiers_step = yk->graph.step;
        s->classifiers.count = 0;
    }
    for (int id = 0; id < e->program.nodes.count; id++) {
        node *n = &e->program.nodes.items[id];
        int recorded = e->ids.items[id];
        n->classifies = n->op->kind == OP_KERNEL && recorded < s->classifiers.count &&
                        s->classifiers.items[recorded];
    }
}

/* Later programs find the read's log-sum-exp as a leaf, and could not tell logits by it. */
static bool remember_classifiers(yk_context *yk) {
    placement_state *s = &yk->placement;
    const executor *e = &yk->executor;
    int *marks = malloc((size_t)e->program.nodes.count * sizeof *marks);
    bool done = marks != NULL;
    while (done && s->classifiers.count < yk->graph.count) {
        done = LIST_TRY_ADD(s->classifiers, false);
    }
    if (done) {
        trace_find_classifiers(&e->program, marks);
        for (int id = 0; id < e->program.nodes.count; id++) {
            s->classifiers.items[e->ids.items[id]] |= marks[id] >= 0;
        }
    }
    free(marks);
    return done;
}

static bool mark_stages(yk_context *yk) {
    const graph *g = &yk->graph;
    int16_t *stages = calloc((size_t)g->count, sizeof *stages);
    if (!stages) {
        return false;
    }
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        if (p->value.step == g->step && p->place.where >= PLACE_HOME) {
            stages[p->value.node] = (int16_t)(STAGE_FIRST + p->place.where - PLACE_HOME);
        }
    }
    stages_spread(g, stages);
    executor *e = &yk->executor;
    for (int id = 0; id < e->program.nodes.count; id++) {
        e->program.nodes.items[id].stage = stages[e->ids.items[id]];
    }
    free(stages);
    return true;
}

/* The number among the program's stored leaves of a frozen parameter that has a home; else -1. */
static int find_frozen_leaf(const yk_context *yk, const parameter *p, bool others_train) {
    int id = extract_find_stored(yk, &p->value);
    bool frozen = id >= 0 && p->place.where >= PLACE_HOME &&
                  is_frozen(yk, p, others_train || p->place.decided == DECISION_FROZEN);
    return frozen ? program_node(&yk->executor.program, id)->attributes.leaf.index : -1;
}

/* A replica stays until the parameter's place is chosen again, so that steps of several kinds do
 * not move it in turn. */
static bool replicate_for_readers(yk_context *yk) {
    program *staged = &yk->executor.program;
    bool *frozen = calloc((size_t)staged->layouts.count + 1, sizeof *frozen);
    device_set *readers = calloc((size_t)staged->layouts.count + 1, sizeof *readers);
    bool done = frozen && readers;
    bool others_train = placement_is_training(yk) && training_step_trains(yk);
    bool any = false;
    for (int i = 0; done && i < yk->parameters.all.count; i++) {
        int leaf = find_frozen_leaf(yk, parameter_at(&yk->parameters, i), others_train);
        if (leaf >= 0) {
            any = frozen[leaf] = true;
        }
    }
    done = done && (!any || readers_find(staged, frozen, readers));
    for (int i = 0; done && any && i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        int leaf = find_frozen_leaf(yk, p, others_train);
        if (leaf >= 0) {
            device_set_remove(&readers[leaf], p->place.where - PLACE_HOME);
            yk->placement.unmoved |= device_set_join(&p->place.replicas, &readers[leaf]);
        }
    }
    free(frozen);
    free(readers);
    return done;
}

/* While one device does all the work, as when shares are timed, the stages read nothing. */
static bool place_work(yk_context *yk) {
    return rules_of(yk).strategy != STRATEGY_PIPELINE ||
           (mark_stages(yk) &&
            (machine_only_worker(&yk->machine) >= 0 || replicate_for_readers(yk)));
}

/* For a step that trains. A read that ran no layer, such as one of indices, costs little. */
static void tell_of_read(yk_context *yk) {
    placement_state *s = &yk->placement;
    const executor *e = &yk->executor;
    bool saves =
        e->program.micro_batches > 1 || s->options.recompute || *s->fitting.chosen.recompute;
    for (int i = 0; saves && !s->told_of_read && !s->trying && i < e->ids.count; i++) {
        const record *r = graph_record(&yk->graph, e->ids.items[i]);
        if (r->retained && r->needs_gradient && r->node.batch_axis >= 0) {
            s->told_of_read = true;
            context_notice(yk, "a read in mid-step runs the whole batch at once and keeps all that "
                               "it computes, without micro-batches or recomputing; yk_fetch does "
                               "not. Labels and indices that the devices compute are read too");
        }
    }
}

static void mark_regions(yk_context *yk) {
    const placement_state *s = &yk->placement;
    const char *recompute =
        s->options.recompute ? s->options.recompute : s->fitting.chosen.recompute;
    if (*recompute) {
        regions_mark(recompute, &yk->graph, yk->executor.ids.items, &yk->executor.program);
    }
}

yk_status placement_decide(yk_context *yk, yk_failure *failure) {
    bool training = placement_is_training(yk);
    TRY(training && !yk->placement.checked ? placement_check_filters(yk, failure) : YK_OK);
    TRY(count_micro_batches(yk, training, failure));
    recall_classifiers(yk);
    if (training) {
        mark_regions(yk);
    }
    return choose_places(yk, training) && place_work(yk) ? YK_OK : FAIL_HOST_MEMORY(failure);
}

yk_status placement_apply(yk_context *yk, yk_failure *failure) {
    TRY(placement_decide(yk, failure));
    if (yk->executor.program.mode == PROGRAM_READ && !remember_classifiers(yk)) {
        return FAIL_HOST_MEMORY(failure);
    }
    TRY(yk->placement.unmoved ? move_parameters(yk, failure) : YK_OK);
    if (placement_is_training(yk)) {
        tell_of_read(yk);
    }
    return YK_OK;
}

void placement_note_plan(yk_context *yk, const plan *p) {
    placement_state *s = &yk->placement;
    int id = p->whole_batch_node;
    if (id >= 0 && !s->told_of_waiting && !s->trying) {
        s->told_of_waiting = true;
        const char *scope = caption_scope(yk, id, -1);
        context_notice(yk,
                       "work across the batch needs all of %s %s%s%s%s, so every micro-batch waits "
                       "there for the others; the result is the same, but less memory is saved",
                       caption_op(yk, id, -1).text,
                       shape_phrase(node_shape(&yk->executor.program.nodes.items[id])).text,
                       *scope ? " in \"" : "", scope, *scope ? "\"" : "");
    }
}
