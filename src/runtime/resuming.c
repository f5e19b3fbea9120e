#include "runtime/resuming.h"

#include "runtime/autotune/tuning.h"
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

run_position resuming_position(const yk_context *yk) {
    run_position position = {yk->graph.seed, yk->graph.training_steps, yk->training.scaling.scale,
                             yk->training.scaling.good_steps};
    if (yk->shares.automatic && yk->shares.settled) {
        position.devices = shares_hash_devices(yk);
        position.share_count = yk->machine.device_count;
        for (int d = 0; d < yk->machine.device_count; d++) {
            position.shares[d] = yk->machine.devices[d].share;
        }
    }
    return position;
}

/* The parameters that came in another type than they are stored in, by name. NULL if there are
 * none. */
static json_t *export_file_types(const yk_context *yk) {
    json_t *types = NULL;
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        if (!p->is_base && p->file_type != element_of_dtype(p->value.type)) {
            types = types ? types : json_object();
            json_object_set_new(types, p->info.name, json_string(element_name(p->file_type)));
        }
    }
    return types;
}

static void import_file_types(yk_context *yk, const json_t *types) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        const char *name = json_string_value(json_object_get(types, p->info.name));
        element_type type;
        if (name && element_from_name(name, &type) && element_is_float(type)) {
            p->file_type = type;
        }
    }
}

char *resuming_choices(const yk_context *yk) {
    json_t *choices = placement_export(yk);
    json_object_set_new(choices, "kernels", tuning_export(yk));
    json_object_set_new(choices, "file_types", export_file_types(yk));
    char *words = json_dumps(choices, JSON_COMPACT);
    json_decref(choices);
    return words;
}

/* Optimizer states keep their memory, for the state that is about to be read. */
static void forget_state(yk_context *yk) {
    kept_release_all(&yk->training.kept, yk->manager);
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        p->has_gathered = false;
        for (optimizer_state *c = p->optimizer_states; c; c = c->next) {
            c->updates = 0;
            stored_release(yk->manager, &c->values[2]); /* a file may lack amsgrad's value */
        }
    }
}

/* So that state which the file lacks starts from zero. */
static void release_stale_state(yk_context *yk) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        for (optimizer_state *c = p->optimizer_states; c; c = c->next) {
            for (int slot = 0; !optimizer_state_has_content(p, c) && slot < OPTIMIZER_STATE_VALUES;
                 slot++) {
                stored_release(yk->manager, &c->values[slot]);
            }
        }
    }
}

yk_status resuming_begin(yk_context *yk, const run_position *position) {
    yk->training.half_loaded = true;
    forget_state(yk);
    yk->graph.seed = position->seed;
    yk->graph.training_steps = position->random_step;
    if (yk->training.scaling.scale != 0 && position->loss_scale != 0) {
        yk->training.scaling.scale = position->loss_scale;
        yk->training.scaling.good_steps = position->good_steps;
    }
    bool timed_here = yk->shares.automatic && position->share_count == yk->machine.device_count &&
                      position->devices == shares_hash_devices(yk);
    return timed_here ? shares_restore(yk, position->shares, &yk->error) : YK_OK;
}

/* A parameter that the saved run used and this run does not shows that the model is another. */
void resuming_note_source(yk_context *yk, parameter *p, const char *path, bool used) {
    free((char *)p->info.source);
    p->info.source = used ? strdup(path) : NULL;
    p->used_before_loading = used;
    yk->unused_to_report |= used;
}

yk_status resuming_add_kept(yk_context *yk, const char *name, const kept_form *form,
                            stored **value) {
    return kept_create(&yk->training.kept, &yk->machine, name, form, value, &yk->error);
}

yk_status resuming_adopt_choices(yk_context *yk, const char *choices) {
    release_stale_state(yk);
    json_t *saved = json_loads(choices, 0, NULL);
    import_file_types(yk, json_object_get(saved, "file_types"));
    placement_import(yk, saved);
    yk_status status = tuning_import(yk, json_object_get(saved, "kernels"), &yk->error);
    json_decref(saved);
    return status;
}

void resuming_end(yk_context *yk) {
    yk->training.half_loaded = false;
}
