#include "plan/planner.h"

#include "plan/lower/joins.h"
#include "plan/rewrite/axis_orders.h"

#include <stdlib.h>
#include <string.h>

void planner_fail(planner *p, yk_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    failure_set_list(&p->failure, status, format, arguments);
    va_end(arguments);
    longjmp(p->escape, 1);
}

const node *planner_node(const planner *p, int id) {
    return &p->program->nodes.items[id];
}

int planner_base(const planner *p, int id) {
    while (node_is_view(planner_node(p, id))) {
        id = planner_node(p, id)->inputs[0];
    }
    return id;
}

const void *planner_keep(planner *p, const void *given, size_t size) {
    return given ? memcpy(ARENA_NEW(&p->scratch, char, size), given, size) : NULL;
}

int *planner_new_marks(planner *p) {
    size_t count = (size_t)p->program->nodes.count;
    return memset(ARENA_NEW(&p->scratch, int, count), 0xFF, count * sizeof(int));
}

axis_order planner_order(const planner *p, int id, int device) {
    return axis_orders_suit(&p->machine->devices[device].target) ? p->orders[id] : (axis_order){0};
}

/* All the GPUs of a machine get the same orders. */
static const axis_order *choose_orders(planner *p) {
    for (int d = 0; d < p->machine->device_count; d++) {
        const kernel_target *target = &p->machine->devices[d].target;
        if (axis_orders_suit(target)) {
            return choose_axis_orders(p->program, target, &p->scratch);
        }
    }
    return ARENA_NEW(&p->scratch, axis_order, p->program->nodes.count);
}

/* A read keeps the whole batch of all that it computes. */
int planner_micro_batches(const planner *p) {
    return p->program->mode == PROGRAM_READ ? 1 : p->program->micro_batches;
}

static void begin(planner *p) {
    int count = p->given_count = p->program->nodes.count;
    p->plan->values = ARENA_NEW(&p->plan->memory, layout, count);
    p->plan->whole_batch_node = -1;
    p->parts = ARENA_NEW(&p->scratch, piece, p->machine->device_count);
    p->notes = ARENA_NEW(&p->scratch, note, count);
    for (int id = 0; id < count; id++) {
        p->notes[id].source = id;
    }
}

static bool run_passes(planner *p) {
    if (setjmp(p->escape)) {
        return false;
    }
    begin(p);
    find_class_passes(p);
    repeat_nodes(p);
    p->orders = choose_orders(p);
    p->only_users = find_only_users(p->program, &p->scratch);
    assign_nodes(p);
    fuse_tasks(p);
    order_tasks(p);
    lower_tasks(p);
    link_actions(p);
    schedule_actions(p);
    order_waves(p);
    bundle_small_kernels(p);
    allocate_storages(p);
    build_segments(p);
    return true;
}

yk_status plan_build(const machine *m, const program *p, plan **result, yk_failure *failure) {
    plan *built = calloc(1, sizeof *built);
    if (!built) {
        return FAIL_HOST_MEMORY(failure);
    }
    planner state = {.machine = m, .program = p, .plan = built};
    (void)FAIL_HOST_MEMORY(&state.failure); /* what a jump from an arena means */
    state.scratch.escape = built->memory.escape = &state.escape;
    built->device_count = m->device_count;
    bool done = run_passes(&state);
    arena_free(&state.scratch);
    free(state.unshared_source);
    built->memory.escape = NULL;
    if (!done) {
        plan_destroy(built);
        return FAIL(failure, state.failure.status, "%s", state.failure.message);
    }
    *result = built;
    return YK_OK;
}

void plan_destroy(plan *p) {
    if (p) {
        arena_free(&p->memory);
        free(p);
    }
}
