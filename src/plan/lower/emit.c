#include "plan/lower/emit.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "kernels/map.h"
#include "ops/op_kernel.h"
#include "plan/lower/chain.h"
#include "plan/lower/epilogues.h"
#include "plan/lower/signs.h"
#include "plan/lower/traffic.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

int emit_storage(planner *p, int device, area where, uint64_t bytes) {
    LIST_ADD(&p->plan->memory, p->plan->storages,
             (storage){.device = device,
                       .area = where,
                       .node = p->notes[p->cause.node].source,
                       .bytes = bytes});
    LIST_ADD(&p->scratch, p->downloads, (index_list){0});
    LIST_ADD(&p->scratch, p->writers, (writer){0});
    return p->plan->storages.count - 1;
}

static void narrow_extents(const box *b, uint32_t *extent) {
    for (int axis = 0; axis < b->rank; axis++) {
        extent[axis] = (uint32_t)b->extent[axis];
    }
}

piece emit_piece_in(planner *p, int device, const box *b, yk_dtype type, const axis_order *order) {
    uint32_t extent[YK_MAX_RANK];
    narrow_extents(b, extent);
    uint64_t elements;
    view laid = view_in_order(0, type, (int)b->rank, extent, order, &elements);
    if (order->padded && elements * dtype_size(type) > p->machine->max_buffer_bytes) {
        axis_order tight = *order;
        tight.padded = false;
        return emit_piece_in(p, device, b, type, &tight);
    }
    laid.storage = emit_storage(p, device, AREA_SCRATCH, ROUND_UP(elements * dtype_size(type), 16));
    return (piece){{device, *b}, laid};
}

piece emit_piece(planner *p, int device, const box *b, yk_dtype type) {
    return emit_piece_in(p, device, b, type, &(axis_order){0});
}

piece emit_piece_of(planner *p, int id, const block *where) {
    int device = (int)where->device;
    bool complete = p->values[id].merging.completeness == COMPLETE;
    axis_order order = complete ? planner_order(p, id, device) : (axis_order){0};
    return emit_piece_in(p, device, &where->box, planner_node(p, id)->type, &order);
}

axis_order piece_order(const piece *x) {
    uint32_t extent[YK_MAX_RANK];
    narrow_extents(&x->block.box, extent);
    return axis_order_of(&x->view, (int)x->block.box.rank, extent);
}

uint32_t piece_aligned_run(const piece *x, int axis) {
    uint32_t extent[YK_MAX_RANK];
    narrow_extents(&x->block.box, extent);
    return view_aligned_run(&x->view, (int)x->block.box.rank, extent, axis);
}

box box_in_order(const box *b, const axis_order *order) {
    box result = *b;
    for (int place = 0; place < b->rank; place++) {
        result.start[place] = b->start[axis_order_axis(order, place)];
        result.extent[place] = b->extent[axis_order_axis(order, place)];
    }
    return result;
}

piece piece_within(const piece *whole, const box *b) {
    piece part = {{whole->block.device, *b}, whole->view};
    for (int axis = 0; axis < b->rank; axis++) {
        int64_t skipped = b->start[axis] - whole->block.box.start[axis];
        part.view.offset += (uint32_t)skipped * part.view.stride[axis];
    }
    return part;
}

bool piece_is_dense(const piece *x, int first) {
    const box *b = &x->block.box;
    int64_t expected = 1;
    for (int axis = (int)b->rank - 1; axis >= first; axis--) {
        if (b->extent[axis] > 1 && x->view.stride[axis] != expected) {
            return false;
        }
        expected *= b->extent[axis];
    }
    return true;
}

void emit_begin_fused(fused *work, const box *b, int lead) {
    uint32_t extent[KERNEL_MAX_AXES] = {1};
    narrow_extents(b, extent + lead);
    fused_begin(work, (int)b->rank + lead, extent);
}

static void add_action(planner *p, int device, command c, role part, double work) {
    c.cause = p->cause;
    c.cause.node = p->notes[c.cause.node].source;
    c.cause.anchor = c.cause.anchor < 0 ? -1 : p->notes[c.cause.anchor].source;
    c.work = work;
    chain_note_action(p, &c);
    LIST_ADD(&p->scratch, p->actions,
             (action){.command = c,
                      .device = device,
                      .role = part,
                      .task = p->current_task,
                      .seconds = work / p->machine->devices[device].work_per_second});
}

/* Most kernels of a plan share their source with others, so it holds each text once. */
static char *share_source(planner *p, const command *c, const char *source) {
    for (int i = 0; i < p->sources.count; i++) {
        if (memcmp(p->sources.items[i].source_hash, c->source_hash, sizeof c->source_hash) == 0) {
            return p->sources.items[i].launch->source;
        }
    }
    LIST_ADD(&p->scratch, p->sources, *c);
    size_t size = strlen(source) + 1;
    return memcpy(ARENA_NEW(&p->plan->memory, char, size), source, size);
}

