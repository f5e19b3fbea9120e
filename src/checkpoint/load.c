/* From a checkpoint to a context: first all checks, then the changes. Failures are written straight
 * to the context's error. */
#include "base/shape.h"
#include "checkpoint/file.h"
#include "checkpoint/index.h"
#include "optim/optimizer.h"
#include "runtime/autotune/tuning.h"

#include <stdlib.h>
#include <string.h>
#include <yoke/checkpoint.h>

typedef struct restoring {
    yk_context *context;
    const char *path;
    checkpoint_reader reader;
    checkpoint_index index;
    size_t element_size; /* of the value that is being read */
} restoring;

static yk_optimizer *optimizer_at(const yk_context *yk, int64_t index) {
    return yk->training.optimizers.items[index].optimizer;
}

static yk_status check_optimizers(const restoring *r) {
    yk_context *yk = r->context;
    int count = r->index.optimizers.count;
    if (count != yk->training.optimizers.count) {
        return FAIL(&yk->error, YK_ERROR_INPUT,
                    "the checkpoint %s has %d optimizer%s, and the context has %d; create the same "
                    "ones before loading it",
                    r->path, count, count == 1 ? "" : "s", yk->training.optimizers.count);
    }
    for (int i = 0; i < count; i++) {
        int64_t kind = r->index.optimizers.items[i].kind;
        yk_optimizer_kind own = optimizer_at(yk, i)->options.kind;
        if (kind != own) {
            return FAIL(
                &yk->error, YK_ERROR_INPUT,
                "optimizer %d is %s in the checkpoint %s, but %s here; resume with the same "
                "kind",
                i + 1, optimizer_kind_name((uint64_t)kind), r->path, optimizer_kind_name(own));
        }
    }
    return YK_OK;
}

static bool holds_parameter(const checkpoint_index *index, const char *name) {
    for (int i = 0; i < index->entries.count; i++) {
        const index_entry *e = &index->entries.items[i];
        if (e->role == ENTRY_PARAMETER && strcmp(e->name, name) == 0) {
            return true;
        }
    }
    return false;
}

static yk_status check_nothing_lacks(const restoring *r) {
    yk_context *yk = r->context;
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const char *name = parameter_at(yk, i)->info.name;
        if (!holds_parameter(&r->index, name)) {
            return FAIL(&yk->error, YK_ERROR_INPUT,
                        "the checkpoint %s lacks \"%s\"; check that it is for this model", r->path,
                        name);
        }
    }
    return YK_OK;
}

/* In the file's order, which gives each shard the owner that it had on the same devices. */
static yk_status reserve_parameters(const restoring *r) {
    for (int i = 0; i < r->index.entries.count; i++) {
        const index_entry *e = &r->index.entries.items[i];
        if (e->role == ENTRY_PARAMETER) {
            TRY(loading_reserve(r->context, r->path, e->name, e->type, e->shape));
        }
    }
    return YK_OK;
}

static yk_status prepare(restoring *r) {
    checkpoint_reader *reader = &r->reader;
    yk_failure *failure = &r->context->error;
    TRY(checkpoint_reader_open(reader, r->path, failure));
    TRY(index_decode(r->path, reader->index, reader->sizes.index, reader->sizes.tensors, &r->index,
                     failure));
    TRY(check_optimizers(r));
    TRY(check_nothing_lacks(r));
    TRY(checkpoint_verify_tensors(reader, failure));
    return reserve_parameters(r);
}

/* Optimizer states keep their memory, for the state that is about to be read. */
static void forget_state(yk_context *yk) {
    kept_release_all(yk);
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(yk, i);
        p->has_gathered = false;
        for (optimizer_state *c = p->optimizer_states; c; c = c->next) {
            c->updates = 0;
        }
    }
}

/* So that state which the file lacks starts from zero. */
static void release_stale_state(yk_context *yk) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(yk, i);
        for (optimizer_state *c = p->optimizer_states; c; c = c->next) {
            for (int slot = 0; !optimizer_state_has_content(p, c) && slot < OPTIMIZER_STATE_VALUES;
                 slot++) {
                stored_release(yk->manager, &c->values[slot]);
            }
        }
    }
}

