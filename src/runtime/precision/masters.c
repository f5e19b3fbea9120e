#include "runtime/precision/masters.h"

#include "base/shape.h"
#include "runtime/context.h"

/* What the executor's program does with a parameter, or NULL if it does not have it. */
static const weight_use *use_of(const yk_context *yk, const weight_use *uses, const parameter *p) {
    int leaf = extract_find_stored(yk, &p->value);
    return leaf < 0 ? NULL : &uses[yk->executor.program.nodes.items[leaf].attributes.leaf.index];
}

yk_status masters_serve_reads(yk_context *yk, const weight_use *uses, yk_failure *failure) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        const weight_use *use = p->value.layout.owners_only ? use_of(yk, uses, p) : NULL;
        if (use && use->exposed) {
            TRY(parameter_restore_replicas(yk->manager, &yk->machine, p, failure));
            p->needs_replicas = true;
        }
    }
    return YK_OK;
}

/* On CPU drivers the further submissions make a small step slower. Their copies also lie in another
 * order than a GPU's. A CPU driver that is told to run the GPUs' kernels counts as a GPU. */
static bool suits(const machine *m) {
    bool suit = m->device_count > 1;
    for (int d = 0; d < m->device_count; d++) {
        suit &= axis_orders_suit(&m->devices[d].target);
    }
    return suit;
}

static bool can_drop_replicas(const yk_context *yk, const weight_use *uses, const parameter *p) {
    if (p->value.layout.owners_only || p->needs_replicas || !p->value.copy ||
        p->place.where != PLACE_REPLICATED) {
        return false;
    }
    const weight_use *use = use_of(yk, uses, p);
    return use && use->updated && !use->exposed && suits(&yk->machine);
}

master_count masters_count_droppable(const yk_context *yk, const weight_use *uses) {
    master_count count = {0};
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        if (can_drop_replicas(yk, uses, p)) {
            count.all++;
            count.held_bytes +=
                p->value.ranges ? (uint64_t)shape_elements(p->info.shape) * sizeof(float) : 0;
        }
    }
    return count;
}

yk_status masters_drop_replicas(yk_context *yk, const weight_use *uses, yk_failure *failure) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        TRY(can_drop_replicas(yk, uses, p) ? parameter_drop_replicas(yk->manager, p, failure)
                                           : YK_OK);
    }
    return YK_OK;
}

/* A rank that has refused the step never gets here, and the ranks must decide alike. */
yk_status masters_keep_replicas(yk_context *yk, const weight_use *uses, yk_failure *failure) {
    TRY(group_exchange_status(
        yk->group, &(status_exchange){"keeping the replicas of weights", YK_OK, true}, failure));
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        p->needs_replicas |= can_drop_replicas(yk, uses, p);
    }
    return YK_OK;
}

yk_status masters_restore_all(yk_context *yk, yk_failure *failure) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        TRY(p->value.layout.owners_only
                ? parameter_restore_replicas(yk->manager, &yk->machine, p, failure)
                : YK_OK);
    }
    return YK_OK;
}
