#include "base/numbers.h"
#include "runtime/context.h"
#include "runtime/placement/footprints.h"
#include "runtime/precision/copies.h"

#include <stdlib.h>
#include <xxhash.h>

static XXH128_hash_t program_key(const executor *e) {
    const program *p = &e->program;
    uint64_t seed = p->mode | (uint64_t)p->micro_batches << 8;
    for (int i = 0; i < e->stored.count; i++) {
        seed =
            XXH3_64bits_withSeed(&e->stored.items[i].stored->layout_hash, sizeof(uint64_t), seed);
    }
    seed = XXH3_64bits_withSeed(p->fetches.items, (size_t)p->fetches.count * sizeof(int), seed);
    seed = XXH3_64bits_withSeed(p->wanted.items, (size_t)p->wanted.count * sizeof(int), seed);
    return XXH3_128bits_withSeed(p->nodes.items, (size_t)p->nodes.count * sizeof(node), seed);
}

static void evict(yk_context *yk, cached_plan *entry) {
    if (entry->replay) {
        replay_destroy(yk->manager, entry->replay);
    }
    *entry = (cached_plan){0};
}

void execute_forget_plans(yk_context *yk) {
    for (int i = 0; i < CACHED_PLANS; i++) {
        evict(yk, &yk->executor.cache[i]);
    }
}

static yk_status find_plan(yk_context *yk, cached_plan **found, yk_failure *failure) {
    executor *e = &yk->executor;
    XXH128_hash_t key = program_key(e);
    cached_plan *oldest = e->cache;
    for (cached_plan *entry = e->cache; entry < e->cache + CACHED_PLANS; entry++) {
        if (entry->replay && entry->key[0] == key.low64 && entry->key[1] == key.high64) {
            entry->last_use = ++e->uses;
            *found = entry;
            warnings_note_look_up(yk, false);
            return YK_OK;
        }
        oldest = entry->last_use < oldest->last_use ? entry : oldest;
    }
    plan *built;
    replay *r;
    TRY(plan_build(&yk->machine, &e->program, &built, failure));
    TRY(replay_create(yk->manager, built, e->program.mode == PROGRAM_STEP, &r, failure));
    warnings_note_plan(yk, built);
    placement_note_plan(yk, built);
    warnings_note_look_up(yk, oldest->replay != NULL);
    evict(yk, oldest);
    *oldest = (cached_plan){{key.low64, key.high64}, r, ++e->uses};
    *found = oldest;
    for (int i = 0; i < CACHED_PLANS; i++) {
        e->cache[i].fits = false;
    }
    return YK_OK;
}

static yk_status check_room(yk_context *yk, const plan *p, yk_failure *failure) {
    const executor *e = &yk->executor;
    uint64_t lasting[YK_MAX_DEVICES] = {0};
    for (int i = 0; i < e->stored.count; i++) {
        const stored *s = e->stored.items[i].stored;
        for (int b = 0; !s->ranges && b < s->layout.blocks.count; b++) {
            lasting[s->layout.blocks.items[b].device] += stored_block_bytes(s, b);
        }
    }
    yk_status status = manager_check_room(yk->manager, p, lasting, failure);
    if (status == YK_ERROR_MEMORY) {
        memory_report_explain(yk, p, failure);
    }
    return status;
}

static yk_status add_slots(executor *e, const stored *s, yk_failure *failure) {
    for (int b = 0; b < s->layout.blocks.count; b++) {
        if (!LIST_TRY_ADD(e->slots, s->ranges[b])) {
            return FAIL_HOST_MEMORY(failure);
        }
    }
    return YK_OK;
}

/* If the run then fails, so does the step, so the node can count as kept already. */
static bool retain(yk_context *yk, const retained_value *value) {
    stored *s = calloc(1, sizeof *s);
    if (!s || !LIST_TRY_ADD(yk->retained, (stored_link){s})) {
        free(s);
        return false;
    }
    const node *n = &yk->executor.program.nodes.items[value->node];
    record *r = graph_record(&yk->graph, yk->executor.ids.items[value->node]);
    /* A cast for a product, or a product's sums before their rounding, is not the node's value. */
    if (r->renumbered == value->node) {
        r->retained = yk->retained.count;
    }
    *s = (stored){node_shape(n),
                  n->type,
                  {.merging = value->layout.merging,
                   .divided = value->layout.divided,
                   .order = value->layout.order}};
    for (int b = 0; b < value->layout.blocks.count; b++) {
        if (!LIST_TRY_ADD(s->layout.blocks, value->layout.blocks.items[b])) {
            return false;
        }
    }
    stored_hash_layout(s);
    return true;
}

