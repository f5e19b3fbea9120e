#include "runtime/precision/copies.h"

#include "base/numbers.h"
#include "kernels/wide.h"
#include "plan/rewrite/axis_orders.h"
#include "runtime/context.h"
#include "runtime/precision/masters.h"

#include <stdlib.h>

/* The pools that hold stored values lose some of their memory to gaps, and to their last chunks. */
#define GAP_PART 4
#define LAST_CHUNK_PART 32
#define MIN_LAST_CHUNK_BYTES (512 * KIB)

/* The orders in which a step would store the program's values. A read's own would lack padding. */
static const axis_order *orders_in_step(const yk_context *yk, arena *memory) {
    program step = yk->executor.program;
    step.mode = PROGRAM_STEP;
    for (int d = 0; d < yk->machine.device_count; d++) {
        if (axis_orders_suit(&yk->machine.devices[d].target)) {
            return choose_axis_orders(&step, &yk->machine.devices[d].target, memory);
        }
    }
    return ARENA_NEW(memory, axis_order, step.nodes.count);
}

/* A copy that has memory keeps its order, so that programs which differ do not refill it in turn.
 * One without memory is only what some earlier program asked for, such as one that was explained.
 */
static bool provide_copies(yk_context *yk, arena *memory) {
    const program *source = &yk->executor.program;
    int *casts = ARENA_NEW(memory, int, source->layouts.count);
    weight_copies_find_casts(source, yk->graph.precision, casts);
    const axis_order *orders = NULL;
    for (int i = 0; i < yk->parameters.all.count; i++) {
        stored *weight = &parameter_at(&yk->parameters, i)->value;
        if (weight->copy && weight->copy->ranges) {
            continue;
        }
        stored_drop_copy(yk->manager, weight);
        int leaf = extract_find_stored(yk, weight);
        int cast = leaf < 0 ? -1 : casts[source->nodes.items[leaf].attributes.leaf.index];
        if (cast >= 0) {
            orders = orders ? orders : orders_in_step(yk, memory);
            if (!stored_add_copy(weight, &yk->machine, yk->graph.precision, &orders[cast])) {
                return false;
            }
        }
    }
    return true;
}

/* Puts each copy after its weight among the executor's stored values. */
static bool list_copies(executor *e, arena *memory) {
    int count = e->stored.count;
    stored_link *weights = ARENA_NEW(memory, stored_link, count);
    for (int i = 0; i < count; i++) {
        weights[i] = e->stored.items[i];
    }
    e->stored.count = 0;
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        stored *copy = weights[i].stored->copy;
        ok = LIST_TRY_ADD(e->stored, weights[i]) &&
             (!copy || LIST_TRY_ADD(e->stored, (stored_link){copy}));
    }
    return ok;
}

static void update_layouts(executor *e) {
    for (int i = 0; i < e->stored.count; i++) {
        e->program.layouts.items[i] = e->stored.items[i].stored->layout;
    }
}

/* Makes the executor's `copied` from its program. A dry run times a step among others like it, in
 * which the copies are always stale. */
static bool rewrite(yk_context *yk, const weight_use *uses, arena *memory) {
    executor *e = &yk->executor;
    update_layouts(e);
    if (!provide_copies(yk, memory)) {
        return false;
    }
    weight_copy *copies = ARENA_NEW(memory, weight_copy, e->stored.count);
    for (int i = 0; i < e->stored.count; i++) {
        const stored *weight = e->stored.items[i].stored;
        if (weight->copy) {
            bool stale = !weight->copy->current || e->program.mode == PROGRAM_DRY_RUN;
            copies[i] = (weight_copy){&weight->copy->layout,
                                      stale && weight->layout.owners_only && uses[i].rounded};
        }
    }
    return weight_copies_rewrite(&e->program, yk->graph.precision, copies, &e->copied);
}

/* The two programs trade their lists, so that both keep their memory for the next step. */
static bool use_copies(yk_context *yk, arena *memory) {
    executor *e = &yk->executor;
    program placed = e->program;
    e->program = e->copied.program;
    e->copied.program = placed;
    return list_copies(e, memory) &&
           extract_renumber(yk, e->copied.places.items, e->copied.sources.items);
}

