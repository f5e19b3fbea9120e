/* Owners update their shards in place, then publish the first value of the update, which alone can
 * have replicas. Devices round differently, so replicas that each did the update would drift.
 *
 * A weight's 16-bit copy is one more result of the update's kernel. If the weight has replicas,
 * each device instead rounds its own once it is published, so that no copy travels. A weight that
 * only its owners hold has no copy here, since the next program to read that copy fills it. */
#include "plan/lower/compute.h"
#include "plan/lower/publish.h"

static int count_storages(const fused *work) {
    int count = 0;
    for (int i = 0; i < work->expression.operand_count; i++) {
        int first = 0;
        while (work->operands[first].storage != work->operands[i].storage) {
            first++;
        }
        count += first == i;
    }
    return count;
}

/* How the work would read a term where it reads the sum. Both are dense. */
static view view_of_term(const view *of_sum, const piece *addend) {
    view result = *of_sum;
    result.storage = addend->view.storage;
    result.type = addend->view.type;
    result.offset += addend->view.offset;
    return result;
}

/* Makes the load of one operand the sum of two, and renumbers the terms after it. */
static void load_both(fused *work, int operand, const addition *a) {
    const expression old = work->expression;
    const view of_sum = work->operands[operand];
    expression *e = &work->expression;
    int numbers[EXPRESSION_MAX_TERMS] = {0};
    e->term_count = 0;
    for (int i = 0; i < old.term_count; i++) {
        term next = old.terms[i];
        for (int k = 0; k < TERM_MAX_INPUTS; k++) {
            next.inputs[k] = numbers[next.inputs[k]];
        }
        if (next.kind == TERM_LOAD && next.operand == operand) {
            work->operands[operand] = view_of_term(&of_sum, &a->terms[0]);
            view second = view_of_term(&of_sum, &a->terms[1]);
            int first = expression_add(e, next);
            next = (term){.formula = "$0 + $1", .inputs = {first, fused_load(work, &second)}};
        }
        numbers[i] = expression_add(e, next);
    }
    for (int i = 0; i < e->result_count; i++) {
        e->results[i] = numbers[old.results[i]];
    }
}

/* The latest addition of two parts into a storage from `first_storage` on, or NULL. */
static const addition *find_latest_addition(const lowerer *state, int first_storage) {
    for (int id = state->writers.count - 1; id >= first_storage; id--) {
        if (state->writers.items[id].addition) {
            return state->writers.items[id].addition;
        }
    }
    return NULL;
}

/* An update takes the last sum of its gradient's tree itself, which saves writing and reading it.
 * Nothing then needs that sum's kernel, unless it is older than `first_storage`, and so is shared.
 */
static void absorb_addition(const lowerer *state, int first_storage, fused *work) {
    const addition *a = find_latest_addition(state, first_storage);
    const expression *e = &work->expression;
    bool fits = e->term_count + 2 <= EXPRESSION_MAX_TERMS &&
                e->operand_count < EXPRESSION_MAX_OPERANDS &&
                count_storages(work) + e->result_count < KERNEL_USUAL_BINDINGS;
    if (!fits || !a || !piece_is_dense(&a->terms[0], 0) || !piece_is_dense(&a->terms[1], 0)) {
        return;
    }
    int readers = 0;
    int operand = 0;
    for (int i = 0; i < e->operand_count; i++) {
        readers += work->operands[i].storage == a->sum.view.storage;
        operand = work->operands[i].storage == a->sum.view.storage ? i : operand;
    }
    if (readers == 1) {
        load_both(work, operand, a);
    }
}

/* `copy` is the leaf that takes the first result too, or -1. */
static piece update_tile(lowerer *state, const task *t, const tiling *w, const block *tile,
                         int copy) {
    const node *n = program_node(state->program, t->node);
    fused work;
    emit_begin_fused(&work, &tile->box, 0);
    int first_storage = state->result.storages.count;
    bind_recipe(state, w, &t->result, w->nest.uses, tile, &work);
    piece target = {0};
    if (copy >= 0 && find_target(state, copy, (int)tile->device, &tile->box, &target)) {
        fused_result(&work, work.expression.results[0], &target.view);
    }
    absorb_addition(state, first_storage, &work);
    for (int i = n->input_count / 2 * 2 - 2; i >= 0; i -= 2) {
        find_target(state, n->inputs[i], (int)tile->device, &tile->box, &target);
        work.outputs[i / 2] = target.view;
    }
    emit_map(state, (int)tile->device, &work);
    return target;
}

/* The replicas of a block follow each other. */
static bool has_replicas(const layout *l) {
    return l->blocks.count > 1 && box_contains(&l->blocks.items[0].box, &l->blocks.items[1].box);
}

static void round_replicas(lowerer *state, int weight, int copy) {
    const value *v = &state->values[weight];
    for (int i = 0; i < v->made.count; i++) {
        const piece *replica = &v->made.items[i];
        piece target;
        if (find_target(state, copy, (int)replica->block.device, &replica->block.box, &target)) {
            emit_copy(state, replica, &target);
        }
    }
}

void lower_update(lowerer *state, const task *t) {
    const node *n = program_node(state->program, t->node);
    int stored = n->inputs[0];
    int copy = n->input_count % 2 ? n->inputs[n->input_count - 1] : -1;
    layout owners =
        state->program->layouts.items[program_node(state->program, stored)->attributes.leaf.index];
    bool replicated = has_replicas(&owners);
    /* A copy that is being refreshed has no owners, and every device fills its own blocks. */
    bool publishes = owners.shards.count > 0;
    if (!publishes) {
        owners.shards.items = owners.blocks.items;
        owners.shards.count = owners.blocks.count;
    }
    tiling w = {.split_loop = NONE};
    loops_of_task(state->program, t, &w.nest);
    tiles_add_slab(state, &w, &(cuts){.split_loop = -1, .owners = &owners}, &(slab){0});
    state->cause = (cause){PURPOSE_COMPUTE, t->node, -1};
    piece *updated = ARENA_NEW(state->scratch, piece, w.tiles.count);
    for (int i = 0; i < w.tiles.count; i++) {
        updated[i] = update_tile(state, t, &w, &w.tiles.items[i], replicated ? -1 : copy);
    }
    state->cause = (cause){PURPOSE_PUBLISH, stored, -1};
    /* An earlier download of these storages holds their old content. */
    for (int i = 0; i < w.tiles.count; i++) {
        state->downloads.items[updated[i].view.storage].count = 0;
    }
    for (int i = 0; publishes && i < w.tiles.count; i++) {
        publish(state, stored, &updated[i]);
    }
    if (replicated && copy >= 0) {
        state->cause = (cause){PURPOSE_COMPUTE, copy, -1};
        round_replicas(state, stored, copy);
    }
}
