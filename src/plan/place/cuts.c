#include "plan/place/cuts.h"

#include "base/numbers.h"
#include "base/shape.h"

static int stage_of(const machine *m, const node *n) {
    if (n->stage == STAGE_NONE) {
        return NONE;
    }
    int alone = machine_only_worker(m);
    return alone >= 0 ? alone : n->stage - STAGE_FIRST;
}

cuts cuts_of_elements(const rewritten_program *r, int id) {
    const node *n = program_node(&r->program, id);
    const note *known = &r->notes[id];
    return (cuts){n->batch_axis, n->batch_rows, known->split_axis, known->class_axis,
                  stage_of(r->machine, n)};
}

/* A sum of all of a gradient's elements, such as its norm, is taken where they are merged. */
static const layout *owners_of_sum(const ownership *found, const cuts *c, const loop_nest *w) {
    const layout *owners = found[w->anchor->inputs[0]].owners;
    bool whole = w->anchor->op->kind == OP_REDUCE && shape_elements(node_shape(w->anchor)) == 1;
    return whole && c->batch_loop < 0 ? owners : NULL;
}

/* Nodes that were fused away may be all that a task knows of the logits. */
static int class_loop_of(const rewritten_program *r, const task *t, const loop_nest *w) {
    int root = r->notes[t->node].class_axis;
    int loop = root < 0 ? r->notes[w->output.node].class_loop : w->output.map.loop[root];
    for (int i = 0; loop < 0 && i < w->use_count; i++) {
        int axis = r->notes[w->uses[i].node].class_axis;
        loop = axis < 0 ? -1 : w->uses[i].map.loop[axis];
    }
    return loop;
}

cuts cuts_of_task(const rewritten_program *r, const ownership *found, const task *t,
                  const loop_nest *w) {
    const node *n = program_node(&r->program, w->output.node);
    if (n->op->kind == OP_ACCUMULATE) {
        return (cuts){-1, 0, -1, -1, -1};
    }
    const node *inputs[NODE_MAX_INPUTS];
    for (int i = 0; i < n->input_count; i++) {
        inputs[i] = program_node(&r->program, n->inputs[i]);
    }
    cuts c = cuts_of_elements(r, w->output.node);
    if (w->anchor) {
        c.batch_loop = axes_batch_loop(&w->axes, n, inputs, &c.batch_rows);
        c.split_loop = r->notes[w->output.node].split_loop;
        c.owners = owners_of_sum(found, &c, w);
    } else if (n->op->kind == OP_ELEMENTWISE) {
        c.owners = found[t->node].owners;
    }
    c.class_loop = c.owners ? -1 : class_loop_of(r, t, w);
    return c;
}

bool cuts_take_micro_batches(const program *p, const cuts *c) {
    return program_micro_batches(p) > 1 && c->batch_loop >= 0 && c->batch_rows > 1;
}

static void narrow(box *loops, int loop, int64_t first, int64_t end) {
    loops->start[loop] += first;
    loops->extent[loop] = end - first;
}

static int64_t class_boundary(int64_t extent, int tile, int tiles) {
    int64_t unit = extent / tiles >= 256 ? 64 : 1;
    return MIN(DIVIDE_UP(extent, unit) * tile / tiles * unit, extent);
}

static range share_of(const machine *m, int device, range all) {
    return (range){all.first + machine_first_row(m, device, all.end - all.first),
                   all.first + machine_first_row(m, device + 1, all.end - all.first)};
}

static range micro_batch_of(const slab *s, range all) {
    int64_t count = all.end - all.first;
    return s->batches ? (range){all.first + count * s->batch / s->batches,
                                all.first + count * (s->batch + 1) / s->batches}
                      : all;
}

int64_t cuts_count_units(const cuts *c, const slab *s) {
    return s->units ? s->units : c->batch_rows;
}

range cuts_units_of_device(const machine *m, const cuts *c, const slab *s, int device) {
    range all = {0, cuts_count_units(c, s)};
    if (c->split_loop >= 0 || c->stage >= 0) {
        return micro_batch_of(s, all);
    }
    return s->in_shares ? micro_batch_of(s, share_of(m, device, all))
                        : share_of(m, device, micro_batch_of(s, all));
}

box cuts_part_of_device(const machine *m, const loop_nest *w, const cuts *c, const slab *s,
                        int device) {
    box loops = box_whole(w->axes.loops);
    if (c->batch_loop >= 0) {
        range own = cuts_units_of_device(m, c, s, device);
        int64_t unit = loops.extent[c->batch_loop] / cuts_count_units(c, s);
        narrow(&loops, c->batch_loop, own.first * unit, own.end * unit);
    }
    if (c->split_loop >= 0 && c->stage < 0) {
        int64_t extent = loops.extent[c->split_loop];
        narrow(&loops, c->split_loop, machine_first_class(m, device, extent),
               machine_first_class(m, device + 1, extent));
    }
    if (s->class_tiles > 1) {
        int64_t extent = loops.extent[c->class_loop];
        narrow(&loops, c->class_loop, class_boundary(extent, s->class_tile, s->class_tiles),
               class_boundary(extent, s->class_tile + 1, s->class_tiles));
    }
    return loops;
}