bool execute_note_retained(yk_context *yk, const plan *p) {
    bool done = true;
    for (int i = 0; done && i < p->retained.count; i++) {
        done = retain(yk, &p->retained.items[i]);
    }
    return done;
}

static yk_status fill_slots(yk_context *yk, const plan *p, yk_failure *failure) {
    executor *e = &yk->executor;
    e->slots.count = 0;
    for (int i = 0; i < e->stored.count; i++) {
        stored *s = e->stored.items[i].stored;
        TRY(stored_prepare(yk->manager, s, failure));
        /* A copy is the next leaf, and takes its content from a run. */
        if (s->copy && !s->copy->ranges) {
            TRY(stored_allocate(yk->manager, s->copy, LIFETIME_COPY, failure));
        }
        TRY(add_slots(e, s, failure));
    }
    int earlier = yk->retained.count;
    if (!execute_note_retained(yk, p)) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (int i = earlier; i < yk->retained.count; i++) {
        TRY(stored_allocate(yk->manager, yk->retained.items[i].stored, LIFETIME_STEP, failure));
        TRY(add_slots(e, yk->retained.items[i].stored, failure));
    }
    return YK_OK;
}

yk_status execute_prepare(yk_context *yk, const demand *d, yk_failure *failure) {
    TRY(extract_program(yk, d) ? YK_OK : FAIL_HOST_MEMORY(failure));
    TRY(d->mode == PROGRAM_DRY_RUN ? YK_OK : fitting_anticipate(yk, d, failure));
    TRY(placement_apply(yk, failure));
    return copies_apply(yk, failure);
}

/* What the program's updates replace may have changed, even if its run has failed. If the run is
 * `done`, the copies among those values are current; each comes after its weight. */
static void note_updates(const executor *e, bool done) {
    const program *p = &e->program;
    if (done) {
        copies_note_gathered(e);
    }
    for (const node *n = p->nodes.items; n < p->nodes.items + p->nodes.count; n++) {
        bool replaces = n->op->kind == OP_UPDATE && p->mode != PROGRAM_DRY_RUN;
        for (int i = 0; replaces && i < n->input_count; i += 2) {
            stored *target =
                e->stored.items[p->nodes.items[n->inputs[i]].attributes.leaf.index].stored;
            stored_note_change(target);
            target->current = done;
        }
    }
}

static yk_status start_replay(yk_context *yk, replay *r, const demand *d, yk_failure *failure) {
    const executor *e = &yk->executor;
    const plan *p = replay_plan(r);
    TRY(check_room(yk, p, failure));
    TRY(fill_slots(yk, p, failure));
    run_data data = {
        e->slots.items,           e->inputs.items,    e->scalars.items, e->destinations.items,
        e->program.fetches.count, d->leading_fetches, d->refused};
    ranks_fingerprint(yk, &data);
    yk_status status = manager_start(yk->manager, r, &data, failure);
    note_updates(e, status == YK_OK);
    return status;
}

/* The other ranks are waiting to run, or have failed too. */
static yk_status share_failure(yk_context *yk, yk_status status, yk_failure *failure) {
    return status == YK_OK
               ? YK_OK
               : group_exchange_status(
                     yk->group, &(status_exchange){"preparing a step", status, true}, failure);
}

yk_status execute_replay(yk_context *yk, replay *r, yk_failure *failure) {
    TRY(share_failure(yk, start_replay(yk, r, &(demand){0}, failure), failure));
    return manager_collect(yk->manager, failure);
}

/* A plan in the cache, or else one that stays outside it. */
typedef struct planned {
    bool uses_cache;
    cached_plan *entry;
    plan *own;
} planned;

static const plan *plan_of(const planned *p) {
    return p->uses_cache ? replay_plan(p->entry->replay) : p->own;
}

static yk_status plan_once(yk_context *yk, const demand *d, planned *result, yk_failure *failure) {
    if (result->own) {
        plan_destroy(result->own);
        result->own = NULL;
    }
    TRY(execute_prepare(yk, d, failure));
    return result->uses_cache
               ? find_plan(yk, &result->entry, failure)
               : plan_build(&yk->machine, &yk->executor.program, &result->own, failure);
}

