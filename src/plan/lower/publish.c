#include "plan/lower/publish.h"

#include "plan/lower/tree.h"

static bool is_stale_copy(const lowerer *state, int id) {
    const node *n = program_node(state->program, id);
    return n->op->kind == OP_STORED && n->attributes.leaf.is_stale_copy;
}

bool find_target(lowerer *state, int id, int device, const box *b, piece *target) {
    const value *v = &state->values[id];
    for (int i = 0; i < v->made.count; i++) {
        const piece *made = &v->made.items[i];
        if (made->block.device == device && box_contains(&made->block.box, b)) {
            /* Filling a copy changes no value, so a dry run does that as a step would. */
            bool dry_run = state->program->mode == PROGRAM_DRY_RUN && !is_stale_copy(state, id);
            *target =
                dry_run ? emit_piece(state, device, b, made->view.type) : piece_within(made, b);
            LIST_ADD(state->scratch, state->result.wanted, target->view.storage);
            return true;
        }
    }
    return false;
}

/* The memory from a piece's first element to its last, padding included. */
static piece memory_of(const piece *x) {
    const box *b = &x->block.box;
    int64_t length = 1;
    for (int axis = 0; axis < b->rank; axis++) {
        length += (b->extent[axis] - 1) * x->view.stride[axis];
    }
    return (piece){{x->block.device, {1, {0}, {length}}},
                   {x->view.storage, x->view.type, x->view.offset, {1}}};
}

/* A shard that travels as a run of memory needs no kernel at either end, whatever its order. */
static void send(lowerer *state, const piece *from, const piece *to) {
    if (state->current_role == ROLE_GATHER) {
        piece source = memory_of(from);
        piece target = memory_of(to);
        emit_copy(state, &source, &target);
    } else {
        emit_copy(state, from, to);
    }
}

/* Brings the bytes to a host whose first receiver is `relay`, and gives the piece that it passes
 * on. One message serves all the devices of a rank. */
static piece publish_on_host(lowerer *state, int id, const piece *from, int relay) {
    const machine *m = state->machine;
    piece passed = *from;
    if (relay != from->block.device && find_target(state, id, relay, &from->block.box, &passed)) {
        send(state, from, &passed);
        state->downloads.items[passed.view.storage].count = 0;
    }
    for (int d = 0; d < m->device_count; d++) {
        piece replica;
        if (d != relay && m->devices[d].host == m->devices[relay].host &&
            find_target(state, id, d, &from->block.box, &replica)) {
            send(state, m->devices[d].rank == m->devices[relay].rank ? from : &passed, &replica);
        }
    }
    return passed;
}

/* Between hosts, down the tree that the gradient came up. */
void publish(lowerer *state, int id, const piece *updated) {
    const machine *m = state->machine;
    int owner = (int)updated->block.device;
    int devices[YK_MAX_DEVICES];
    for (int d = 0; d < m->device_count; d++) {
        devices[d] = d;
    }
    tree_edge edges[YK_MAX_DEVICES];
    tree_build(m, devices, m->device_count, owner, edges);
    state->parts[owner] = publish_on_host(state, id, updated, owner);
    for (int i = m->device_count - 2; i >= 0; i--) {
        const tree_edge *e = &edges[i];
        if (m->devices[e->parent].host != m->devices[e->child].host) {
            state->parts[e->child] = publish_on_host(state, id, &state->parts[e->parent], e->child);
        }
    }
}

/* Whether no other element of a tile lies between those of a shard, which has the whole tile along
 * all but one axis. */
static bool is_run_within(const piece *tile, const box *shard) {
    const box *whole = &tile->block.box;
    bool run = true;
    for (int axis = 0; axis < whole->rank; axis++) {
        for (int other = 0; shard->extent[axis] < whole->extent[axis] && other < whole->rank;
             other++) {
            run &= whole->extent[other] == 1 || tile->view.stride[other] <= tile->view.stride[axis];
        }
    }
    return run;
}

/* Whether each shard of a weight is a run of memory in its copy, whose replicas have one order. */
static bool shards_are_runs(const value *weight, const value *copy) {
    bool runs = true;
    for (int i = 0; i < weight->made.count; i++) {
        const box *shard = &weight->made.items[i].block.box;
        for (const piece *tile = copy->made.items; tile < copy->made.items + copy->made.count;
             tile++) {
            runs &= !box_contains(&tile->block.box, shard) || is_run_within(tile, shard);
        }
    }
    return runs;
}

/* The weight is the leaf before its copy. All its shards are rounded before any is sent, because a
 * kernel counts as writing the whole of a storage. */
static void fill_copy(lowerer *state, int copy) {
    const value *weight = &state->values[copy - 1];
    piece *rounded = ARENA_NEW(state->scratch, piece, weight->made.count);
    state->current_role =
        shards_are_runs(weight, &state->values[copy]) ? ROLE_GATHER : ROLE_SUPPORT;
    state->cause = (cause){PURPOSE_COMPUTE, copy, -1};
    for (int i = 0; i < weight->made.count; i++) {
        const piece *shard = &weight->made.items[i];
        find_target(state, copy, (int)shard->block.device, &shard->block.box, &rounded[i]);
        emit_copy(state, shard, &rounded[i]);
    }
    state->cause = (cause){PURPOSE_PUBLISH, copy, -1};
    for (int i = 0; i < weight->made.count; i++) {
        publish(state, copy, &rounded[i]);
    }
    state->current_role = ROLE_SUPPORT;
}

void publish_stale_copies(lowerer *state) {
    const program *p = state->program;
    bool *filled = ARENA_NEW(state->scratch, bool, p->nodes.count);
    for (const node *n = p->nodes.items; n < p->nodes.items + p->nodes.count; n++) {
        for (int i = 0; !node_is_view(n) && i < n->input_count; i++) {
            int base = program_base(p, n->inputs[i]);
            if (is_stale_copy(state, base) && !filled[base]) {
                filled[base] = true;
                fill_copy(state, base);
            }
        }
    }
    /* These are only fetched. */
    for (int id = 0; id < p->nodes.count; id++) {
        if (is_stale_copy(state, id) && !filled[id]) {
            fill_copy(state, id);
        }
    }
}
