/* From a checkpoint to a context: first all checks, then the changes. Failures are written straight
 * to the context's error. */
#include "base/shape.h"
#include "checkpoint/file.h"
#include "checkpoint/index.h"
#include "optim/optimizer.h"
#include "runtime/loading.h"
#include "runtime/parts.h"

#include <string.h>
#include <yoke/checkpoint.h>

typedef struct restoring {
    yk_context *context;
    const char *path;
    checkpoint_reader reader;
    checkpoint_index index;
    yk_dtype held; /* of the value that is being read */
} restoring;

static yk_optimizer *optimizer_at(const yk_context *yk, int64_t index) {
    return training_of(yk)->optimizers.items[index].optimizer;
}

static yk_status check_optimizers(const restoring *r) {
    yk_context *yk = r->context;
    int count = r->index.optimizers.count;
    if (count != training_of(yk)->optimizers.count) {
        return FAIL(context_failure(yk), YK_ERROR_INPUT,
                    "the checkpoint %s has %d optimizer%s, and the context has %d; create the same "
                    "ones before loading it",
                    r->path, count, count == 1 ? "" : "s", training_of(yk)->optimizers.count);
    }
    for (int i = 0; i < count; i++) {
        int64_t kind = r->index.optimizers.items[i].kind;
        yk_optimizer_kind own = optimizer_at(yk, i)->options.kind;
        if (kind != own) {
            return FAIL(
                context_failure(yk), YK_ERROR_INPUT,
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
        if (index_entry_is_parameter(e) && strcmp(e->name, name) == 0) {
            return true;
        }
    }
    return false;
}

static yk_status check_nothing_lacks(const restoring *r) {
    yk_context *yk = r->context;
    const parameter_table *table = context_parameters(yk);
    for (int i = 0; i < table->all.count; i++) {
        const char *name = parameter_at(table, i)->info.name;
        if (!holds_parameter(&r->index, name)) {
            return FAIL(context_failure(yk), YK_ERROR_INPUT,
                        "the checkpoint %s lacks \"%s\"; check that it is for this model", r->path,
                        name);
        }
    }
    return YK_OK;
}

static yk_status check_storage(const restoring *r, const index_entry *e, const parameter *p) {
    return !p || p->info.storage == e->storage
               ? YK_OK
               : FAIL(context_failure(r->context), YK_ERROR_INPUT,
                      "the checkpoint %s has \"%s\" stored as %s, but here it is %s; resume with "
                      "the same storage (--base-type)",
                      r->path, e->name, storage_name(e->storage), storage_name(p->info.storage));
}

static yk_status check_base(const restoring *r, const index_entry *e, const parameter *p) {
    yk_failure *failure = context_failure(r->context);
    if (!p) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "the checkpoint %s does not hold its frozen base, and \"%s\" of that base is "
                    "not loaded; load the base first, stored as it was (this parameter as %s)",
                    r->path, e->name, storage_name(e->storage));
    }
    if (p->value.content_hash != e->hash || !shape_equal(p->info.shape, e->shape)) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "the checkpoint %s was trained on another base: \"%s\"%s%s differs from the "
                    "one that it refers to; load the weights that its run started from",
                    r->path, e->name, p->info.source ? " from " : "",
                    p->info.source ? p->info.source : "");
    }
    return YK_OK;
}

static yk_status check_parameters(const restoring *r) {
    for (int i = 0; i < r->index.entries.count; i++) {
        const index_entry *e = &r->index.entries.items[i];
        if (index_entry_is_parameter(e)) {
            const parameter *p = parameter_find(context_parameters(r->context), e->name);
            TRY(check_storage(r, e, p));
            TRY(e->role == ENTRY_BASE ? check_base(r, e, p) : YK_OK);
        }
    }
    return YK_OK;
}

