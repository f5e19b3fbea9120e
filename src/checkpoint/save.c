/* From a context to a checkpoint. */
#include "base/numbers.h"
#include "base/options.h"
#include "base/shape.h"
#include "checkpoint/file.h"
#include "checkpoint/finite.h"
#include "checkpoint/index.h"
#include "optim/optimizer.h"
#include "runtime/ranks.h"

#include <stdlib.h>
#include <yoke/checkpoint.h>

typedef struct saving {
    yk_context *context;
    const char *path; /* NULL on the ranks that do not write */
    yk_checkpoint_options options;
    checkpoint_index index;
    LIST(stored_link) values; /* one for each entry */
    char *choices;
    bool lacks_memory;
    checkpoint_writer writer;
    const index_entry *entry; /* that is being written */
    const parameter *owner;   /* of that entry, unless it is a kept tensor */
} saving;

static void add_entry(saving *s, index_entry entry, stored *value) {
    entry.type = value->narrowed ? YK_F32 : value->type;
    entry.shape = value->shape;
    s->lacks_memory |=
        !LIST_TRY_ADD(s->index.entries, entry) || !LIST_TRY_ADD(s->values, (stored_link){value});
}

static void describe_state(saving *s, const parameter *p, int optimizer) {
    optimizer_state *c = parameter_find_optimizer_state(
        p, training_of(s->context)->optimizers.items[optimizer].optimizer);
    for (int slot = 0; c && c->updates > 0 && slot < OPTIMIZER_STATE_VALUES; slot++) {
        if (c->values[slot].ranges) {
            index_entry entry = {ENTRY_OPTIMIZER_STATE, .optimizer = optimizer, .slot = slot,
                                 .updates = c->updates};
            add_entry(s, entry, &c->values[slot]);
        }
    }
}

static void describe_parameter(saving *s, parameter *p) {
    bool used = p->claimed || p->used_before_loading;
    entry_role role = p->is_base                        ? ENTRY_BASE
                      : p->info.storage != YK_STORE_F32 ? ENTRY_STORED
                                                        : ENTRY_PARAMETER;
    add_entry(s,
              (index_entry){role, p->info.name, .used = used, .storage = p->info.storage,
                            .hash = p->value.content_hash},
              &p->value);
    if (p->has_gathered) {
        add_entry(s, (index_entry){ENTRY_GRADIENT}, parameter_find_optimizer_state(p, p)->values);
    }
    for (int i = 0; i < training_of(s->context)->optimizers.count; i++) {
        describe_state(s, p, i);
    }
}

static void describe_kept(saving *s, const kept_tensor *kept) {
    const kept_form *form = &kept->content->form;
    index_entry entry = {ENTRY_KEPT, kept->name};
    if (form->batch_axis >= 0) {
        entry.batch_axis = form->batch_axis;
        entry.batch_rows = form->batch_rows;
    }
    add_entry(s, entry, &kept->content->value);
}

static void describe_run(saving *s) {
    const yk_context *yk = s->context;
    checkpoint_index *index = &s->index;
    index->position = resuming_position(yk);
    for (int i = 0; i < training_of(yk)->optimizers.count; i++) {
        const yk_optimizer *o = training_of(yk)->optimizers.items[i].optimizer;
        double rate = o->rate_was_set ? o->base.values[SETTING_LEARNING_RATE] : -1;
        s->lacks_memory |= !LIST_TRY_ADD(index->optimizers,
                                         (index_optimizer){o->options.kind, o->tally.count, rate});
    }
}

/* It only helps a run to repeat, so one that JSON cannot hold is no reason to lose the run. */
static void describe_placement(saving *s) {
    s->choices = resuming_choices(s->context);
    s->index.choices = s->choices ? s->choices : "";
}

static yk_status describe(saving *s, yk_failure *failure) {
    const yk_context *yk = s->context;
    describe_run(s);
    describe_placement(s);
    const parameter_table *table = context_parameters(yk);
    for (int i = 0; i < table->all.count; i++) {
        describe_parameter(s, parameter_at(table, i));
    }
    for (int i = 0; i < training_of(yk)->kept.count; i++) {
        describe_kept(s, &training_of(yk)->kept.items[i]);
    }
    return s->lacks_memory ? FAIL_HOST_MEMORY(failure) : YK_OK;
}

