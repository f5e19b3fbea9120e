#include "plan/lower/emit.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "kernels/map.h"
#include "ops/op_kernel.h"
#include "plan/lower/chain.h"
#include "plan/lower/epilogues.h"
#include "plan/lower/signs.h"
#include "plan/lower/traffic.h"

/* About how many of its ordinary multiply-adds a GPU does in the time that it moves one byte. */
#define GPU_BYTE_WORK 8

int emit_storage(lowerer *state, int device, area where, uint64_t bytes) {
    LIST_ADD(state->scratch, state->result.storages,
             (storage){.device = device,
                       .area = where,
                       .node = state->rewritten->notes[state->cause.node].source,
                       .bytes = bytes});
    LIST_ADD(state->scratch, state->downloads, (index_list){0});
    LIST_ADD(state->scratch, state->writers, (writer){0});
    return state->result.storages.count - 1;
}

piece emit_piece_in(lowerer *state, int device, const box *b, yk_dtype type,
                    const axis_order *order) {
    type = type == DTYPE_NF4 ? YK_F32 : type;
    uint32_t extent[YK_MAX_RANK];
    box_narrow_extents(b, extent);
    uint64_t elements;
    view laid = view_in_order(0, type, (int)b->rank, extent, order, &elements);
    if (order->padded && elements * dtype_size(type) > state->machine->max_buffer_bytes) {
        axis_order tight = *order;
        tight.padded = false;
        return emit_piece_in(state, device, b, type, &tight);
    }
    laid.storage =
        emit_storage(state, device, AREA_SCRATCH, ROUND_UP(elements * dtype_size(type), 16));
    return (piece){{device, *b}, laid};
}

piece emit_piece(lowerer *state, int device, const box *b, yk_dtype type) {
    return emit_piece_in(state, device, b, type, &(axis_order){0});
}

piece emit_piece_of(lowerer *state, int id, const block *where) {
    int device = (int)where->device;
    bool complete = state->values[id].merging.completeness == COMPLETE;
    axis_order order = complete ? rewritten_order(state->rewritten, id, device) : (axis_order){0};
    return emit_piece_in(state, device, &where->box, program_node(state->program, id)->type,
                         &order);
}

void emit_begin_fused(fused *work, const box *b, int lead) {
    uint32_t extent[KERNEL_MAX_AXES] = {1};
    box_narrow_extents(b, extent + lead);
    fused_begin(work, (int)b->rank + lead, extent);
}

/* With matrix units, many products take as long as their bytes. The pace of the gradients depends
 * on how the kernels' times compare, so a GPU's guess counts both. */
static double guess_seconds(const machine_device *d, const command *c) {
    double work = c->work;
    if (c->launch && axis_orders_suit(&d->target)) {
        work = MAX(work / (c->launch->subgroup_size > 0 ? MATRIX_SPEEDUP : 1),
                   GPU_BYTE_WORK * (double)c->bytes);
    }
    return work / d->work_per_second;
}

static void add_action(lowerer *state, int device, command c, role part, double work) {
    c.cause = state->cause;
    c.cause.node = state->rewritten->notes[c.cause.node].source;
    c.cause.anchor = c.cause.anchor < 0 ? -1 : state->rewritten->notes[c.cause.anchor].source;
    c.work = work;
    part = state->current_role == ROLE_GATHER ? ROLE_GATHER : part;
    chain_note_action(state, &c);
    LIST_ADD(state->scratch, state->result.actions,
             (action){.command = c,
                      .device = device,
                      .role = part,
                      .job = state->current_job,
                      .seconds = guess_seconds(&state->machine->devices[device], &c)});
}

void emit_kernel(lowerer *state, int device, bool built, launch *l, double work, uint64_t bytes) {
    command c = {COMMAND_KERNEL, .bytes = bytes, .inbox = -1};
    launch_pool_adopt(&state->launches, &c, built, l);
    add_action(state, device, c, state->current_role, work);
}

bool emit_note_small(lowerer *state, const reduce_problem *problem, const fused *source,
                     const fused *work) {
    action *a = &state->result.actions.items[state->result.actions.count - 1];
    const kernel_target *target = &state->machine->devices[a->device].target;
    if (a->role == ROLE_BATCH ||
        !bundle_suits(target, problem, fused_elements(source ? source : work))) {
        return false;
    }
    bundle_member member = {workspace_keep(state->space, source, sizeof *source),
                            workspace_keep(state->space, work, sizeof *work)};
    a->small = workspace_keep(state->space, &member, sizeof member);
    return true;
}

