/* Turns tasks into jobs, in the order in which they run. Tasks that hand each other the same
 * samples, or the same classes, form a stream, which runs on one micro-batch or tile after the
 * other.
 *
 * A task that needs more than its own slab of another's result starts a later stream, so cutting
 * never changes a result. It only saves less. */
#include "plan/place/place.h"

#include "base/numbers.h"
#include "plan/place/cuts.h"
#include "plan/views.h"

typedef enum direction { BATCH, CLASSES, DIRECTIONS } direction;

typedef struct edge {
    int producer;
    bool aligned[DIRECTIONS];
} edge;

typedef struct vertex {
    const task *task;
    cuts cuts;
    LIST(edge) edges;
    bool member[DIRECTIONS];
    int result_axis[DIRECTIONS]; /* of its result, or -1 if it sums over the loop */
    int level;
    int stream[DIRECTIONS]; /* one of its members, once find_stream has settled it */
    bool ordered;
    bool heavy; /* a kernel is among its ancestors */
    int leg;
} vertex;

typedef struct orderer {
    const rewritten_program *rewritten;
    const program *program; /* the rewritten one */
    const ownership *ownerships;
    arena *memory;
    int count;
    vertex *vertices;
    int *producers; /* for each node, the vertex that computes it, or NONE */
    job_list jobs;
    int whole_batch_node;
} orderer;

/* Where an axis of a task's result lies in a view of it, if every view on the way can be cut there
 * into as many parts as `parts` or `other_parts`. Else -1. */
static int axis_in_view(const program *p, int id, int axis, int64_t parts, int64_t other_parts) {
    const node *n = program_node(p, id);
    if (!node_is_view(n)) {
        return axis;
    }
    axis = axis_in_view(p, n->inputs[0], axis, parts, other_parts);
    axis = axis < 0 ? -1 : view_follow_axis(n, program_node(p, n->inputs[0]), axis);
    return axis >= 0 && (n->dims[axis] % parts == 0 || n->dims[axis] % other_parts == 0) ? axis
                                                                                         : -1;
}

static bool is_aligned(const orderer *o, const vertex *from, const vertex *to, const loop_nest *w,
                       const use *u, direction along) {
    if (!from->member[along] || !to->member[along] || from->result_axis[along] < 0) {
        return false;
    }
    const cuts *given = &from->cuts;
    const cuts *taken = &to->cuts;
    int loop = along == BATCH ? taken->batch_loop : taken->class_loop;
    int64_t parts = given->batch_rows;
    int64_t other_parts = taken->batch_rows;
    if (along == CLASSES) {
        parts = other_parts = w->axes.loops.dims[loop];
        if (program_node(o->program, from->task->node)->dims[from->result_axis[along]] != parts ||
            (given->split_loop == given->class_loop) != (taken->split_loop == loop)) {
            return false;
        }
    }
    int axis = axis_in_view(o->program, u->node, from->result_axis[along], parts, other_parts);
    return axis >= 0 && u->map.loop[axis] == loop;
}

static void add_vertex(orderer *o, const task *t, const cuts *c) {
    const program *p = o->program;
    const node *n = program_node(p, t->node);
    loop_nest w;
    loops_of_task(p, t, &w);
    vertex *v = &o->vertices[o->count];
    *v = (vertex){t, *c, .stream = {o->count, o->count}};
    v->member[BATCH] = cuts_take_micro_batches(p, c);
    v->member[CLASSES] = c->class_loop >= 0;
    v->result_axis[BATCH] = axes_find(&w.output.map, n->rank, c->batch_loop);
    v->result_axis[CLASSES] = axes_find(&w.output.map, n->rank, c->class_loop);
    v->heavy = w.anchor && w.anchor->op->kind == OP_KERNEL;
    for (int i = 0; i < w.use_count; i++) {
        edge e = {o->producers[program_base(p, w.uses[i].node)]};
        if (e.producer != NONE) {
            const vertex *from = &o->vertices[e.producer];
            e.aligned[BATCH] = is_aligned(o, from, v, &w, &w.uses[i], BATCH);
            e.aligned[CLASSES] = is_aligned(o, from, v, &w, &w.uses[i], CLASSES);
            v->heavy |= from->heavy;
            LIST_ADD(o->memory, v->edges, e);
        }
    }
    o->producers[t->node] = o->count++;
}

