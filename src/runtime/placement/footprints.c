#include "runtime/placement/footprints.h"

#include "base/numbers.h"
#include "runtime/context.h"
#include "state/rearranging.h"

#include <math.h>
#include <stdlib.h>

/* The blocks that one device stores. */
typedef struct tenants {
    int device;
    LIST(uint64_t) sizes;
    bool failed;
} tenants;

static void add_value(tenants *t, const stored *s) {
    for (int b = 0; b < s->layout.blocks.count; b++) {
        if (s->layout.blocks.items[b].device == t->device) {
            t->failed |= !LIST_TRY_ADD(t->sizes, stored_block_bytes(s, b));
        }
    }
}

static void add_if_outside(const yk_context *yk, tenants *t, const stored *s) {
    if (s->ranges && extract_find_stored(yk, s) < 0) {
        add_value(t, s);
    }
}

static void add_values_outside(const yk_context *yk, tenants *t) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        add_if_outside(yk, t, &p->value);
        for (const optimizer_state *c = p->optimizer_states; c; c = c->next) {
            for (int k = 0; k < OPTIMIZER_STATE_VALUES; k++) {
                add_if_outside(yk, t, &c->values[k]);
            }
        }
    }
    for (int i = 0; i < yk->training.kept.count; i++) {
        if (yk->training.kept.items[i].content) {
            add_if_outside(yk, t, &yk->training.kept.items[i].content->value);
        }
    }
}

/* Gives the number of slots that the program's leaves have. The rest are what a read keeps. */
static int add_values_inside(const yk_context *yk, tenants *t) {
    const executor *e = &yk->executor;
    int slots = 0;
    for (int i = 0; i < e->stored.count; i++) {
        add_value(t, e->stored.items[i].stored);
        slots += e->stored.items[i].stored->layout.blocks.count;
    }
    return slots;
}

static void add_earlier_reads(const yk_context *yk, tenants *t) {
    const executor *e = &yk->executor;
    for (int i = 0; i < yk->retained.count; i++) {
        bool inside = false;
        for (int k = 0; !inside && k < e->stored.count; k++) {
            inside = e->stored.items[k].stored == yk->retained.items[i].stored;
        }
        if (!inside) {
            add_value(t, yk->retained.items[i].stored);
        }
    }
}

static uint64_t bytes_needed(const yk_context *yk, const plan *p, tenants *t) {
    t->sizes.count = 0;
    int leaf_slots = add_values_inside(yk, t);
    add_values_outside(yk, t);
    add_earlier_reads(yk, t);
    for (int i = 0; p && i < p->storages.count; i++) {
        const storage *s = &p->storages.items[i];
        if (s->area == AREA_SLOT && s->device == t->device && s->index >= leaf_slots) {
            t->failed |= !LIST_TRY_ADD(t->sizes, s->bytes);
        }
    }
    uint64_t capacity = machine_capacity(&yk->machine, t->device);
    yk_device_type type = yk_device_at(yk, (size_t)t->device)->type;
    return manager_foresee_pool(yk->manager, capacity, t->sizes.items, t->sizes.count) +
           (p ? manager_foresee_areas(yk->manager, p, t->device, type) : 0);
}

bool footprint_weigh(const yk_context *yk, const plan *p, double *load) {
    tenants t = {0};
    *load = 0;
    for (; t.device < yk->machine.device_count; t.device++) {
        double needed = (double)bytes_needed(yk, p, &t);
        *load = MAX(*load, needed / (double)machine_capacity(&yk->machine, t.device));
    }
    free(t.sizes.items);
    return !t.failed;
}

static machine with_all_memory_free(const machine *m) {
    machine result = *m;
    for (int d = 0; d < m->device_count; d++) {
        result.devices[d].memory_bytes = machine_capacity(m, d);
        result.devices[d].taken_bytes = 0;
    }
    return result;
}

/* The planner refuses a single value that is larger than all devices together. */
static yk_status plan_and_weigh(yk_context *yk, footprint *result, yk_failure *failure) {
    executor *e = &yk->executor;
    for (int i = 0; i < e->stored.count; i++) {
        e->program.layouts.items[i] = e->stored.items[i].stored->layout;
    }
    TRY(footprint_weigh(yk, NULL, &result->stored_load) ? YK_OK : FAIL_HOST_MEMORY(failure));
    if (result->stored_load > 1) {
        result->load = result->stored_load;
        return YK_OK;
    }
    machine roomy = with_all_memory_free(&yk->machine);
    plan *built = NULL;
    yk_failure refusal;
    yk_status status = plan_build(&roomy, &e->program, &built, &refusal);
    if (status != YK_OK) {
        return status == YK_ERROR_MEMORY ? YK_OK : FAIL(failure, status, "%s", refusal.message);
    }
    for (int d = 0; d < built->device_count; d++) {
        result->sent_bytes += built->devices[d].sent_bytes;
    }
    bool weighed = footprint_weigh(yk, built, &result->load);
    plan_destroy(built);
    return weighed ? YK_OK : FAIL_HOST_MEMORY(failure);
}

static yk_status place_and_plan(yk_context *yk, const demand *d, footprint *result,
                                yk_failure *failure) {
    TRY(extract_program(yk, d) ? placement_decide(yk, failure) : FAIL_HOST_MEMORY(failure));
    *result = (footprint){.load = INFINITY,
                          .micro_batches = yk->executor.program.micro_batches,
                          .splits_for_memory = yk->placement.splits_for_memory};
    pretence saved = {0};
    yk_status status = parameters_pretend(&yk->parameters, &yk->machine, &saved)
                           ? plan_and_weigh(yk, result, failure)
                           : FAIL_HOST_MEMORY(failure);
    parameters_stop_pretending(&yk->parameters, &saved);
    return status;
}

yk_status footprint_try(yk_context *yk, const demand *d, const fitted *candidate, footprint *result,
                        yk_failure *failure) {
    const parameter_table *table = &yk->parameters;
    parameter_placement *places = calloc((size_t)table->all.count + 1, sizeof *places);
    if (!places) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (int i = 0; i < table->all.count; i++) {
        places[i] = parameter_at(table, i)->place;
    }
    placement_state *s = &yk->placement;
    const placement_state before = *s;
    if (candidate->arrangement != before.fitting.chosen.arrangement) {
        placement_unsettle(yk);
    }
    s->fitting.chosen = *candidate;
    s->trying = true;
    yk_status status = place_and_plan(yk, d, result, failure);
    *s = before;
    for (int i = 0; i < table->all.count; i++) {
        parameter_at(table, i)->place = places[i];
    }
    free(places);
    return status;
}
