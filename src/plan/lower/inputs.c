/* Uploads of host data. A large input of a step that trains arrives early: the transfer queue
 * brings it in pieces to an area of its own, from which the step's first kernel takes it. From then
 * on that area is free for the next step's input, which thus travels beside this step's backward.
 */
#include "base/numbers.h"
#include "base/shape.h"
#include "plan/lower/emit.h"

/* Gradients share the transfer queue, and wait for one piece at most. */
#define PIECE_BYTES MIB
#define MAX_PIECES 16

/* Early inputs take memory twice, and so get only this part of a device's. */
#define EARLY_PART 32

static void upload_box(lowerer *state, host_copy copy, const piece *target) {
    copy.box = target->block.box;
    uint64_t bytes = (uint64_t)box_elements(&copy.box) * copy.element_size;
    copy.storage = emit_storage(state, (int)target->block.device, AREA_INPUT, bytes);
    LIST_ADD(state->scratch, state->result.inputs, copy);
    emit_upload(state, copy.storage, target);
}

static bool has_updates(const lowerer *state) {
    for (int i = state->rewritten->tasks.count - 1; i >= 0; i--) {
        if (program_node(state->program, state->rewritten->tasks.items[i].node)->op->kind ==
            OP_UPDATE) {
            return true;
        }
    }
    return false;
}

/* Without updates a step ends with its fetches, so the next one is seldom known in time. */
static bool arrives_early(const lowerer *state, int device, uint64_t bytes) {
    const machine *m = state->machine;
    return bytes >= PIECE_BYTES && m->devices[device].transfer_queue &&
           state->early_bytes[device] + bytes <= m->devices[device].memory_bytes / EARLY_PART &&
           has_updates(state);
}

static void upload_early(lowerer *state, host_copy copy, const piece *target, uint64_t bytes) {
    const box *b = &target->block.box;
    piece arrived = emit_piece(state, (int)target->block.device, b, target->view.type);
    state->result.storages.items[arrived.view.storage].area = AREA_ARRIVAL;
    state->early_bytes[target->block.device] += bytes;
    int axis = box_outer_axis(b, -1);
    int64_t count = MIN(MIN((int64_t)(bytes / PIECE_BYTES), MAX_PIECES), b->extent[axis]);
    copy.early = true;
    for (int64_t i = 0; i < count; i++) {
        box part = *b;
        part.start[axis] += b->extent[axis] * i / count;
        part.extent[axis] = b->extent[axis] * (i + 1) / count - b->extent[axis] * i / count;
        piece within = piece_within(&arrived, &part);
        upload_box(state, copy, &within);
        state->result.actions.items[state->result.actions.count - 1].role = ROLE_EARLY;
    }
    emit_copy(state, &arrived, target);
}

piece emit_input(lowerer *state, int device, int which, yk_shape shape, yk_dtype type,
                 const box *b) {
    piece target = emit_piece(state, device, b, type);
    host_copy copy = {which, shape, dtype_size(type)};
    uint64_t bytes = (uint64_t)box_elements(b) * copy.element_size;
    if (arrives_early(state, device, bytes)) {
        upload_early(state, copy, &target, bytes);
    } else {
        upload_box(state, copy, &target);
    }
    return target;
}
