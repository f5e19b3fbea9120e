/* From a context to a checkpoint. */
#include "base/shape.h"
#include "checkpoint/file.h"
#include "checkpoint/index.h"
#include "optim/optimizer.h"
#include "runtime/tuning.h"

#include <stdlib.h>
#include <yoke/checkpoint.h>

typedef struct saving {
    yk_context *context;
    checkpoint_index index;
    LIST(stored_link) values; /* one for each entry */
    char *placement;
    bool lacks_memory;
    checkpoint_writer writer;
    size_t element_size; /* of the value that is being written */
} saving;

static void add_entry(saving *s, index_entry entry, stored *value) {
    entry.type = value->type;
    entry.shape = value->shape;
    s->lacks_memory |=
        !LIST_TRY_ADD(s->index.entries, entry) || !LIST_TRY_ADD(s->values, (stored_link){value});
}

static void describe_state(saving *s, const parameter *p, int optimizer) {
    companion *c =
        parameter_find_companion(p, s->context->training.optimizers.items[optimizer].optimizer);
    for (int slot = 0; c && c->updates > 0 && slot < COMPANION_VALUES; slot++) {
        if (c->values[slot].ranges) {
            index_entry entry = {ENTRY_OPTIMIZER_STATE, .optimizer = optimizer, .slot = slot,
                                 .updates = c->updates};
            add_entry(s, entry, &c->values[slot]);
        }
    }
}

static void describe_parameter(saving *s, parameter *p) {
    bool used = p->claimed || p->used_before_loading;
    add_entry(s, (index_entry){ENTRY_PARAMETER, p->info.name, .used = used}, &p->value);
    if (p->has_gathered) {
        add_entry(s, (index_entry){ENTRY_GRADIENT}, parameter_find_companion(p, p)->values);
    }
    for (int i = 0; i < s->context->training.optimizers.count; i++) {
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
    index->seed = yk->graph.seed;
    index->random_step = yk->graph.training_steps;
    index->loss_scale = yk->training.scaling.scale;
    index->good_steps = yk->training.scaling.good_steps;
    if (yk->shares.automatic && yk->shares.settled) {
        index->devices = shares_hash_devices(yk);
        index->share_count = yk->machine.device_count;
        for (int d = 0; d < yk->machine.device_count; d++) {
            index->shares[d] = yk->machine.devices[d].share;
        }
    }
    for (int i = 0; i < yk->training.optimizers.count; i++) {
        const yk_optimizer *o = yk->training.optimizers.items[i].optimizer;
        double rate = o->rate_was_set ? o->base.values[SETTING_LEARNING_RATE] : -1;
        s->lacks_memory |= !LIST_TRY_ADD(index->optimizers,
                                         (index_optimizer){o->options.kind, o->tally.count, rate});
    }
}

/* It only helps a run to repeat, so one that JSON cannot hold is no reason to lose the run. */
static void describe_placement(saving *s) {
    json_t *choices = placement_export(s->context);
    json_object_set_new(choices, "kernels", tuning_export(s->context));
    s->placement = json_dumps(choices, JSON_COMPACT);
    json_decref(choices);
    s->index.placement = s->placement ? s->placement : "";
}

static yk_status describe(saving *s, yk_failure *failure) {
    const yk_context *yk = s->context;
    describe_run(s);
    describe_placement(s);
    for (int i = 0; i < yk->parameters.all.count; i++) {
        describe_parameter(s, parameter_at(yk, i));
    }
    for (int i = 0; i < yk->training.kept.count; i++) {
        describe_kept(s, &yk->training.kept.items[i]);
    }
    return s->lacks_memory ? FAIL_HOST_MEMORY(failure) : YK_OK;
}

static yk_status write_front(saving *s, const char *path, const void *extra, size_t extra_bytes,
                             yk_failure *failure) {
    char *index;
    size_t index_bytes;
    TRY(index_encode(&s->index, &index, &index_bytes, failure));
    checkpoint_sizes sizes = {index_bytes, extra_bytes};
    for (int i = 0; i < s->index.entries.count; i++) {
        sizes.tensors += index_entry_bytes(&s->index.entries.items[i]);
    }
    yk_status status = checkpoint_writer_open(&s->writer, path, sizes, index, extra, failure);
    free(index);
    return status;
}

static yk_status write_piece(void *user, int64_t first, int64_t count, void *data,
                             yk_failure *failure) {
    (void)first;
    saving *s = user;
    return checkpoint_write(&s->writer, data, (size_t)count * s->element_size, failure);
}

static yk_status save(saving *s, const char *path, const void *extra, size_t extra_bytes,
                      yk_failure *failure) {
    TRY(describe(s, failure));
    TRY(write_front(s, path, extra, extra_bytes, failure));
    for (int i = 0; i < s->values.count; i++) {
        stored *value = s->values.items[i].stored;
        s->element_size = dtype_size(value->type);
        TRY(stored_read_pieces(s->context->manager, value, write_piece, s, failure));
    }
    return YK_OK;
}

yk_status yk_checkpoint_save(yk_context *yk, const char *path, const void *extra,
                             size_t extra_bytes) {
    TRY(context_between_steps(yk, __func__));
    TRY(training_check_loaded(yk, &yk->error));
    if (!path || (!extra && extra_bytes > 0)) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT, "%s: the path or the extra bytes are NULL",
                    __func__);
    }
    saving s = {yk};
    yk_status status = save(&s, ranks_begin_saving(yk, path), extra, extra_bytes, &yk->error);
    status = ranks_end_saving(yk, checkpoint_writer_close(&s.writer, status, &yk->error));
    index_free(&s.index);
    free(s.values.items);
    free(s.placement);
    return status;
}
