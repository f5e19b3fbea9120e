#include "plan/lower/traffic.h"

#include "base/shape.h"

uint64_t traffic_bytes(yk_dtype type, uint64_t elements) {
    return type == VIEW_SIGNS ? elements / 8 : dtype_bytes(type, elements);
}

static void add(traffic *t, const view *v, uint64_t elements, bool written) {
    for (int i = 0; !written && i < t->count; i++) {
        if (t->seen[i].storage == v->storage &&
            (t->seen[i].written || t->seen[i].offset == v->offset)) {
            return;
        }
    }
    if (t->count < TRAFFIC_MAX_VIEWS) {
        t->seen[t->count].storage = v->storage;
        t->seen[t->count].offset = v->offset;
        t->seen[t->count++].written = written;
    }
    t->bytes += traffic_bytes(v->type, elements);
}

void traffic_add_read(traffic *t, const view *v, uint64_t elements) {
    add(t, v, elements, false);
}

void traffic_add_write(traffic *t, const view *v, uint64_t elements) {
    add(t, v, elements, true);
}

void traffic_add_work(traffic *t, const fused *work, bool stores) {
    const expression *e = &work->expression;
    for (const term *next = e->terms; next < e->terms + e->term_count; next++) {
        if (next->kind == TERM_LOAD) {
            const view *v = &work->operands[next->operand];
            traffic_add_read(t, v, fused_elements_of(work, v));
        }
    }
    for (int i = 0; stores && i < e->result_count; i++) {
        traffic_add_write(t, &work->outputs[i], fused_elements_of(work, &work->outputs[i]));
    }
}
