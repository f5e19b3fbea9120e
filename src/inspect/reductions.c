/* The trees along which a plan merges partial results, as its copies show them. */
#include "base/numbers.h"
#include "inspect/facts.h"

#include <stdlib.h>

/* A copy of a partial result on its way to `root`. */
typedef struct hop {
    int root;
    int node;
    int from;
    int to;
    uint64_t bytes;
} hop;

typedef LIST(hop) hop_list;

/* Leaves come before their parents: a tree's devices are counted from its root. */
static int distance(const hop *h, int device) {
    return (device - h->root + YK_MAX_DEVICES) % YK_MAX_DEVICES;
}

static int compare_hops(const void *a, const void *b) {
    const hop *x = a;
    const hop *y = b;
    const int orders[] = {x->root - y->root, x->node - y->node,
                          distance(y, y->to) - distance(x, x->to)};
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        if (orders[i] != 0) {
            return orders[i];
        }
    }
    return distance(x, x->from) - distance(y, y->from);
}

static bool collect_hops(const plan *p, hop_list *hops) {
    for (int d = 0; d < p->device_count; d++) {
        for (int i = 0; i < p->devices[d].commands.count; i++) {
            const command *c = &p->devices[d].commands.items[i];
            if (c->cause.purpose == PURPOSE_MERGE && c->inbox >= 0 &&
                !LIST_TRY_ADD(*hops,
                              (hop){c->cause.root, c->cause.node,
                                    p->storages.items[c->from.storage].device, d, c->to.bytes})) {
                return false;
            }
        }
    }
    if (hops->count > 0) {
        qsort(hops->items, (size_t)hops->count, sizeof(hop), compare_hops);
    }
    return true;
}

static void increase(json_t *tree, const char *key, uint64_t amount) {
    json_t *count = json_object_get(tree, key);
    json_integer_set(count, json_integer_value(count) + (json_int_t)amount);
}

/* Counts one value's hops to one root under the tree of that form, which may be new. */
static json_t *add_value(json_t *trees, const hop *first, const hop *end) {
    json_t *edges = json_array();
    uint64_t bytes = 0;
    for (const hop *h = first; h < end; h++) {
        if (h == first || compare_hops(h - 1, h) != 0) {
            edges = facts_append(edges, json_pack("[i, i]", h->from, h->to));
        }
        bytes += h->bytes;
    }
    for (size_t i = 0; i < json_array_size(trees); i++) {
        json_t *tree = json_array_get(trees, i);
        if (json_integer_value(json_object_get(tree, "root")) == first->root &&
            json_equal(json_object_get(tree, "edges"), edges)) {
            increase(tree, "values", 1);
            increase(tree, "bytes", bytes);
            json_decref(edges);
            return trees;
        }
    }
    return facts_append(trees, json_pack("{s:i, s:o, s:i, s:I}", "root", first->root, "edges",
                                         edges, "values", 1, "bytes", (json_int_t)bytes));
}

json_t *facts_of_reductions(const plan *p) {
    hop_list hops = {0};
    json_t *trees = collect_hops(p, &hops) ? json_array() : NULL;
    for (int first = 0, end = 0; trees && first < hops.count; first = end) {
        while (end < hops.count && hops.items[end].root == hops.items[first].root &&
               hops.items[end].node == hops.items[first].node) {
            end++;
        }
        trees = add_value(trees, hops.items + first, hops.items + end);
    }
    free(hops.items);
    return trees;
}
