#include "plan/place/readers.h"

#include "base/shape.h"

#include <stdlib.h>

/* Any device can supply such a value for itself, as it does a scalar. */
static bool is_unbound(const node *n) {
    return n->stage == STAGE_NONE || (n->input_count == 0 && n->op->kind != OP_STORED);
}

static bool is_derived(const program *p, const node *n, const bool *derived) {
    if (n->batch_axis >= 0 || n->op->kind == OP_UPDATE || n->op->kind == OP_ACCUMULATE) {
        return false;
    }
    bool any = false;
    for (int i = 0; i < n->input_count; i++) {
        if (!derived[n->inputs[i]] && !is_unbound(program_node(p, n->inputs[i]))) {
            return false;
        }
        any |= derived[n->inputs[i]];
    }
    return any;
}

/* A view is no work. Its user reads the value behind it. */
static bool shrinks(const program *p, const node *n) {
    bool smaller = false;
    for (int i = 0; !node_is_view(n) && i < n->input_count; i++) {
        smaller |= shape_elements(node_shape(n)) <
                   shape_elements(node_shape(program_node(p, n->inputs[i])));
    }
    return smaller;
}

static device_set own_device(const node *n) {
    device_set own = {0};
    if (n->stage != STAGE_NONE) {
        device_set_add(&own, n->stage - STAGE_FIRST);
    }
    return own;
}

/* Work without a stage is planned on every device, and dropped where nothing reads it. */
static int16_t stage_of_users(const device_set *users) {
    return (int16_t)(device_set_count(users) == 1 ? STAGE_FIRST + device_set_first(users)
                                                  : STAGE_NONE);
}

/* Goes backwards, so that a node knows all its users before it tells its inputs where it runs. */
static void follow_users(program *p, const bool *derived, device_set *users) {
    for (int i = 0; i < p->fetches.count; i++) {
        device_set own = own_device(program_node(p, p->fetches.items[i]));
        device_set_join(&users[p->fetches.items[i]], &own);
    }
    for (int id = p->nodes.count - 1; id >= 0; id--) {
        node *n = &p->nodes.items[id];
        bool follows = derived[id] && n->input_count > 0 && !shrinks(p, n);
        device_set devices = follows ? users[id] : own_device(n);
        if (follows) {
            n->stage = stage_of_users(&devices);
        }
        for (int i = 0; i < n->input_count; i++) {
            if (derived[n->inputs[i]]) {
                device_set_join(&users[n->inputs[i]], &devices);
            }
        }
    }
}

bool readers_find(program *p, const bool *frozen, device_set *readers) {
    size_t count = (size_t)p->nodes.count + 1;
    bool *derived = calloc(count, sizeof *derived); /* from frozen leaves alone, or one of them */
    device_set *users = calloc(count, sizeof *users);
    bool done = derived && users;
    for (int id = 0; done && id < p->nodes.count; id++) {
        const node *n = program_node(p, id);
        derived[id] =
            n->op->kind == OP_STORED ? frozen[n->attributes.leaf.index] : is_derived(p, n, derived);
    }
    if (done) {
        follow_users(p, derived, users);
    }
    for (int id = 0; done && id < p->nodes.count; id++) {
        const node *n = program_node(p, id);
        if (n->op->kind == OP_STORED && derived[id]) {
            readers[n->attributes.leaf.index] = users[id];
        }
    }
    free(derived);
    free(users);
    return done;
}
