#include "plan/spread.h"

#include "base/numbers.h"

#include <stdlib.h>
#include <string.h>

typedef struct stretch {
    int64_t device;
    int64_t start;
    int64_t end;
} stretch;

static int compare_stretches(const void *a, const void *b) {
    const stretch *x = a;
    const stretch *y = b;
    int64_t order = x->device != y->device ? x->device - y->device : x->start - y->start;
    return (order > 0) - (order < 0);
}

/* Tiles and micro-batches may cover a position several times, and it counts once. */
static void count_rows(const layout *l, int axis, stretch *stretches, int devices, int64_t *rows) {
    for (int i = 0; i < l->blocks.count; i++) {
        const block *b = &l->blocks.items[i];
        stretches[i] = b->box.rank == 0
                           ? (stretch){b->device, 0, 1}
                           : (stretch){b->device, b->box.start[axis], box_end(&b->box, axis)};
    }
    qsort(stretches, (size_t)l->blocks.count, sizeof *stretches, compare_stretches);
    memset(rows, 0, (size_t)devices * sizeof *rows);
    int64_t reached = 0; /* on this stretch's device */
    for (const stretch *s = stretches; s < stretches + l->blocks.count; s++) {
        reached = s > stretches && s[-1].device == s->device ? reached : 0;
        rows[s->device] += MAX(s->end - MAX(s->start, reached), 0);
        reached = MAX(reached, s->end);
    }
}

static int count_holders(const int64_t *rows, int devices, int64_t fewer_than) {
    int holders = 0;
    for (int d = 0; d < devices; d++) {
        holders += rows[d] > 0 && rows[d] < fewer_than;
    }
    return holders;
}

bool spread_of_layout(const layout *l, yk_shape shape, int devices, spread *result) {
    if (l->owners_only) {
        result->kind = SPREAD_REPLICATED;
        result->axis = 0;
        for (int d = 0; d < devices; d++) {
            result->rows[d] = shape.rank > 0 ? shape.dims[0] : 1;
        }
        return true;
    }
    stretch *stretches = calloc((size_t)l->blocks.count + 1, sizeof *stretches);
    if (!stretches) {
        return false;
    }
    bool split = false;
    for (int axis = 0; axis < shape.rank && !split; axis++) {
        count_rows(l, axis, stretches, devices, result->rows);
        split = count_holders(result->rows, devices, shape.dims[axis]) > 0;
        result->axis = axis;
    }
    if (!split) {
        count_rows(l, result->axis = 0, stretches, devices, result->rows);
    }
    free(stretches);
    int holders = count_holders(result->rows, devices, INT64_MAX);
    if (holders <= 1) {
        result->kind = holders ? SPREAD_SINGLE : SPREAD_NOWHERE;
    } else if (l->merging.completeness == PARTIAL_OVER_ALL) {
        result->kind = SPREAD_PARTIAL;
    } else {
        result->kind = split ? SPREAD_SPLIT : SPREAD_REPLICATED;
    }
    return true;
}

static void add_work(const plan *p, spread *all) {
    for (int d = 0; d < p->device_count; d++) {
        for (int i = 0; i < p->devices[d].commands.count; i++) {
            const command *c = &p->devices[d].commands.items[i];
            if (c->cause.purpose == PURPOSE_COMPUTE) {
                all[c->cause.node].work[d] += c->work;
                all[c->cause.node].anchor = c->cause.anchor;
            }
        }
    }
}

static bool add_uploaded_blocks(const plan *p, int which, layout *used) {
    bool done = true;
    for (const host_copy *c = p->inputs.items; c < p->inputs.items + p->inputs.count; c++) {
        block uploaded = {p->storages.items[c->storage].device, c->box};
        done &= c->which != which || LIST_TRY_ADD(used->blocks, uploaded);
    }
    return done;
}

/* The plan also lists blocks whose commands it has dropped, since nothing reads them. */
static bool add_computed_blocks(const layout *planned, const double *work, layout *used) {
    bool done = true;
    for (int i = 0; i < planned->blocks.count; i++) {
        const block *b = &planned->blocks.items[i];
        done &= work[b->device] == 0 || LIST_TRY_ADD(used->blocks, *b);
    }
    return done;
}

spread *spread_of_nodes(const plan *p, const program *source) {
    spread *all = calloc((size_t)source->nodes.count + 1, sizeof *all);
    bool done = all != NULL;
    for (int id = 0; done && id < source->nodes.count; id++) {
        all[id].anchor = -1;
    }
    if (done) {
        add_work(p, all);
    }
    layout used = {0};
    for (int id = 0; done && id < source->nodes.count; id++) {
        const node *n = &source->nodes.items[id];
        used.blocks.count = 0;
        used.merging = p->values[id].merging;
        done = n->op->kind == OP_INPUT ? add_uploaded_blocks(p, n->attributes.leaf.index, &used)
                                       : add_computed_blocks(&p->values[id], all[id].work, &used);
        done = done && spread_of_layout(&used, node_shape(n), p->device_count, &all[id]);
    }
    layout_free(&used);
    if (!done) {
        free(all);
        return NULL;
    }
    return all;
}
