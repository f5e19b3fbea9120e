#include "runtime/probes.h"

#include "base/shape.h"
#include "ops/build.h"
#include "runtime/context.h"
#include "runtime/gradients.h"
#include "runtime/precision/copies.h"
#include "runtime/precision/masters.h"

#include <stdlib.h>

static bool add_probe(yk_context *yk, probe_list *probes, probe wanted) {
    wanted.node = build_cast(&yk->graph, wanted.source, YK_F32);
    wanted.count = (size_t)shape_elements(graph_shape(&yk->graph, wanted.source));
    if (!LIST_TRY_ADD(*probes, wanted)) {
        return false;
    }
    probe *added = &probes->items[probes->count - 1];
    added->together = calloc(added->count, sizeof(float));
    added->alone = calloc(added->count, sizeof(float));
    return added->together && added->alone;
}

yk_status probes_collect(yk_context *yk, probe_list *probes, yk_failure *failure) {
    bool done = true;
    for (int i = 0; done && i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        int gradient = gradients_are_new(p) ? parameter_gradient(yk, p) : p->step.consumed;
        if (gradient != NO_NODE) {
            done = add_probe(yk, probes, (probe){PROBE_GRADIENT, p, .source = gradient});
        } else if (p->step.current != NO_NODE && p->step.current != p->value.node) {
            done = add_probe(yk, probes, (probe){PROBE_BUFFER, p, .source = p->step.current});
        }
    }
    for (int i = 0; done && i < yk->fetches.count; i++) {
        done = add_probe(yk, probes, (probe){PROBE_FETCH, NULL, i, yk->fetches.items[i].node});
    }
    return done && !graph_failed(&yk->graph) ? YK_OK : FAIL_HOST_MEMORY(failure);
}

void probes_free(yk_context *yk, probe_list *probes) {
    for (int i = 0; i < probes->count; i++) {
        stored_free(yk->manager, &probes->items[i].target);
        free(probes->items[i].together);
        free(probes->items[i].alone);
    }
    free(probes->items);
}

/* An update of a value that lies on the parameter's owners takes the way of the step's own. */
static yk_status aim_at_owners(yk_context *yk, probe *p, yk_failure *failure) {
    stored_free(yk->manager, &p->target); /* of an earlier run */
    p->target = (stored){p->owner->info.shape, YK_F32};
    if (!layout_on_owners(&p->target.layout, &p->owner->value.layout)) {
        return FAIL_HOST_MEMORY(failure);
    }
    stored_hash_layout(&p->target);
    step_update(yk, 1, (stored *[]){&p->target}, &p->node);
    TRY(graph_failed(&yk->graph) ? FAIL_HOST_MEMORY(failure) : YK_OK);
    return stored_allocate(yk->manager, &p->target, LIFETIME_STEP, failure);
}

static void swap_retained(const graph *g, int *retained) {
    for (int id = 0; id < g->count; id++) {
        int other = retained[id];
        retained[id] = graph_record(g, id)->retained;
        graph_record(g, id)->retained = other;
    }
}

static yk_status execute_from_the_start(yk_context *yk, const demand *d, yk_failure *failure) {
    int *retained = calloc((size_t)yk->graph.count, sizeof *retained);
    if (!retained) {
        return FAIL_HOST_MEMORY(failure);
    }
    swap_retained(&yk->graph, retained);
    yk_status status = execute(yk, d, failure);
    swap_retained(&yk->graph, retained);
    free(retained);
    return status;
}

static yk_status run_on_owners(yk_context *yk, probe_list *probes, fetch *fetches, bool afresh,
                               yk_failure *failure) {
    int first_update = yk->updates.count;
    demand d = {PROGRAM_STEP, fetches};
    for (probe *p = probes->items; p < probes->items + probes->count; p++) {
        if (p->owner) {
            TRY(aim_at_owners(yk, p, failure));
            d.updates = yk->updates.items + first_update;
            d.update_count++;
        } else {
            fetches[d.fetch_count++] = (fetch){p->node, p->together};
        }
    }
    TRY((afresh ? execute_from_the_start : execute)(yk, &d, failure));
    for (probe *p = probes->items; p < probes->items + probes->count; p++) {
        if (p->owner) {
            TRY(stored_read(yk->manager, &p->target, 0, (int64_t)p->count, p->together, failure));
            stored_release(yk->manager, &p->target);
        }
    }
    return YK_OK;
}

yk_status probes_run_together(yk_context *yk, probe_list *probes, bool afresh,
                              yk_failure *failure) {
    int updates = yk->updates.count;
    fetch *fetches = calloc((size_t)probes->count, sizeof *fetches);
    yk_status status =
        fetches ? run_on_owners(yk, probes, fetches, afresh, failure) : FAIL_HOST_MEMORY(failure);
    free(fetches);
    yk->updates.count = updates;
    return status;
}

/* What the step's reads have kept came from all devices, so it is computed again. */
static bool extract_from_the_start(yk_context *yk, const probe_list *probes) {
    fetch *fetches = calloc((size_t)probes->count, sizeof *fetches);
    int *retained = calloc((size_t)yk->graph.count, sizeof *retained);
    bool done = fetches && retained;
    if (done) {
        for (int i = 0; i < probes->count; i++) {
            fetches[i] = (fetch){probes->items[i].node, probes->items[i].alone};
        }
        swap_retained(&yk->graph, retained);
        done = extract_program(yk, &(demand){PROGRAM_STEP, fetches, probes->count});
        swap_retained(&yk->graph, retained);
    }
    free(fetches);
    free(retained);
    return done;
}

/* A device that has the whole batch anyway would only be compared with itself. */
static int roomiest_device(const machine *m) {
    int only = machine_only_worker(m);
    int chosen = only == 0 ? 1 : 0;
    for (int d = chosen + 1; d < m->device_count; d++) {
        if (d != only && m->devices[d].memory_bytes > m->devices[chosen].memory_bytes) {
            chosen = d;
        }
    }
    return chosen;
}

yk_status probes_run_alone(yk_context *yk, const probe_list *probes, yk_failure *failure) {
    int micro_batches = yk->executor.program.micro_batches;
    copies_drop(yk); /* this run casts the weights itself, and needs the room */
    TRY(masters_restore_all(yk, failure));
    if (!extract_from_the_start(yk, probes)) {
        return FAIL_HOST_MEMORY(failure);
    }
    yk->executor.program.micro_batches = micro_batches;
    machine alone = machine_alone(&yk->machine, roomiest_device(&yk->machine));
    plan *built = NULL;
    replay *r = NULL;
    TRY(plan_build(&alone, &yk->executor.program, &built, failure));
    TRY(replay_create(yk->manager, built, false, &r, failure));
    yk_status status = execute_replay(yk, r, failure);
    replay_destroy(yk->manager, r);
    /* That device's scratch area has grown to hold the whole batch. */
    return status == YK_OK ? manager_free_areas(yk->manager, failure) : status;
}

/* A plan's key has the types of its values, but not that in which gradients travel. */
void probes_set_precision(yk_context *yk, yk_dtype values, yk_dtype exchange) {
    yk->graph.precision = values;
    if (yk->machine.gradient_type != exchange) {
        context_alter_machine(yk)->gradient_type = exchange;
    }
}