/* A sum over slabs is whole only after its stream, so its epilogue cannot be part of that. */
static void add_task(orderer *o, const task *t) {
    const program *p = o->program;
    loop_nest w;
    loops_of_task(p, t, &w);
    cuts c = cuts_of_task(o->rewritten, o->ownerships, t, &w);
    bool sums_slabs = (cuts_take_micro_batches(p, &c) && loops_is_summed(p, &w, c.batch_loop)) ||
                      (c.class_loop >= 0 && loops_is_summed(p, &w, c.class_loop));
    if (sums_slabs && t->anchor != t->node) {
        job halves[2];
        loops_separate_epilogue(p, &w, &(job){t, c}, o->memory, halves);
        add_vertex(o, halves[0].task, &c);
        add_task(o, halves[1].task);
    } else {
        add_vertex(o, t, &c);
    }
}

static int barrier(const orderer *o, const edge *e, direction along) {
    return o->vertices[e->producer].member[along] && !e->aligned[along];
}

/* As early as their passes allow. */
static void level_classes(orderer *o) {
    for (vertex *v = o->vertices; v < o->vertices + o->count; v++) {
        const task *t = v->task;
        v->level =
            v->member[CLASSES] ? o->rewritten->notes[t->anchor < 0 ? t->node : t->anchor].pass : 0;
        for (const edge *e = v->edges.items; e < v->edges.items + v->edges.count; e++) {
            v->level = MAX(v->level, o->vertices[e->producer].level + barrier(o, e, CLASSES));
        }
    }
}

/* As late as possible, counted from the end, so that forward stays with its backward. */
static void level_batch(orderer *o) {
    for (vertex *v = o->vertices; v < o->vertices + o->count; v++) {
        v->level = v->member[BATCH] ? 0 : -1;
    }
    for (const vertex *v = o->vertices + o->count; v-- > o->vertices;) {
        for (int i = 0; v->level >= 0 && i < v->edges.count; i++) {
            vertex *from = &o->vertices[v->edges.items[i].producer];
            int waits = barrier(o, &v->edges.items[i], BATCH);
            from->level = MAX(from->level, v->level + waits);
            if (waits && from->heavy) {
                o->whole_batch_node = o->rewritten->notes[from->task->node].source;
            }
        }
    }
}

static int find_stream(orderer *o, int index, direction along) {
    int root = index;
    while (o->vertices[root].stream[along] != root) {
        root = o->vertices[root].stream[along];
    }
    o->vertices[index].stream[along] = root;
    return root;
}

static void join_streams(orderer *o, direction along) {
    for (int i = 0; i < o->count; i++) {
        const vertex *v = &o->vertices[i];
        for (const edge *e = v->edges.items; e < v->edges.items + v->edges.count; e++) {
            if (e->aligned[along] && o->vertices[e->producer].level == v->level) {
                int first = find_stream(o, e->producer, along);
                int second = find_stream(o, i, along);
                o->vertices[MAX(first, second)].stream[along] = MIN(first, second);
            }
        }
    }
    for (int i = 0; i < o->count; i++) {
        find_stream(o, i, along);
        o->vertices[i].ordered = false;
    }
}

static void append_stream(orderer *o, const index_list *streams, int stream, direction along,
                          index_list *order) {
    if (o->vertices[stream].ordered) {
        return;
    }
    o->vertices[stream].ordered = true;
    const index_list *members = &streams[stream];
    for (int i = 0; i < members->count; i++) {
        const vertex *v = &o->vertices[members->items[i]];
        for (const edge *e = v->edges.items; e < v->edges.items + v->edges.count; e++) {
            append_stream(o, streams, o->vertices[e->producer].stream[along], along, order);
        }
    }
    for (int i = 0; i < members->count; i++) {
        LIST_ADD(o->memory, *order, members->items[i]);
    }
}

/* Puts each stream where its first member stood, after what it needs. */
static index_list gather_streams(orderer *o, const index_list *before, direction along) {
    join_streams(o, along);
    index_list *streams = ARENA_NEW(o->memory, index_list, o->count);
    for (int i = 0; i < before->count; i++) {
        int index = before->items[i];
        LIST_ADD(o->memory, streams[o->vertices[index].stream[along]], index);
    }
    index_list order = {0};
    for (int i = 0; i < before->count; i++) {
        append_stream(o, streams, o->vertices[before->items[i]].stream[along], along, &order);
    }
    return order;
}

static int run_length(const orderer *o, const int *order, int count, direction along) {
    int length = 1;
    while (length < count &&
           o->vertices[order[length]].stream[along] == o->vertices[order[0]].stream[along]) {
        length++;
    }
    return length;
}

static int count_class_tiles(const orderer *o, const int *order, int count) {
    int tiles = 1;
    for (int i = 0; i < count; i++) {
        int id = o->vertices[order[i]].task->node;
        if (o->vertices[order[i]].member[CLASSES] && o->rewritten->notes[id].class_axis >= 0) {
            tiles = MAX(tiles, rewritten_class_tiles(o->rewritten, id));
        }
    }
    return tiles;
}