static void add_bytes(const stored *s, uint64_t *bytes) {
    for (int b = 0; b < s->layout.blocks.count; b++) {
        bytes[s->layout.blocks.items[b].device] +=
            ROUND_UP(stored_block_bytes(s, b), PLAN_ALIGNMENT);
    }
}

static void add_if_outside(const yk_context *yk, const stored *s, uint64_t *bytes) {
    if (s->ranges && extract_find_stored(yk, s) < 0) {
        add_bytes(s, bytes);
        if (s->copy) {
            add_bytes(s->copy, bytes);
        }
    }
}

/* Room is kept for the replicas that a master lacks. It has them when it has just been loaded, and
 * gets them back when a program reads it in f32, so a run that trains can also resume and verify.
 */
static void add_lacking_replicas(const stored *s, int devices, uint64_t *bytes) {
    for (int b = 0; s->layout.owners_only && b < s->layout.blocks.count; b++) {
        for (int d = 0; d < devices; d++) {
            bytes[d] += stored_block_bytes(s, b);
        }
    }
}

/* All that lies in a device's pools while the plan runs. What earlier reads kept for this program
 * is counted twice, which errs on the safe side. */
static void count_stored(const yk_context *yk, const plan *p, uint64_t *bytes) {
    for (const storage *s = p->storages.items; s < p->storages.items + p->storages.count; s++) {
        bytes[s->device] += s->area == AREA_SLOT ? ROUND_UP(s->bytes, PLAN_ALIGNMENT) : 0;
    }
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *owner = parameter_at(&yk->parameters, i);
        add_if_outside(yk, &owner->value, bytes);
        add_lacking_replicas(&owner->value, p->device_count, bytes);
        for (const optimizer_state *c = owner->optimizer_states; c; c = c->next) {
            for (int k = 0; k < OPTIMIZER_STATE_VALUES; k++) {
                add_if_outside(yk, &c->values[k], bytes);
            }
        }
    }
    for (int i = 0; i < yk->training.kept.count; i++) {
        if (yk->training.kept.items[i].content) {
            add_if_outside(yk, &yk->training.kept.items[i].content->value, bytes);
        }
    }
    for (int i = 0; i < yk->retained.count; i++) {
        add_if_outside(yk, yk->retained.items[i].stored, bytes);
    }
}

static uint64_t bytes_of_areas(const device_plan *own) {
    uint64_t bytes = 0;
    for (area a = 0; a < AREA_COUNT; a++) {
        for (int i = 0; i < own->chunks[a].count; i++) {
            bytes += own->chunks[a].items[i];
        }
    }
    return bytes;
}

static bool has_copies(const yk_context *yk) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        if (parameter_at(&yk->parameters, i)->value.copy) {
            return true;
        }
    }
    return false;
}

/* Whether a device might lack the memory for the plan, and for `further` bytes. */
static bool crowds(const yk_context *yk, const plan *p, uint64_t further) {
    uint64_t pooled[YK_MAX_DEVICES] = {0};
    count_stored(yk, p, pooled);
    bool crowded = false;
    for (int d = 0; d < p->device_count; d++) {
        uint64_t budget = yk->machine.devices[d].memory_bytes;
        uint64_t lost = pooled[d] / GAP_PART + MAX(budget / LAST_CHUNK_PART, MIN_LAST_CHUNK_BYTES);
        crowded |= bytes_of_areas(&p->devices[d]) + pooled[d] + lost + further > budget;
    }
    return crowded;
}

bool copies_crowd(const yk_context *yk, const plan *p) {
    return has_copies(yk) && crowds(yk, p, 0);
}

/* A pool frees only whole chunks, so replicas that have memory may free none when they go. A move
 * therefore needs room for the shards, at most half of them on two devices, and for moving back. */
static yk_status test_moving(const yk_context *yk, uint64_t held_bytes, bool *crowded,
                             yk_failure *failure) {
    plan *trial = NULL;
    TRY(plan_build(&yk->machine, &yk->executor.copied.program, &trial, failure));
    *crowded = crowds(yk, trial, held_bytes / 2 + held_bytes);
    plan_destroy(trial);
    return YK_OK;
}

