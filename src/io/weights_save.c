/* From parameters to a weight file. */
#include "io/weights_save.h"

#include "base/filter.h"
#include "checkpoint/finite.h"
#include "formats/narrow.h"
#include "formats/recipe.h"
#include "formats/safetensors.h"
#include "io/lora_merge.h"
#include "io/weight_names.h"
#include "runtime/loading.h"
#include "runtime/parts.h"
#include "runtime/ranks.h"
#include "runtime/training.h"

#include <stdlib.h>
#include <string.h>

typedef struct saver {
    yk_context *yk;
    const char *path; /* NULL on the ranks that do not write */
    yk_weights_options options;
    lora_merger merger; /* its scale is 0 if nothing is merged */
    name_list names;    /* of the parameters that were chosen */
    name_list keys;
    LIST(safetensors_value) values;
    yk_text_pair *metadata;
    char *recipe;
    yk_failure failure;
} saver;

/* From the end, so that no integer is overwritten before it has moved. */
static void widen_in_place(uint8_t *data, size_t count) {
    for (size_t i = count; i-- > 0;) {
        int32_t narrow;
        memcpy(&narrow, data + i * sizeof narrow, sizeof narrow);
        memcpy(data + i * sizeof(int64_t), &(int64_t){narrow}, sizeof(int64_t));
    }
}

static void widen_floats_in_place(uint8_t *data, size_t count) {
    for (size_t i = count; i-- > 0;) {
        float narrow;
        memcpy(&narrow, data + i * sizeof narrow, sizeof narrow);
        memcpy(data + i * sizeof(double), &(double){(double)narrow}, sizeof(double));
    }
}

static yk_status read_checked(saver *save, const safetensors_value *value, uint64_t first,
                              size_t count, void *data, yk_failure *failure) {
    yk_context *yk = save->yk;
    yk_status status = loading_read(yk, value->origin, (int64_t)first, (int64_t)count, data);
    if (status != YK_OK) {
        return FAIL(failure, status, "%s", yk_error(yk));
    }
    if (save->merger.scale != 0 && value->type != ELEMENT_I64) {
        TRY(lora_merge_piece(&save->merger, value->origin, (int64_t)first, (int64_t)count, data,
                             failure));
    }
    if (value->type == ELEMENT_I64 || !save->path || save->options.allow_not_finite) {
        return YK_OK;
    }
    return finite_check_piece(data, count,
                              parameter_find(context_parameters(yk), value->origin)->buffer, "",
                              value->origin, save->path, failure);
}

static yk_status read_halves(saver *save, const safetensors_value *value, uint64_t first,
                             size_t count, void *data, yk_failure *failure) {
    float *floats = malloc(count * sizeof *floats);
    TRY(floats ? YK_OK : FAIL_HOST_MEMORY(failure));
    yk_dtype type = element_float_dtype(value->type);
    yk_status status = read_checked(save, value, first, count, floats, failure);
    size_t held = status == YK_OK ? narrow_encode(type, floats, count, data) : count;
    if (held < count && save->path && !save->options.allow_not_finite) {
        status = FAIL(failure, YK_ERROR_ARGUMENT, "%s was not written, because \"%s\" %s",
                      save->path, (const char *)value->origin,
                      narrow_fault(type, floats[held], (int64_t)(first + held)).text);
    }
    free(floats);
    return status;
}

static yk_status read_piece(void *user, const safetensors_value *value, uint64_t first,
                            size_t count, void *data, yk_failure *failure) {
    if (element_float_dtype(value->type) != YK_F32) {
        return read_halves(user, value, first, count, data, failure);
    }
    TRY(read_checked(user, value, first, count, data, failure));
    if (value->type == ELEMENT_I64) {
        widen_in_place(data, count);
    } else if (value->type == ELEMENT_F64) {
        widen_floats_in_place(data, count);
    }
    return YK_OK;
}

static element_type type_in_file(const saver *save, const yk_parameter_info *p) {
    if (p->type == YK_I32) {
        return ELEMENT_I64;
    }
    return save->options.keep_types
               ? parameter_find(context_parameters(save->yk), p->name)->file_type
               : ELEMENT_F32;
}

