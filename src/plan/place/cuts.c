/* Which device does which part of a task. */
#include "base/numbers.h"
#include "base/shape.h"
#include "plan/place/place.h"

#include <math.h>

static int stage_of(const planner *p, const node *n) {
    int alone = machine_only_worker(p->machine);
    return n->stage && alone >= 0 ? alone : n->stage - 1;
}

cuts cuts_of_elements(const planner *p, int id) {
    const node *n = planner_node(p, id);
    const note *known = &p->notes[id];
    return (cuts){n->batch_axis, n->batch_rows, known->split_axis, known->class_axis,
                  stage_of(p, n)};
}

/* A sum of all of a gradient's elements, such as its norm, is taken where they are merged. */
static const layout *owners_of_sum(const planner *p, const cuts *c, const placement *w) {
    const layout *owners = p->notes[w->anchor->inputs[0]].owners;
    bool whole = w->anchor->op->kind == OP_REDUCE && shape_elements(node_shape(w->anchor)) == 1;
    return whole && c->batch_loop < 0 ? owners : NULL;
}

/* Nodes that were fused away may be all that a task knows of the logits. */
static int class_loop_of(const planner *p, const task *t, const placement *w) {
    int root = p->notes[t->node].class_axis;
    int loop = root < 0 ? p->notes[w->output.node].class_loop : w->output.map.loop[root];
    for (int i = 0; loop < 0 && i < w->use_count; i++) {
        int axis = p->notes[w->uses[i].node].class_axis;
        loop = axis < 0 ? -1 : w->uses[i].map.loop[axis];
    }
    return loop;
}

cuts cuts_of_task(const planner *p, const task *t, const placement *w) {
    const node *n = planner_node(p, w->output.node);
    if (n->op->kind == OP_ACCUMULATE) {
        return (cuts){-1, 0, -1, -1, -1};
    }
    const node *inputs[NODE_MAX_INPUTS];
    for (int i = 0; i < n->input_count; i++) {
        inputs[i] = planner_node(p, n->inputs[i]);
    }
    cuts c = cuts_of_elements(p, w->output.node);
    if (w->anchor) {
        c.batch_loop = axes_batch_loop(&w->axes, n, inputs, &c.batch_rows);
        c.split_loop = p->notes[w->output.node].split_loop;
        c.owners = owners_of_sum(p, &c, w);
    } else if (n->op->kind == OP_ELEMENTWISE) {
        c.owners = p->notes[t->node].owners;
    }
    c.class_loop = c.owners ? -1 : class_loop_of(p, t, w);
    return c;
}

bool cuts_take_micro_batches(const planner *p, const cuts *c) {
    return planner_micro_batches(p) > 1 && c->batch_loop >= 0 && c->batch_rows > 1;
}

static void narrow(box *loops, int loop, int64_t first, int64_t end) {
    loops->start[loop] += first;
    loops->extent[loop] = end - first;
}

static int64_t class_boundary(int64_t extent, int tile, int tiles) {
    int64_t unit = extent / tiles >= 256 ? 64 : 1;
    return MIN(DIVIDE_UP(extent, unit) * tile / tiles * unit, extent);
}

typedef struct range {
    int64_t first;
    int64_t end;
} range;

/* A node's own rows may be groups of samples, so this takes the most on the way to its input. */
static int64_t samples_behind(const planner *p, const node *n) {
    int64_t most = 0;
    while (n) {
        most = MAX(most, n->batch_rows);
        const node *next = NULL;
        for (int i = 0; !next && i < n->input_count; i++) {
            const node *input = planner_node(p, n->inputs[i]);
            next = input->batch_axis >= 0 ? input : NULL;
        }
        n = next;
    }
    return most;
}

/* The first work on the batch says how many samples a device has. A stage has all of them. */
static void count_samples(planner *p, const placement *w, const cuts *c, int device, range own,
                          int64_t units) {
    uint64_t *samples = &p->plan->devices[device].samples;
    if (!p->counted_rows) {
        p->counted_node = w->output.node;
        p->counted_rows = samples_behind(p, planner_node(p, w->output.node));
    }
    if (c->stage >= 0) {
        *samples = (uint64_t)p->counted_rows;
    } else if (p->counted_node == w->output.node) {
        double unit = (double)p->counted_rows / (double)units;
        *samples += (uint64_t)(llround(unit * (double)own.end) - llround(unit * (double)own.first));
    }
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

static range units_of_device(const machine *m, const cuts *c, const slab *s, int device,
                             int64_t units) {
    range all = {0, units};
    if (c->split_loop >= 0 || c->stage >= 0) {
        return micro_batch_of(s, all);
    }
    return s->in_shares ? micro_batch_of(s, share_of(m, device, all))
                        : share_of(m, device, micro_batch_of(s, all));
}

static box part_of_device(planner *p, const placement *w, const cuts *c, const slab *s,
                          int device) {
    const machine *m = p->machine;
    box loops = box_whole(w->axes.loops);
    if (c->batch_loop >= 0) {
        int64_t units = s->units ? s->units : c->batch_rows;
        range own = units_of_device(m, c, s, device, units);
        int64_t unit = loops.extent[c->batch_loop] / units;
        narrow(&loops, c->batch_loop, own.first * unit, own.end * unit);
        if (c->split_loop < 0 && s->class_tile == 0 && p->cause.purpose == PURPOSE_COMPUTE) {
            count_samples(p, w, c, device, own, units);
        }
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

void cuts_place(planner *p, placement *w, const cuts *c, const slab *s) {
    w->split_loop = c->split_loop;
    if (c->owners) {
        w->want = WANT_VALUE_ONCE;
        for (int i = 0; i < c->owners->shards.count; i++) {
            const block *shard = &c->owners->shards.items[i];
            place_tiles(p, w, (int)shard->device, &shard->box);
        }
        return;
    }
    for (int device = 0; device < p->machine->device_count; device++) {
        if (c->stage < 0 || c->stage == device) {
            box loops = part_of_device(p, w, c, s, device);
            if (box_elements(&loops) > 0) {
                place_tiles(p, w, device, &loops);
            }
        }
    }
}

completeness cuts_completeness(const planner *p, const placement *w, const cuts *c) {
    bool cut_sum = false;
    for (int loop = 0; loop < w->axes.loops.rank; loop++) {
        for (int i = 0; place_is_summed(p, w, loop) && i < w->tiles.count; i++) {
            cut_sum |= w->tiles.items[i].box.extent[loop] != w->axes.loops.dims[loop];
        }
    }
    int shared_loop = c->split_loop >= 0 ? c->split_loop : c->batch_loop;
    if (!cut_sum) {
        return COMPLETE;
    }
    if (c->owners || c->stage >= 0) {
        return PARTIAL_OVER_ALL;
    }
    if (shared_loop < 0) {
        return PARTIAL_ON_EACH;
    }
    return place_is_summed(p, w, shared_loop) ? PARTIAL_OVER_ALL : PARTIAL_IN_SHARES;
}