/* Gives up the weights' copies if they crowd a device. */
static yk_status plan_as_placed(yk_context *yk, const demand *d, planned *result,
                                yk_failure *failure) {
    TRY(plan_once(yk, d, result, failure));
    if (!copies_crowd(yk, plan_of(result))) {
        return YK_OK;
    }
    if (result->uses_cache) {
        copies_drop(yk);
    }
    yk->executor.without_copies = true;
    yk_status status = plan_once(yk, d, result, failure);
    yk->executor.without_copies = result->uses_cache;
    return status;
}

static bool is_too_large(const yk_context *yk, const planned *p) {
    if (p->uses_cache && p->entry->fits) {
        return false;
    }
    double load;
    bool too_large = !footprint_weigh(yk, plan_of(p), &load) || load > 1;
    if (p->uses_cache) {
        p->entry->fits = !too_large;
    }
    return too_large;
}

/* A dry run times the placement that it is given. */
static yk_status plan_demand(yk_context *yk, const demand *d, planned *result,
                             yk_failure *failure) {
    yk_status status = plan_as_placed(yk, d, result, failure);
    bool lacks_memory = status == YK_OK ? is_too_large(yk, result) : status == YK_ERROR_MEMORY;
    if (!lacks_memory || d->mode == PROGRAM_DRY_RUN) {
        return status;
    }
    bool changed;
    TRY(fitting_choose(yk, d, &changed, failure));
    return changed || status == YK_OK ? plan_as_placed(yk, d, result, failure) : status;
}

yk_status execute_plan_only(yk_context *yk, const demand *d, plan **built, yk_failure *failure) {
    planned result = {0};
    yk_status status = plan_demand(yk, d, &result, failure);
    if (status != YK_OK && result.own) {
        plan_destroy(result.own);
    }
    *built = status == YK_OK ? result.own : NULL;
    return status;
}

static void swap_programs(executor *e, side_program *other) {
    side_program own = {e->program, e->ids, e->stored};
    e->program = other->program;
    e->ids = other->ids;
    e->stored = other->stored;
    *other = own;
}

/* Stale copies are filled in a run of their own, so that a step has one plan whatever came before
 * it. That plan is the latest in the cache, so this one cannot evict it. */
static yk_status refresh_copies(yk_context *yk, yk_failure *failure) {
    side_program refresh = {0};
    yk_status status = copies_find_stale(yk, &refresh) ? YK_OK : FAIL_HOST_MEMORY(failure);
    if (status == YK_OK && refresh.program.nodes.count > 0) {
        cached_plan *entry;
        swap_programs(&yk->executor, &refresh);
        status = find_plan(yk, &entry, failure);
        status = status == YK_OK ? start_replay(yk, entry->replay, &(demand){0}, failure) : status;
        swap_programs(&yk->executor, &refresh);
    }
    free(refresh.program.nodes.items);
    free(refresh.program.layouts.items);
    free(refresh.ids.items);
    free(refresh.stored.items);
    return status;
}

static yk_status plan_and_start(yk_context *yk, const demand *d, replay **r, yk_failure *failure) {
    planned result = {.uses_cache = true};
    TRY(plan_demand(yk, d, &result, failure));
    *r = result.entry->replay;
    TRY(refresh_copies(yk, failure));
    TRY(start_replay(yk, *r, d, failure));
    result.entry->fits = true; /* even if the estimate denied it, and nothing smaller was found */
    return YK_OK;
}

yk_status execute_start(yk_context *yk, const demand *d, yk_failure *failure) {
    replay *r = NULL;
    group_begin_work(yk->group);
    yk_status status = plan_and_start(yk, d, &r, failure);
    if (status != YK_OK) {
        copies_drop(yk); /* ranks may have come unequally far with them */
        return share_failure(yk, status, failure);
    }
    const plan *p = replay_plan(r);
    for (int i = 0; d->mode != PROGRAM_DRY_RUN && i < p->device_count; i++) {
        yk->samples[i] = MAX(yk->samples[i], p->devices[i].samples);
    }
    return YK_OK;
}

yk_status execute(yk_context *yk, const demand *d, yk_failure *failure) {
    TRY(execute_start(yk, d, failure));
    return manager_collect(yk->manager, failure);
}

void executor_free(executor *e) {
    free(e->program.nodes.items);
    free(e->program.layouts.items);
    free(e->program.fetches.items);
    free(e->program.wanted.items);
    free(e->ids.items);
    free(e->stored.items);
    free(e->inputs.items);
    free(e->scalars.items);
    free(e->destinations.items);
    free(e->slots.items);
    free(e->step_choices.items);
    free(e->choices.items);
    rounded_program_free(&e->rounded);
    copied_program_free(&e->copied);
}