static yk_status restore_run(const restoring *r) {
    yk_context *yk = r->context;
    const checkpoint_index *index = &r->index;
    yk->graph.seed = index->seed;
    yk->graph.training_steps = index->random_step;
    if (yk->training.scaling.scale != 0 && index->loss_scale != 0) {
        yk->training.scaling.scale = index->loss_scale;
        yk->training.scaling.good_steps = index->good_steps;
    }
    for (int i = 0; i < index->optimizers.count; i++) {
        const index_optimizer *saved = &index->optimizers.items[i];
        yk_optimizer *o = optimizer_at(yk, i);
        o->tally.count = saved->updates;
        o->rate_was_set = saved->learning_rate >= 0;
        o->base.values[SETTING_LEARNING_RATE] =
            o->rate_was_set ? saved->learning_rate : o->first_rate;
    }
    bool timed_here = yk->shares.automatic && index->share_count == yk->machine.device_count &&
                      index->devices == shares_hash_devices(yk);
    return timed_here ? shares_restore(yk, index->shares, &yk->error) : YK_OK;
}

/* One that the saved run used and this one does not shows that the model is another. */
static void note_source(const restoring *r, parameter *p, bool used) {
    free((char *)p->info.source);
    p->info.source = used ? strdup(r->path) : NULL;
    p->used_before_loading = used;
    r->context->unused_to_report |= used;
}

static yk_status find_destination(const restoring *r, const index_entry *e, stored **value) {
    yk_context *yk = r->context;
    if (e->role == ENTRY_KEPT) {
        kept_form form = {e->shape, e->type, e->batch_rows ? (int)e->batch_axis : -1,
                          e->batch_rows};
        return kept_create(yk, e->name, &form, value, &yk->error);
    }
    parameter *p = parameter_find(yk, e->name);
    if (e->role == ENTRY_PARAMETER) {
        note_source(r, p, e->used);
        *value = &p->value;
        return YK_OK;
    }
    bool is_gradient = e->role == ENTRY_GRADIENT;
    optimizer_state *c =
        parameter_optimizer_state(yk, p, is_gradient ? (void *)p : optimizer_at(yk, e->optimizer));
    if (!c) {
        return FAIL_HOST_MEMORY(&yk->error);
    }
    p->has_gathered |= is_gradient;
    c->updates = e->updates;
    *value = &c->values[e->slot];
    return YK_OK;
}

static yk_status read_piece(void *user, int64_t first, int64_t count, void *data,
                            yk_failure *failure) {
    (void)first;
    restoring *r = user;
    return checkpoint_read(&r->reader, data, (size_t)count * r->element_size, failure);
}

static yk_status restore(restoring *r) {
    yk_context *yk = r->context;
    forget_state(yk);
    TRY(restore_run(r));
    for (int i = 0; i < r->index.entries.count; i++) {
        stored *value;
        TRY(find_destination(r, &r->index.entries.items[i], &value));
        r->element_size = dtype_size(value->type);
        TRY(stored_write_pieces(yk->manager, value, read_piece, r, &yk->error));
    }
    release_stale_state(yk);
    json_t *placement = json_loads(r->index.placement, 0, NULL);
    placement_import(yk, placement);
    yk_status status = tuning_import(yk, json_object_get(placement, "kernels"), &yk->error);
    json_decref(placement);
    TRY(status);
    return checkpoint_end_tensors(&r->reader, &yk->error);
}

yk_status yk_checkpoint_load(yk_context *yk, const char *path) {
    TRY(context_between_steps(yk, __func__));
    if (!path) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT, "%s: the path is NULL", __func__);
    }
    restoring r = {yk, path};
    int parameters_before = yk->parameters.all.count;
    yk_status status = prepare(&r);
    if (status == YK_OK) {
        status = restore(&r);
        yk->training.half_loaded = status != YK_OK;
    } else {
        parameters_truncate(yk, parameters_before);
    }
    index_free(&r.index);
    checkpoint_reader_close(&r.reader);
    return status;
}
