#include "plan/emit.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "kernels/map.h"
#include "ops/op_kernel.h"
#include "plan/chain.h"
#include "plan/traffic.h"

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

piece emit_piece(planner *p, int device, const box *b, yk_dtype type) {
    uint32_t extent[YK_MAX_RANK];
    narrow_extents(b, extent);
    uint64_t bytes = ROUND_UP((uint64_t)box_elements(b) * dtype_size(type), 16);
    int id = emit_storage(p, device, AREA_SCRATCH, bytes);
    return (piece){{device, *b}, view_dense(id, type, (int)b->rank, extent)};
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

view view_with_lead(const view *v, uint32_t stride) {
    view result = *v;
    result.stride[0] = stride;
    memcpy(result.stride + 1, v->stride, sizeof v->stride - sizeof v->stride[0]);
    return result;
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

void emit_kernel(planner *p, int device, bool built, launch *l, double work, uint64_t bytes) {
    if (!built) {
        planner_fail(p, YK_ERROR_MEMORY, "the host is out of memory");
    }
    p->unshared_source = l->source;
    XXH128_hash_t hash = XXH3_128bits(l->source, strlen(l->source));
    command c = {COMMAND_KERNEL, .bytes = bytes, .launch = ARENA_NEW(&p->plan->memory, launch, 1),
                 .source_hash = {hash.low64, hash.high64}, .inbox = -1};
    *c.launch = *l;
    c.launch->source = share_source(p, &c, l->source);
    free(p->unshared_source);
    p->unshared_source = NULL;
    add_action(p, device, c, p->current_role, work);
}

void emit_map(planner *p, int device, const fused *work) {
    double amount = ELEMENT_WORK * (double)fused_elements(work);
    if (!chain_extend(p, device, &(row_stage){.work = work}, amount)) {
        launch l;
        bool built = map_launch(&p->machine->devices[device].target, work, &l);
        traffic moved = {0};
        traffic_add_work(&moved, work, true);
        emit_kernel(p, device, built, &l, amount, moved.bytes);
    }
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