/* Under its own name or a tied one, if that lies in the scope. */
static yk_status add_value(saver *save, const yk_parameter_info *p, const char *name) {
    const char *rest = weight_name_within(name, save->options.scope);
    if (!rest) {
        return YK_OK;
    }
    TRY(names_add(&save->names, name, &save->failure));
    TRY(weight_name_add(&save->keys, save->options.file_scope, rest, &save->failure));
    safetensors_value value = {save->keys.items[save->keys.count - 1], type_in_file(save, p),
                               p->shape, .origin = p->name};
    return LIST_TRY_ADD(save->values, value) ? YK_OK : FAIL_HOST_MEMORY(&save->failure);
}

static yk_status choose_values(saver *save) {
    const yk_weights_options *options = &save->options;
    for (size_t i = 0; i < yk_parameter_count(save->yk); i++) {
        const yk_parameter_info *p = yk_parameter_at(save->yk, i);
        if (!filter_matches(options->filter, p->name)) {
            continue;
        }
        TRY(add_value(save, p, p->name));
        for (size_t tie = 0; tie < options->tie_count; tie++) {
            if (strcmp(options->ties[tie].value, p->name) == 0) {
                TRY(add_value(save, p, options->ties[tie].key));
            }
        }
    }
    return weight_names_check(&save->names, "yk_weights_save: the model", options->scope,
                              options->filter, YK_ERROR_ARGUMENT, &save->failure);
}

/* Whether a key looks wrapped by its parameter's name. A file scope may wrap it on purpose. */
static bool has_own_wrappers(const saver *save) {
    bool found = false;
    for (int i = 0; i < save->keys.count && !found; i++) {
        found = weight_key_unwrap(save->keys.items[i]) != NULL;
    }
    return found && !*save->options.file_scope;
}

static yk_status gather_metadata(saver *save, size_t *count) {
    const yk_weights_options *options = &save->options;
    save->metadata = calloc(options->metadata_count + 2, sizeof *save->metadata);
    save->recipe = options->recipe ? recipe_encode(options->recipe) : NULL;
    if (!save->metadata || (options->recipe && !save->recipe)) {
        return FAIL_HOST_MEMORY(&save->failure);
    }
    for (*count = 0; *count < options->metadata_count; ++*count) {
        save->metadata[*count] = options->metadata[*count];
    }
    if (save->recipe) {
        save->metadata[(*count)++] = (yk_text_pair){RECIPE_KEY, save->recipe};
    }
    if (has_own_wrappers(save)) {
        save->metadata[(*count)++] = (yk_text_pair){EXACT_KEYS_KEY, "true"};
    }
    return YK_OK;
}

static yk_status write_file(saver *save, const char *path, const yk_weights_options *options) {
    TRY(weight_options_read("yk_weights_save", path, options, &save->options, &save->failure));
    TRY(choose_values(save));
    size_t metadata_count = 0;
    TRY(gather_metadata(save, &metadata_count));
    safetensors_contents contents = {save->values.items, (size_t)save->values.count,
                                     save->metadata,     metadata_count,
                                     read_piece,         save};
    save->path = ranks_begin_saving(save->yk, path);
    return safetensors_save(save->path, &contents, &save->failure);
}

yk_status weights_save_merged(yk_context *yk, const char *path, const yk_weights_options *options,
                              double adapter_scale) {
    TRY(context_between_steps(yk, "yk_weights_save"));
    TRY(training_check_loaded(yk, context_failure(yk)));
    saver save = {.yk = yk, .merger = {yk, adapter_scale}};
    yk_status status =
        write_file(&save, path, options) == YK_OK ? YK_OK : context_report(yk, &save.failure);
    status = ranks_end_saving(yk, status);
    lora_merger_free(&save.merger);
    names_free(&save.names);
    names_free(&save.keys);
    free(save.values.items);
    free(save.metadata);
    free(save.recipe);
    return status;
}

yk_status yk_weights_save(yk_context *yk, const char *path, const yk_weights_options *options) {
    return weights_save_merged(yk, path, options, 0);
}
