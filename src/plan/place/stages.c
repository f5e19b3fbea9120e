#include "plan/place/stages.h"

#include "base/filter.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "ops/op_kernel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NO_HOME PLACE_REPLICATED /* until a stage takes the parameter */

/* A leaf in the pipeline's order. */
typedef struct member {
    const parameter_leaf *leaf;
    int first_use; /* in the graph */
    int place;
} member;

typedef struct pipeline {
    const machine *machine;
    const graph *graph;
    member *members; /* sorted by their first use */
    int count;
    stage_remarks *remarks;
} pipeline;

const char *stages_next(const char *stages, text *filter) {
    size_t length = strcspn(stages, "|");
    text_add(filter, "%.*s", (int)length, stages);
    return stages[length] ? stages + length + 1 : NULL;
}

static void fill_stage(const pipeline *p, const char *filter, int place) {
    bool picks = false;
    bool gets = false;
    for (int i = 0; i < p->count; i++) {
        if (filter_matches(filter, p->members[i].leaf->name)) {
            picks = true;
            if (p->members[i].place == NO_HOME) {
                gets = true;
                p->members[i].place = place;
            }
        }
    }
    if (picks && !gets && !*p->remarks->shadowed) {
        (void)snprintf(p->remarks->shadowed, sizeof p->remarks->shadowed, "%s", filter);
    }
}

static bool choose_by_name(const pipeline *p, const char *stages) {
    int count = 1;
    for (const char *bar = strchr(stages, '|'); bar; bar = strchr(bar + 1, '|')) {
        count++;
    }
    for (int stage = 0; stages; stage++) {
        text filter = {0};
        stages = stages_next(stages, &filter);
        if (filter.failed) {
            text_free(&filter);
            return false;
        }
        fill_stage(p, filter.data, PLACE_HOME + stage * p->machine->device_count / count);
        text_free(&filter);
    }
    for (int i = 0; i < p->count; i++) {
        if (p->members[i].place == NO_HOME) {
            p->members[i].place = i > 0 ? p->members[i - 1].place : PLACE_HOME;
        }
    }
    return true;
}

static double forward_work(const graph *g, int id) {
    const node *n = graph_node(g, id);
    if (n->backward || n->input_count == 0 || node_is_view(n)) {
        return 0;
    }
    if (n->op->kind != OP_KERNEL) {
        return n->batch_axis < 0 ? 0 : ELEMENT_WORK * (double)shape_elements(node_shape(n));
    }
    op_piece whole = {n, .output = box_whole(node_shape(n))};
    for (int i = 0; i < n->input_count; i++) {
        whole.inputs[i] = box_whole(graph_shape(g, n->inputs[i]));
    }
    return n->op->kernel->work(&whole);
}

/* Parameters of one scope that follow each other, and the work up to the next layer. */
typedef struct layer {
    int first_leaf;
    double work;
    double bytes;
} layer;

static bool share_scope(const char *name, const char *other) {
    const char *dot = strrchr(name, '.');
    return dot && strncmp(name, other, (size_t)(dot - name) + 1) == 0;
}

static int find_layers(const pipeline *p, layer *layers, layer *total) {
    const graph *g = p->graph;
    int count = 0;
    for (int i = 0; i < p->count; i++) {
        const member *m = &p->members[i];
        if (i == 0 || !share_scope(m[-1].leaf->name, m->leaf->name)) {
            layers[count++].first_leaf = i;
        }
        int end = i + 1 < p->count ? m[1].first_use : g->count;
        double work = 1;
        for (int id = m->first_use; id < end; id++) {
            work += forward_work(g, id);
        }
        double bytes = (double)m->leaf->bytes;
        layers[count - 1].work += work;
        layers[count - 1].bytes += bytes;
        total->work += work;
        total->bytes += bytes;
    }
    layers[count].first_leaf = p->count;
    return count;
}

/* Sets `latest`, for each node, to the last stage whose forward work reads the node. A view or an
 * element-wise function of a weight passes its own readers on to the weight. */
static void find_latest_readers(const graph *g, const int16_t *stages, int16_t *latest) {
    for (int id = g->count - 1; id > NO_NODE; id--) {
        const node *n = graph_node(g, id);
        bool passes_on = n->batch_axis < 0 && (node_is_view(n) || n->op->kind == OP_ELEMENTWISE);
        int reader = passes_on ? latest[id] : stages[id];
        for (int i = 0; !n->backward && i < n->input_count; i++) {
            latest[n->inputs[i]] = (int16_t)MAX(latest[n->inputs[i]], reader);
        }
    }
}

/* A frozen parameter that a later layer reads too will have a replica there (see readers.h), so its
 * bytes count again for the last such layer. Here each layer stands for a stage. */
static bool add_replica_bytes(const pipeline *p, layer *layers, int count, layer *total) {
    const graph *g = p->graph;
    int16_t *stages = calloc(2 * (size_t)g->count, sizeof *stages);
    if (!stages) {
        return false;
    }
    for (int i = 0; i < count; i++) {
        for (int leaf = layers[i].first_leaf; leaf < layers[i + 1].first_leaf; leaf++) {
            stages[p->members[leaf].leaf->recorded] = (int16_t)MIN(STAGE_FIRST + i, INT16_MAX);
        }
    }
    stages_spread(g, stages);
    int16_t *latest = stages + g->count;
    find_latest_readers(g, stages, latest);
    for (const member *m = p->members; m < p->members + p->count; m++) {
        int id = m->leaf->recorded;
        if (m->leaf->frozen && latest[id] > stages[id]) {
            layers[latest[id] - STAGE_FIRST].bytes += (double)m->leaf->bytes;
            total->bytes += (double)m->leaf->bytes;
        }
    }
    free(stages);
    return true;
}