void emit_adopt_launch(planner *p, command *c, bool built, launch *l) {
    if (!built) {
        planner_fail(p, YK_ERROR_MEMORY, "the host is out of memory");
    }
    p->unshared_source = l->source;
    XXH128_hash_t hash = XXH3_128bits(l->source, strlen(l->source));
    c->source_hash[0] = hash.low64;
    c->source_hash[1] = hash.high64;
    c->launch = ARENA_NEW(&p->plan->memory, launch, 1);
    *c->launch = *l;
    c->launch->source = share_source(p, c, l->source);
    free(p->unshared_source);
    p->unshared_source = NULL;
}

void emit_kernel(planner *p, int device, bool built, launch *l, double work, uint64_t bytes) {
    command c = {COMMAND_KERNEL, .bytes = bytes, .inbox = -1};
    emit_adopt_launch(p, &c, built, l);
    add_action(p, device, c, p->current_role, work);
}

bool emit_note_small(planner *p, const reduce_problem *problem, const fused *source,
                     const fused *work) {
    action *a = &p->actions.items[p->actions.count - 1];
    const kernel_target *target = &p->machine->devices[a->device].target;
    if (a->role == ROLE_BATCH ||
        !bundle_suits(target, problem, fused_elements(source ? source : work))) {
        return false;
    }
    bundle_member member = {planner_keep(p, source, sizeof *source),
                            planner_keep(p, work, sizeof *work)};
    a->small = planner_keep(p, &member, sizeof member);
    return true;
}

void emit_map(planner *p, int device, const fused *given) {
    fused work = *given;
    axis_order order = axis_order_of(&given->outputs[0], given->rank, given->extent);
    fused_reorder(&work, 0, &order);
    double amount = ELEMENT_WORK * (double)fused_elements(&work);
    if (epilogue_add_map(p, given) ||
        chain_extend(p, device, &(row_stage){.work = &work}, amount)) {
        return;
    }
    launch l;
    bool built = map_launch(&p->machine->devices[device].target, &work, &l);
    traffic moved = {0};
    traffic_add_work(&moved, &work, true);
    emit_kernel(p, device, built, &l, amount, moved.bytes);
    emit_note_small(p, NULL, NULL, &work);
    signs_note_map(p, &work);
}

static span span_of(const piece *dense) {
    uint64_t size = dtype_size(dense->view.type);
    return (span){dense->view.storage, dense->view.offset * size,
                  (uint64_t)box_elements(&dense->block.box) * size};
}

int emit_download(planner *p, const piece *from) {
    piece dense = emit_dense(p, from, 0);
    span source = span_of(&dense);
    int device = (int)from->block.device;
    int outbox = emit_storage(p, device, AREA_OUTBOX, source.bytes);
    LIST_ADD(&p->scratch, p->downloads.items[source.storage], p->actions.count);
    command c = {COMMAND_DOWNLOAD, .from = source, .to = {outbox, 0, source.bytes}, .inbox = -1};
    add_action(p, device, c, ROLE_SUPPORT, 0);
    return outbox;
}

/* Several devices may need the same bytes, which then leave their device once. */
static int shared_download(planner *p, const piece *from) {
    span source = span_of(from);
    const index_list *earlier = &p->downloads.items[source.storage];
    for (int i = 0; piece_is_dense(from, 0) && i < earlier->count; i++) {
        const command *c = &p->actions.items[earlier->items[i]].command;
        if (c->from.offset == source.offset && c->from.bytes == source.bytes) {
            return c->to.storage;
        }
    }
    return emit_download(p, from);
}

static void add_upload(planner *p, int staging, const piece *dense, int inbox) {
    span target = span_of(dense);
    command c = {COMMAND_UPLOAD, .from = {staging, 0, target.bytes}, .to = target, .inbox = inbox};
    add_action(p, (int)dense->block.device, c, ROLE_SUPPORT, 0);
}

void emit_upload(planner *p, int staging, const piece *dense) {
    int device = (int)dense->block.device;
    bool from_peer = p->plan->storages.items[staging].device != device;
    add_upload(p, staging, dense,
               from_peer ? emit_storage(p, device, AREA_INBOX, span_of(dense).bytes) : -1);
}

void emit_bundled(planner *p, const piece *from, const piece *to, int bundle) {
    add_upload(p, shared_download(p, from), to, bundle);
}

void emit_copy(planner *p, const piece *from, const piece *to) {
    int device = (int)to->block.device;
    if (from->block.device != device && from->view.type == to->view.type && piece_is_dense(to, 0)) {
        emit_upload(p, shared_download(p, from), to);
        return;
    }
    piece local = emit_move(p, from, device);
    fused work;
    emit_begin_fused(&work, &to->block.box, 0);
    fused_result(&work, fused_load(&work, &local.view), &to->view);
    emit_map(p, device, &work);
}

static piece copy_to_new_piece(planner *p, const piece *from, int device) {
    piece copy = emit_piece(p, device, &from->block.box, from->view.type);
    emit_copy(p, from, &copy);
    return copy;
}

piece emit_move(planner *p, const piece *from, int device) {
    return from->block.device == device ? *from : copy_to_new_piece(p, from, device);
}

piece emit_dense(planner *p, const piece *from, int first) {
    return piece_is_dense(from, first) ? *from
                                       : copy_to_new_piece(p, from, (int)from->block.device);
}
