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

static bool choose_by_name(const yk_context *yk, const placed_leaves *leaves, int *places) {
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
        for (int i = 0; i < leaves->count; i++) {
            if (!places[i] && filter_matches(filter.data, leaves->items[i].parameter->info.name)) {
                places[i] = PLACE_HOME + stage * yk->machine.device_count / count;
            }
        }
        text_free(&filter);
    }
    for (int i = 0; i < leaves->count; i++) {
        places[i] = places[i] ? places[i] : i > 0 ? places[i - 1] : PLACE_HOME;
    }
    return true;
}

static double forward_work(const program *p, int id) {
    const node *n = &p->nodes.items[id];
    if (n->backward || n->input_count == 0 || node_is_view(n)) {
        return 0;
    }
    if (n->op->kind != OP_KERNEL) {
        return n->batch_axis < 0 ? 0 : ELEMENT_WORK * (double)shape_elements(node_shape(n));
    }
    op_piece whole = {n, .output = box_whole(node_shape(n))};
    for (int i = 0; i < n->input_count; i++) {
        whole.inputs[i] = box_whole(node_shape(&p->nodes.items[n->inputs[i]]));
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

static int find_layers(const program *p, const placed_leaves *leaves, layer *layers, layer *total) {
    int count = 0;
    for (int i = 0; i < leaves->count; i++) {
        const placed_leaf *leaf = &leaves->items[i];
        if (i == 0 || !share_scope(leaf[-1].parameter->info.name, leaf->parameter->info.name)) {
            layers[count++].first_leaf = i;
        }
        int end = i + 1 < leaves->count ? leaf[1].node : p->nodes.count;
        double work = 1;
        for (int id = leaf->node; id < end; id++) {
            work += forward_work(p, id);
        }
        double bytes = (double)node_bytes(&p->nodes.items[leaf->node]);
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
    int count = find_layers(&yk->executor.program, leaves, layers, &total);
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

bool stages_choose(yk_context *yk, const placed_leaves *leaves, int *places) {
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
        const parameter *p = parameter_at(yk, i);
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