/* Each layer goes to the device whose share holds its middle, but none is left without one. Bytes
 * count beside work as the parameters come to fill the devices. */
static bool balance(const pipeline *p) {
    layer *layers = calloc((size_t)p->count + 1, sizeof *layers);
    if (!layers) {
        return false;
    }
    layer total = {0};
    int count = find_layers(p, layers, &total);
    if (!add_replica_bytes(p, layers, count, &total)) {
        free(layers);
        return false;
    }
    int workers[YK_MAX_DEVICES] = {0};
    int worker_count = 0;
    double memory = 0;
    for (int d = 0; d < p->machine->device_count; d++) {
        if (p->machine->devices[d].share > 0) {
            workers[worker_count++] = d;
            memory += (double)machine_capacity(p->machine, d);
        }
    }
    double by_bytes = MIN(4 * total.bytes / memory, 1);
    double done = 0;
    int stage = 0;
    double stage_end = p->machine->devices[workers[0]].share;
    for (int i = 0; i < count; i++) {
        double cost =
            (1 - by_bytes) * layers[i].work / total.work + by_bytes * layers[i].bytes / total.bytes;
        bool moves_on = done + cost / 2 > stage_end || count - i < worker_count - stage;
        if (i > 0 && stage + 1 < worker_count && moves_on) {
            stage_end += p->machine->devices[workers[++stage]].share;
        }
        done += cost;
        for (int leaf = layers[i].first_leaf; leaf < layers[i + 1].first_leaf; leaf++) {
            p->members[leaf].place = PLACE_HOME + workers[stage];
        }
    }
    free(layers);
    p->remarks->layers = count;
    p->remarks->workers = worker_count;
    return true;
}

static int compare_uses(const void *first, const void *second) {
    const member *a = first;
    const member *b = second;
    return a->first_use != b->first_use ? a->first_use - b->first_use
                                        : a->leaf->node - b->leaf->node;
}

/* A model may name all its parameters before it computes, so what counts is where each meets the
 * batch. */
static bool sort_by_first_use(const pipeline *p) {
    const graph *g = p->graph;
    int *uses = calloc((size_t)g->count, sizeof *uses);
    if (!uses) {
        return false;
    }
    for (int id = g->count - 1; id > NO_NODE; id--) {
        const node *n = graph_node(g, id);
        int use = n->batch_axis < 0 && !n->backward && uses[id] ? uses[id] : id;
        for (int i = 0; i < n->input_count; i++) {
            int *first = &uses[n->inputs[i]];
            *first = *first ? MIN(*first, use) : use;
        }
    }
    for (member *m = p->members; m < p->members + p->count; m++) {
        int id = m->leaf->recorded;
        bool meets_batch = uses[id] && graph_node(g, uses[id])->batch_axis >= 0;
        m->first_use = meets_batch ? uses[id] : id;
    }
    free(uses);
    qsort(p->members, (size_t)p->count, sizeof(member), compare_uses);
    return true;
}

bool stages_choose(const placement_rules *rules, const graph *g, const parameter_leaves *leaves,
                   int *places, stage_remarks *remarks) {
    *remarks = (stage_remarks){0};
    pipeline p = {rules->machine, g, calloc((size_t)leaves->count + 1, sizeof(member)),
                  leaves->count, remarks};
    if (!p.members) {
        return false;
    }
    for (int i = 0; i < p.count; i++) {
        p.members[i] = (member){&leaves->items[i], .place = NO_HOME};
    }
    const char *named = rules->options->stages;
    bool done = sort_by_first_use(&p) && (named ? choose_by_name(&p, named) : balance(&p));
    for (int i = 0; done && i < p.count; i++) {
        places[p.members[i].leaf - leaves->items] = p.members[i].place;
    }
    free(p.members);
    return done;
}

/* A single number, such as a clipping factor, goes to the tensor that it meets. */
static int16_t stage_of_inputs(const graph *g, const node *n, const int16_t *stages) {
    int16_t last[2] = {0};
    for (int i = 0; i < n->input_count; i++) {
        bool many = shape_elements(graph_shape(g, n->inputs[i])) > 1;
        last[many] = (int16_t)MAX(last[many], stages[n->inputs[i]]);
    }
    return (int16_t)(last[1] ? last[1] : last[0]);
}

void stages_spread(const graph *g, int16_t *stages) {
    for (int id = NO_NODE + 1; id < g->count; id++) {
        const record *r = graph_record(g, id);
        if (r->node.op->kind != OP_STORED) {
            stages[id] = (int16_t)(stages[r->origin] ? stages[r->origin]
                                                     : stage_of_inputs(g, &r->node, stages));
        }
    }
    /* Work on the batch that uses no parameter goes to the stage that needs it. */
    for (int id = g->count - 1; id > NO_NODE; id--) {
        const node *n = graph_node(g, id);
        for (int i = 0; i < n->input_count; i++) {
            if (!stages[n->inputs[i]] && graph_node(g, n->inputs[i])->batch_axis >= 0) {
                stages[n->inputs[i]] = stages[id];
            }
        }
    }
}
