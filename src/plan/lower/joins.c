#include "plan/lower/joins.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "plan/lower/convert.h"
#include "plan/views.h"

#include <string.h>

enum { UNUSED = -1, SHARED_USE = -2 };

const int *find_only_users(const program *p, arena *memory) {
    int *users = ARENA_NEW(memory, int, p->nodes.count);
    for (int id = 0; id < p->nodes.count; id++) {
        const node *n = &p->nodes.items[id];
        users[id] = UNUSED;
        for (int i = 0; i < n->input_count; i++) {
            users[n->inputs[i]] = users[n->inputs[i]] == UNUSED ? id : SHARED_USE;
        }
    }
    return users;
}

static int joined_axis(const node *n) {
    return n->attributes.concat.axis;
}

static int64_t extent_of_part(const node *n, int part) {
    return n->attributes.concat.extents[part];
}

static const piece *find_begun(const lowerer *state, int id, const block *tile) {
    const value *v = &state->values[id];
    for (int i = 0; i < v->begun.count; i++) {
        if (memcmp(&v->begun.items[i].block, tile, sizeof *tile) == 0) {
            return &v->begun.items[i];
        }
    }
    return NULL;
}

/* The place of a block of the input `part` in a piece that spans the whole joined axis. */
static bool place_in_join(lowerer *state, int id, int part, const block *where, piece *placed) {
    const node *n = program_node(state->program, id);
    const node *input = program_node(state->program, part);
    int axis = joined_axis(n);
    if (input->rank != n->rank || input->type != n->type || axis == n->batch_axis ||
        input->batch_axis != n->batch_axis || where->box.extent[axis] != input->dims[axis]) {
        return false;
    }
    block whole = *where;
    whole.box.extent[axis] = n->dims[axis];
    if ((uint64_t)box_elements(&whole.box) * sizeof(float) > state->machine->max_buffer_bytes) {
        return false;
    }
    const piece *known = find_begun(state, id, &whole);
    piece joined = known ? *known : emit_piece_of(state, id, &whole);
    if (!known) {
        LIST_ADD(state->scratch, state->values[id].begun, joined);
    }
    box shifted = where->box;
    for (int i = 0; n->inputs[i] != part; i++) {
        shifted.start[axis] += extent_of_part(n, i);
    }
    *placed = (piece){*where, piece_within(&joined, &shifted).view};
    return true;
}

/* Follows the node's only use through reshapes and permutations to a concatenation. */
static bool place_in_user(lowerer *state, int id, const block *where, piece *placed) {
    int user = state->only_users[id];
    const node *n = user < 0 ? NULL : program_node(state->program, user);
    if (!n || n->stage != program_node(state->program, id)->stage ||
        state->rewritten->notes[user].class_axis >= 0) {
        return false;
    }
    if (n->op->kind == OP_CONCAT) {
        return place_in_join(state, user, id, where, placed);
    }
    if (n->op->kind != OP_RESHAPE && n->op->kind != OP_PERMUTE) {
        return false;
    }
    block seen = {where->device,
                  view_covering_box(n, program_node(state->program, id), &where->box)};
    piece in_user;
    *placed = (piece){*where};
    return box_elements(&seen.box) == box_elements(&where->box) &&
           place_in_user(state, user, &seen, &in_user) &&
           view_undo(n, program_node(state->program, id), &in_user, placed);
}

/* What a read computes is kept, each node in a storage of its own. */
piece joins_place_result(lowerer *state, int id, const block *where) {
    piece placed;
    bool may = state->program->mode != PROGRAM_READ &&
               state->values[id].merging.completeness == COMPLETE &&
               axis_orders_suit(&state->machine->devices[where->device].target);
    return may && place_in_user(state, id, where, &placed) ? placed
                                                           : emit_piece_of(state, id, where);
}

piece joins_lower_tile(lowerer *state, int id, const block *tile) {
    const node *n = program_node(state->program, id);
    int axis = joined_axis(n);
    const piece *begun = find_begun(state, id, tile);
    piece joined = begun ? *begun : emit_piece_of(state, id, tile);
    int64_t start = 0;
    for (int i = 0; i < n->input_count; start += extent_of_part(n, i++)) {
        box part = tile->box;
        part.start[axis] = MAX(start, tile->box.start[axis]);
        part.extent[axis] =
            MIN(start + extent_of_part(n, i), box_end(&tile->box, axis)) - part.start[axis];
        if (part.extent[axis] > 0) {
            piece target = piece_within(&joined, &part);
            part.start[axis] -= start;
            part.rank = program_node(state->program, n->inputs[i])->rank;
            piece source = convert(state, &(request){n->inputs[i], (int)tile->device, part});
            /* Only a part that was computed in its place has the same storage. */
            if (source.view.storage != target.view.storage) {
                emit_copy(state, &source, &target);
            }
        }
    }
    return joined;
}
