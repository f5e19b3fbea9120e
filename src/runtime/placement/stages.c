/* A pipeline's stages. Parameters have homes, and work runs at the last home among its inputs. */
#include "base/filter.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "ops/op_kernel.h"
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

const char *stages_next(const char *stages, text *filter) {
    size_t length = strcspn(stages, "|");
    text_add(filter, "%.*s", (int)length, stages);
    return stages[length] ? stages + length + 1 : NULL;
}

/* Without this, a stage whose filter an earlier one covers would go unnoticed. */
static void tell_of_shadowed_stage(yk_context *yk, const char *filter) {
    if (!yk->placement.trying && !yk->placement.told_of_stage) {
        yk->placement.told_of_stage = true;
        context_notice(yk,
                       "the stage \"%.200s\" is empty, since earlier ones take all that it picks; "
                       "leave that out of them with \"!\"",
                       filter);
    }
}

static void fill_stage(yk_context *yk, const placed_leaves *leaves, const char *filter, int place,
                       int *places) {
    bool picks = false;
    bool gets = false;
    for (int i = 0; i < leaves->count; i++) {
        if (filter_matches(filter, leaves->items[i].parameter->info.name)) {
            picks = true;
            gets |= !places[i];
            places[i] = places[i] ? places[i] : place;
        }
    }
    if (picks && !gets) {
        tell_of_shadowed_stage(yk, filter);
    }
}

static bool choose_by_name(yk_context *yk, const placed_leaves *leaves, int *places) {
    const char *stages = yk->placement.options.stages;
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
        fill_stage(yk, leaves, filter.data, PLACE_HOME + stage * yk->machine.device_count / count,
                   places);
        text_free(&filter);
    }
    for (int i = 0; i < leaves->count; i++) {
        places[i] = places[i] ? places[i] : i > 0 ? places[i - 1] : PLACE_HOME;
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

static int find_layers(const graph *g, const placed_leaves *leaves, layer *layers, layer *total) {
    int count = 0;
    for (int i = 0; i < leaves->count; i++) {
        const placed_leaf *leaf = &leaves->items[i];
        if (i == 0 || !share_scope(leaf[-1].parameter->info.name, leaf->parameter->info.name)) {
            layers[count++].first_leaf = i;
        }
        int end = i + 1 < leaves->count ? leaf[1].first_use : g->count;
        double work = 1;
        for (int id = leaf->first_use; id < end; id++) {
            work += forward_work(g, id);
        }
        double bytes = (double)node_bytes(graph_node(g, leaf->parameter->value.node));
        layers[count - 1].work += work;
        layers[count - 1].bytes += bytes;
        total->work += work;
        total->bytes += bytes;
    }
    layers[count].first_leaf = leaves->count;
    return count;
}

static void tell_of_idle_devices(yk_context *yk, int layers, int workers) {
    if (layers < workers && !yk->placement.trying && !yk->placement.checked) {
        context_notice(yk, "the pipeline has %d layer%s for %d devices, so some are idle", layers,
                       layers == 1 ? "" : "s", workers);
    }
}

/* Each layer goes to the device whose share holds its middle, but none is left without one. Bytes
 * count beside work as the parameters come to fill the devices. */
static bool balance(yk_context *yk, const placed_leaves *leaves, int *places) {
    layer *layers = calloc((size_t)leaves->count + 1, sizeof *layers);
    if (!layers) {
        return false;
    }
    layer total = {0};
    int count = find_layers(&yk->graph, leaves, layers, &total);
    int workers[YK_MAX_DEVICES] = {0};
    int worker_count = 0;
    double memory = 0;
    for (int d = 0; d < yk->machine.device_count; d++) {
        if (yk->machine.devices[d].share > 0) {
            workers[worker_count++] = d;
            memory += (double)yk->machine.devices[d].memory_bytes;
        }
    }
    double by_bytes = MIN(4 * total.bytes / memory, 1);
    double done = 0;
    int stage = 0;
    double stage_end = yk->machine.devices[workers[0]].share;
    for (int i = 0; i < count; i++) {
        double cost =
            (1 - by_bytes) * layers[i].work / total.work + by_bytes * layers[i].bytes / total.bytes;
        bool moves_on = done + cost / 2 > stage_end || count - i < worker_count - stage;
        if (i > 0 && stage + 1 < worker_count && moves_on) {
            stage_end += yk->machine.devices[workers[++stage]].share;
        }
        done += cost;
        for (int leaf = layers[i].first_leaf; leaf < layers[i + 1].first_leaf; leaf++) {
            places[leaf] = PLACE_HOME + workers[stage];
        }
    }
    free(layers);
    tell_of_idle_devices(yk, count, worker_count);
    return true;
}

static int compare_uses(const void *first, const void *second) {
    const placed_leaf *a = first;
    const placed_leaf *b = second;
    return a->first_use != b->first_use ? a->first_use - b->first_use : a->node - b->node;
}

/* A model may name all its parameters before it computes, so what counts is where each meets the
 * batch. The graph tells, and not the program, which lacks what reads have computed. */
static bool sort_by_first_use(const graph *g, const placed_leaves *leaves) {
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
    for (placed_leaf *leaf = leaves->items; leaf < leaves->items + leaves->count; leaf++) {
        int id = leaf->parameter->value.node;
        bool meets_batch = uses[id] && graph_node(g, uses[id])->batch_axis >= 0;
        leaf->first_use = meets_batch ? uses[id] : id;
    }
    free(uses);
    qsort(leaves->items, (size_t)leaves->count, sizeof(placed_leaf), compare_uses);
    return true;
}

bool stages_choose(yk_context *yk, const placed_leaves *leaves, int *places) {
    if (!sort_by_first_use(&yk->graph, leaves)) {
        return false;
    }
    return yk->placement.options.stages ? choose_by_name(yk, leaves, places)
                                        : balance(yk, leaves, places);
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

bool stages_mark(yk_context *yk) {
    const graph *g = &yk->graph;
    int16_t *stages = calloc((size_t)g->count, sizeof *stages);
    if (!stages) {
        return false;
    }
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        if (p->value.step == g->step && p->place.where >= PLACE_HOME) {
            stages[p->value.node] = (int16_t)(p->place.where - PLACE_HOME + 1);
        }
    }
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
    executor *e = &yk->executor;
    for (int id = 0; id < e->program.nodes.count; id++) {
        e->program.nodes.items[id].stage = stages[e->ids.items[id]];
    }
    free(stages);
    return true;
}