void emit_map(lowerer *state, int device, const fused *given) {
    fused work = *given;
    axis_order order = axis_order_of(&given->outputs[0], given->rank, given->extent);
    fused_reorder(&work, 0, &order);
    double amount = ELEMENT_WORK * (double)fused_elements(&work);
    if (epilogue_add_map(state, given) ||
        chain_extend(state, device, &(row_stage){.work = &work}, amount)) {
        return;
    }
    launch l;
    bool built = map_launch(&state->machine->devices[device].target, &work, &l);
    traffic moved = {0};
    traffic_add_work(&moved, &work, true);
    emit_kernel(state, device, built, &l, amount, moved.bytes);
    emit_note_small(state, NULL, NULL, &work);
    signs_note_map(state, &work);
}

static span span_of(const piece *dense) {
    uint64_t size = dtype_size(dense->view.type);
    return (span){dense->view.storage, dense->view.offset * size,
                  (uint64_t)box_elements(&dense->block.box) * size};
}

int emit_download(lowerer *state, const piece *from) {
    piece dense = emit_dense(state, from, 0);
    span source = span_of(&dense);
    int device = (int)from->block.device;
    int outbox = emit_storage(state, device, AREA_OUTBOX, source.bytes);
    LIST_ADD(state->scratch, state->downloads.items[source.storage], state->result.actions.count);
    command c = {COMMAND_DOWNLOAD, .from = source, .to = {outbox, 0, source.bytes}, .inbox = -1};
    add_action(state, device, c, ROLE_SUPPORT, 0);
    return outbox;
}

/* Several devices may need the same bytes, which then leave their device once. */
static int shared_download(lowerer *state, const piece *from) {
    span source = span_of(from);
    const index_list *earlier = &state->downloads.items[source.storage];
    for (int i = 0; piece_is_dense(from, 0) && i < earlier->count; i++) {
        const command *c = &state->result.actions.items[earlier->items[i]].command;
        if (c->from.offset == source.offset && c->from.bytes == source.bytes) {
            return c->to.storage;
        }
    }
    return emit_download(state, from);
}

static void add_upload(lowerer *state, int staging, const piece *dense, int inbox) {
    span target = span_of(dense);
    command c = {COMMAND_UPLOAD, .from = {staging, 0, target.bytes}, .to = target, .inbox = inbox};
    add_action(state, (int)dense->block.device, c, ROLE_SUPPORT, 0);
}

void emit_upload(lowerer *state, int staging, const piece *dense) {
    int device = (int)dense->block.device;
    bool from_peer = state->result.storages.items[staging].device != device;
    add_upload(state, staging, dense,
               from_peer ? emit_storage(state, device, AREA_INBOX, span_of(dense).bytes) : -1);
}

void emit_bundled(lowerer *state, const piece *from, const piece *to, int bundle) {
    add_upload(state, shared_download(state, from), to, bundle);
}

void emit_copy(lowerer *state, const piece *from, const piece *to) {
    int device = (int)to->block.device;
    if (from->block.device != device && from->view.type == to->view.type && piece_is_dense(to, 0)) {
        emit_upload(state, shared_download(state, from), to);
        return;
    }
    piece local = emit_move(state, from, device);
    fused work;
    emit_begin_fused(&work, &to->block.box, 0);
    fused_result(&work, fused_load(&work, &local.view), &to->view);
    emit_map(state, device, &work);
}

/* NF4 is widened before it travels, since a piece need not have whole blocks. */
static piece copy_to_new_piece(lowerer *state, const piece *from, int device) {
    if (from->view.type == DTYPE_NF4 && from->block.device != device) {
        piece widened = copy_to_new_piece(state, from, (int)from->block.device);
        return copy_to_new_piece(state, &widened, device);
    }
    piece copy = emit_piece(state, device, &from->block.box, from->view.type);
    emit_copy(state, from, &copy);
    return copy;
}

piece emit_move(lowerer *state, const piece *from, int device) {
    return from->block.device == device ? *from : copy_to_new_piece(state, from, device);
}

piece emit_dense(lowerer *state, const piece *from, int first) {
    return piece_is_dense(from, first) ? *from
                                       : copy_to_new_piece(state, from, (int)from->block.device);
}