/* In the file's order, which gives each shard the owner that it had on the same devices. */
static yk_status reserve_parameters(const restoring *r) {
    for (int i = 0; i < r->index.entries.count; i++) {
        const index_entry *e = &r->index.entries.items[i];
        if (e->role == ENTRY_PARAMETER || e->role == ENTRY_STORED) {
            TRY(loading_reserve(r->context,
                                &(loading_value){r->path, e->name, e->type, e->shape, e->storage}));
        }
    }
    return YK_OK;
}

static yk_status prepare(restoring *r) {
    checkpoint_reader *reader = &r->reader;
    yk_failure *failure = context_failure(r->context);
    TRY(checkpoint_reader_open(reader, r->path, failure));
    TRY(index_decode(r->path, reader->index, reader->sizes.index, reader->sizes.tensors, &r->index,
                     failure));
    TRY(check_optimizers(r));
    TRY(check_nothing_lacks(r));
    TRY(check_parameters(r));
    TRY(checkpoint_verify_tensors(reader, failure));
    return reserve_parameters(r);
}

static void restore_optimizers(yk_context *yk, const checkpoint_index *index) {
    for (int i = 0; i < index->optimizers.count; i++) {
        const index_optimizer *saved = &index->optimizers.items[i];
        yk_optimizer *o = optimizer_at(yk, i);
        o->tally.count = saved->updates;
        o->rate_was_set = saved->learning_rate >= 0;
        o->base.values[SETTING_LEARNING_RATE] =
            o->rate_was_set ? saved->learning_rate : o->first_rate;
    }
}

static yk_status find_destination(const restoring *r, const index_entry *e, stored **value) {
    yk_context *yk = r->context;
    if (e->role == ENTRY_KEPT) {
        kept_form form = {e->shape, e->type, e->batch_rows ? (int)e->batch_axis : -1,
                          e->batch_rows};
        return resuming_add_kept(yk, e->name, &form, value);
    }
    parameter *p = parameter_find(context_parameters(yk), e->name);
    if (index_entry_is_parameter(e)) {
        resuming_note_source(yk, p, r->path, e->used);
        p->is_base = false;
        *value = &p->value;
        return YK_OK;
    }
    bool is_gradient = e->role == ENTRY_GRADIENT;
    optimizer_state *c = parameter_optimizer_state(
        context_manager(yk), p, is_gradient ? (void *)p : optimizer_at(yk, e->optimizer));
    if (!c) {
        return FAIL_HOST_MEMORY(context_failure(yk));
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
    return checkpoint_read(&r->reader, data, dtype_bytes(r->held, (uint64_t)count), failure);
}

static yk_status restore(restoring *r) {
    yk_context *yk = r->context;
    TRY(resuming_begin(yk, &r->index.position));
    restore_optimizers(yk, &r->index);
    for (int i = 0; i < r->index.entries.count; i++) {
        const index_entry *e = &r->index.entries.items[i];
        if (e->role == ENTRY_BASE) {
            parameter_find(context_parameters(yk), e->name)->used_before_loading = e->used;
            continue;
        }
        stored *value;
        TRY(find_destination(r, e, &value));
        r->held = value->type;
        TRY(stored_write_pieces(context_manager(yk), value, read_piece, r, context_failure(yk)));
    }
    TRY(resuming_adopt_choices(yk, r->index.choices));
    TRY(checkpoint_end_tensors(&r->reader, context_failure(yk)));
    resuming_end(yk);
    return YK_OK;
}

yk_status yk_checkpoint_load(yk_context *yk, const char *path) {
    TRY(context_between_steps(yk, __func__));
    if (!path) {
        return FAIL(context_failure(yk), YK_ERROR_ARGUMENT, "%s: the path is NULL", __func__);
    }
    restoring r = {yk, path};
    size_t parameters_before = yk_parameter_count(yk);
    yk_status status = prepare(&r);
    if (status == YK_OK) {
        status = restore(&r);
    } else {
        loading_truncate(yk, parameters_before);
    }
    index_free(&r.index);
    checkpoint_reader_close(&r.reader);
    return status;
}