static checkpoint_version version_needed(const index_entry *e) {
    return e->storage != YK_STORE_F32                         ? CHECKPOINT_WITH_STORAGE
           : e->role == ENTRY_OPTIMIZER_STATE && e->slot == 2 ? CHECKPOINT_WITH_AMSGRAD
                                                              : CHECKPOINT_FIRST;
}

static yk_status write_front(saving *s, yk_failure *failure) {
    char *index;
    size_t index_bytes;
    TRY(index_encode(&s->index, &index, &index_bytes, failure));
    checkpoint_sizes sizes = {index_bytes, s->options.extra_bytes};
    checkpoint_version version = CHECKPOINT_FIRST;
    for (int i = 0; i < s->index.entries.count; i++) {
        const index_entry *e = &s->index.entries.items[i];
        sizes.tensors += index_entry_bytes(e);
        version = MAX(version, version_needed(e));
    }
    yk_status status = checkpoint_writer_open(&s->writer, s->path, version, sizes, index,
                                              s->options.extra, failure);
    free(index);
    return status;
}

/* A kept tensor may hold anything. Under loss scaling so may a gathered gradient, whose overflow
 * only has the next update skipped. No step has changed a parameter with another storage. */
static yk_status check_finite(const saving *s, const float *piece, size_t count,
                              yk_failure *failure) {
    static const char *const whats[] = {[ENTRY_PARAMETER] = "",
                                        [ENTRY_GRADIENT] = "the gathered gradient of ",
                                        [ENTRY_OPTIMIZER_STATE] = "the optimizer's state for "};
    entry_role role = s->entry->role;
    if (!s->path || s->options.allow_not_finite || s->entry->type != YK_F32 || role >= ENTRY_KEPT ||
        (role == ENTRY_GRADIENT && s->index.position.loss_scale != 0)) {
        return YK_OK;
    }
    return finite_check_piece(piece, count, s->owner->buffer, whats[role], s->owner->info.name,
                              s->path, failure);
}

static yk_status write_piece(void *user, int64_t first, int64_t count, void *data,
                             yk_failure *failure) {
    (void)first;
    saving *s = user;
    TRY(check_finite(s, data, (size_t)count, failure));
    yk_dtype held = storage_dtype(s->entry->storage, s->entry->type);
    return checkpoint_write(&s->writer, data, dtype_bytes(held, (uint64_t)count), failure);
}

static yk_status write_all(saving *s, yk_failure *failure) {
    TRY(describe(s, failure));
    TRY(write_front(s, failure));
    for (int i = 0; i < s->values.count; i++) {
        s->entry = &s->index.entries.items[i];
        if (s->entry->role == ENTRY_PARAMETER) {
            s->owner = parameter_find(context_parameters(s->context), s->entry->name);
        }
        if (s->entry->role != ENTRY_BASE) {
            TRY(stored_read_pieces(context_manager(s->context), s->values.items[i].stored,
                                   write_piece, s, failure));
        }
    }
    return YK_OK;
}

static yk_status save(const char *call, yk_context *yk, const char *path,
                      const yk_checkpoint_options *options) {
    TRY(context_between_steps(yk, call));
    TRY(training_check_loaded(yk, context_failure(yk)));
    saving s = {yk};
    OPTIONS_READ(s.options, options);
    if (!path || (!s.options.extra && s.options.extra_bytes > 0)) {
        return FAIL(context_failure(yk), YK_ERROR_ARGUMENT,
                    "%s: the path or the extra bytes are NULL", call);
    }
    s.path = ranks_begin_saving(yk, path);
    yk_status status = write_all(&s, context_failure(yk));
    status = ranks_end_saving(yk, checkpoint_writer_close(&s.writer, status, context_failure(yk)));
    index_free(&s.index);
    free(s.values.items);
    free(s.choices);
    return status;
}

yk_status yk_checkpoint_save(yk_context *yk, const char *path, const void *extra,
                             size_t extra_bytes) {
    return save(__func__, yk, path,
                YK_OPTIONS(yk_checkpoint_options, .extra = extra, .extra_bytes = extra_bytes));
}

yk_status yk_checkpoint_save_with(yk_context *yk, const char *path,
                                  const yk_checkpoint_options *options) {
    return save(__func__, yk, path, options);
}