static yk_status leave_masters_to_owners(yk_context *yk, const weight_use *uses, arena *memory,
                                         yk_failure *failure) {
    master_count droppable = masters_count_droppable(yk, uses);
    if (droppable.all == 0) {
        return YK_OK;
    }
    bool crowded = false;
    TRY(droppable.held_bytes > 0 ? test_moving(yk, droppable.held_bytes, &crowded, failure)
                                 : YK_OK);
    if (crowded) {
        return masters_keep_replicas(yk, uses, failure);
    }
    TRY(masters_drop_replicas(yk, uses, failure));
    return rewrite(yk, uses, memory) ? YK_OK : FAIL_HOST_MEMORY(failure);
}

static yk_status apply(yk_context *yk, arena *memory, yk_failure *failure) {
    const weight_use *uses =
        weight_copies_find_uses(&yk->executor.program, yk->graph.precision, memory);
    TRY(masters_serve_reads(yk, uses, failure));
    TRY(rewrite(yk, uses, memory) ? YK_OK : FAIL_HOST_MEMORY(failure));
    TRY(leave_masters_to_owners(yk, uses, memory, failure));
    return use_copies(yk, memory) ? YK_OK : FAIL_HOST_MEMORY(failure);
}

static yk_status apply_in(yk_context *yk, arena *memory, yk_failure *failure) {
    if (setjmp(*memory->escape)) {
        return FAIL_HOST_MEMORY(failure);
    }
    return apply(yk, memory, failure);
}

bool copies_suit(const machine *m) {
    bool suit = false;
    for (int d = 0; d < m->device_count; d++) {
        suit |= !wide_suits(&m->devices[d].target);
    }
    return suit;
}

yk_status copies_apply(yk_context *yk, yk_failure *failure) {
    if (yk->graph.precision == YK_F32 || yk->executor.without_copies ||
        !copies_suit(&yk->machine)) {
        TRY(masters_restore_all(yk, failure));
        update_layouts(&yk->executor);
        return YK_OK;
    }
    jmp_buf out_of_memory;
    arena memory = {.escape = &out_of_memory};
    yk_status status = apply_in(yk, &memory, failure);
    arena_free(&memory);
    return status;
}

static bool add_refresh(const yk_context *yk, int leaf, stored *weight, side_program *refresh) {
    const executor *e = &yk->executor;
    bool ok = weight_copies_add_refresh(&refresh->program, &e->program, leaf, weight->copy->type,
                                        &weight->copy->layout) &&
              LIST_TRY_ADD(refresh->stored, (stored_link){weight}) &&
              LIST_TRY_ADD(refresh->stored, (stored_link){weight->copy});
    while (ok && refresh->ids.count < refresh->program.nodes.count) {
        ok = LIST_TRY_ADD(refresh->ids, e->ids.items[leaf]);
    }
    return ok;
}

bool copies_find_stale(const yk_context *yk, side_program *refresh) {
    const executor *e = &yk->executor;
    refresh->program.micro_batches = 1;
    bool ok = true;
    for (int i = 0; ok && i < e->stored.count; i++) {
        stored *weight = e->stored.items[i].stored;
        if (weight->copy && !weight->copy->current && !weight->layout.owners_only) {
            ok = add_refresh(yk, extract_find_stored(yk, weight), weight, refresh);
        }
    }
    return ok;
}

void copies_note_gathered(const executor *e) {
    const program *p = &e->program;
    for (const node *n = p->nodes.items; n < p->nodes.items + p->nodes.count; n++) {
        if (n->op->kind == OP_STORED && n->attributes.leaf.is_stale_copy) {
            stored *copy = e->stored.items[n->attributes.leaf.index].stored;
            copy->current = copy->gathered = true;
        }
    }
}

void copies_drop(yk_context *yk) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        stored_drop_copy(yk->manager, &parameter_at(&yk->parameters, i)->value);
    }
    yk->executor.without_copies = false;
}