static void add_leg(orderer *o, const int *order, int count, int leg, slab s) {
    for (int length; count > 0; order += length, count -= length) {
        length = run_length(o, order, count, CLASSES);
        s.class_tiles = count_class_tiles(o, order, length);
        for (s.class_tile = 0; s.class_tile < s.class_tiles; s.class_tile++) {
            for (int i = 0; i < length; i++) {
                if (o->vertices[order[i]].leg == leg) {
                    LIST_ADD(o->memory, o->jobs,
                             (job){o->vertices[order[i]].task, o->vertices[order[i]].cuts, s});
                }
            }
        }
    }
}

/* A micro-batch goes up the stages and comes down again. */
static int earliest_leg(const orderer *o, const vertex *v) {
    int stages = o->rewritten->machine->device_count;
    int stage = v->cuts.stage;
    bool backward = program_node(o->program, v->task->node)->backward;
    int leg = stage < 0 ? 0 : backward ? 2 * (stages - 1) - stage : stage;
    for (const edge *e = v->edges.items; e < v->edges.items + v->edges.count; e++) {
        const vertex *from = &o->vertices[e->producer];
        if (from->stream[BATCH] == v->stream[BATCH]) {
            leg = MAX(leg, from->leg + (from->cuts.stage != stage));
        }
    }
    return leg;
}

/* A pass over classes has one leg, or all its tiles would wait for the next. Gives the last leg. */
static int number_legs(orderer *o, const int *order, int count) {
    int last = 0;
    for (int length; count > 0; order += length, count -= length) {
        length = run_length(o, order, count, CLASSES);
        int leg = 0;
        for (int i = 0; i < length; i++) {
            leg = MAX(leg, earliest_leg(o, &o->vertices[order[i]]));
        }
        for (int i = 0; i < length; i++) {
            o->vertices[order[i]].leg = leg;
        }
        last = MAX(last, leg);
    }
    return last;
}

/* Where devices share the batch, a micro-batch has some for each: a smaller one would leave devices
 * idle, and save nothing. Split and staged work needs its samples in one run. */
static slab cut_stream(const orderer *o, const int *order, int count) {
    slab s = {.in_shares = true};
    bool staged = false;
    for (int i = 0; i < count; i++) {
        const cuts *c = &o->vertices[order[i]].cuts;
        s.units = common_divisor(c->batch_rows, s.units);
        s.in_shares &= c->split_loop < 0 && c->stage < 0;
        staged |= c->stage >= 0;
    }
    int64_t most =
        staged ? s.units : DIVIDE_UP(s.units, machine_count_workers(o->rewritten->machine));
    s.batches = (int)MIN(most, program_micro_batches(o->program));
    return s.batches > 1 ? s : (slab){.batches = 1};
}

/* At each tick every micro-batch in flight takes its next leg, so that each stage has one forward
 * and one backward to do, and needs only what the last tick gave. */
static void add_micro_batches(orderer *o, const int *order, int count) {
    slab s = cut_stream(o, order, count);
    int last_leg = number_legs(o, order, count);
    for (int tick = 0; tick < s.batches + last_leg; tick++) {
        for (int leg = MIN(tick, last_leg); leg >= 0 && tick - leg < s.batches; leg--) {
            s.batch = tick - leg;
            add_leg(o, order, count, leg, s);
        }
    }
}

placed_program place_program(workspace *space, const rewritten_program *r) {
    const program *p = &r->program;
    arena *memory = &space->scratch;
    orderer o = {r,
                 p,
                 find_owners(r->machine, p, memory),
                 memory,
                 .vertices = ARENA_NEW(memory, vertex, 2 * r->tasks.count),
                 .producers = program_new_marks(p, memory),
                 .whole_batch_node = NONE};
    for (int i = 0; i < r->tasks.count; i++) {
        if (program_node(p, r->tasks.items[i].node)->op->kind != OP_UPDATE) {
            add_task(&o, &r->tasks.items[i]);
        }
    }
    index_list order = {0};
    for (int i = 0; i < o.count; i++) {
        LIST_ADD(memory, order, i);
    }
    level_classes(&o);
    order = gather_streams(&o, &order, CLASSES);
    level_batch(&o);
    order = gather_streams(&o, &order, BATCH);

    for (int at = 0, length; at < order.count; at += length) {
        const int *rest = order.items + at;
        if (o.vertices[rest[0]].member[BATCH]) {
            length = run_length(&o, rest, order.count - at, BATCH);
            add_micro_batches(&o, rest, length);
            continue;
        }
        for (length = 1; at + length < order.count && !o.vertices[rest[length]].member[BATCH];) {
            length++;
        }
        add_leg(&o, rest, length, 0, (slab){0});
    }
    return (placed_program){r, o.jobs, o.whole_batch_node};
}
