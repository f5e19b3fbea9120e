/* Loading and saving adapters as PEFT's folders. */
#include "base/names.h"
#include "formats/json.h"
#include "formats/lora_settings.h"
#include "io/lora_merge.h"
#include "io/model_folders.h"
#include "os/output_file.h"
#include "runtime/ranks.h"
#include "runtime/reporting.h"

#include <stdlib.h>
#include <string.h>

static yk_status check_call(yk_context *yk, const char *call, const char *folder) {
    TRY(context_between_steps(yk, call));
    return folder ? YK_OK
                  : FAIL(context_failure(yk), YK_ERROR_ARGUMENT, "%s: the folder is NULL", call);
}

yk_status yk_lora_load(yk_context *yk, const char *folder) {
    TRY(check_call(yk, __func__, folder));
    text path = folder_entry(folder, ADAPTER_WEIGHTS_NAME);
    yk_status status =
        path.failed ? FAIL_HOST_MEMORY(context_failure(yk))
                    : yk_weights_load(yk, path.data,
                                      YK_OPTIONS(yk_weights_options, .filter = YK_LORA_ADAPTERS,
                                                 .file_scope = ADAPTER_FILE_SCOPE));
    text_free(&path);
    return status;
}

/* PEFT takes a short name such as "q_proj" for every layer that ends with it. */
static bool adapts_every(const yk_context *yk, const char *target) {
    phrase ending = phrase_format(".%s.weight", target);
    bool every = true;
    for (size_t i = 0; every && i < yk_parameter_count(yk); i++) {
        const char *name = yk_parameter_at(yk, i)->name;
        every = !name_has_ending(name, ending.text) || lora_matrix_of(yk, name, LORA_DOWN_ENDING);
    }
    return every;
}

/* An object whose keys are the entries of `target_modules`. */
static json_t *gather_targets(const yk_context *yk) {
    json_t *targets = json_object();
    for (size_t i = 0; targets && i < yk_parameter_count(yk); i++) {
        const char *name = yk_parameter_at(yk, i)->name;
        if (!name_has_ending(name, LORA_DOWN_ENDING)) {
            continue;
        }
        char *layer = strndup(name, lora_layer_length(name));
        const char *target = layer ? lora_target_of(layer) : NULL;
        if (!target || (!json_object_get(targets, target) &&
                        json_object_set_new(targets, adapts_every(yk, target) ? target : layer,
                                            json_true()) != 0)) {
            json_decref(targets);
            targets = NULL;
        }
        free(layer);
    }
    return targets;
}

static json_t *list_keys(json_t *object) {
    json_t *keys = object ? json_array() : NULL;
    for (void *at = json_object_iter(object); keys && at; at = json_object_iter_next(object, at)) {
        if (json_array_append_new(keys, json_string(json_object_iter_key(at))) != 0) {
            json_decref(keys);
            keys = NULL;
        }
    }
    json_decref(object);
    return keys;
}

static char *describe(const yk_context *yk, const yk_lora_options *o) {
    bool is_whole = o->alpha <= INT32_MAX && o->alpha == (double)(int32_t)o->alpha;
    json_t *config = json_pack(
        "{s:s, s:o, s:o, s:I, s:o, s:f, s:b, s:o, s:s, s:b}", "peft_type", "LORA", "task_type",
        o->task ? json_text(o->task) : json_null(), "base_model_name_or_path",
        o->base_model ? json_text(o->base_model) : json_null(), "r", (json_int_t)o->rank,
        "lora_alpha", is_whole ? json_integer((json_int_t)o->alpha) : json_real(o->alpha),
        "lora_dropout", o->dropout, "use_rslora", o->rank_stabilized, "target_modules",
        list_keys(gather_targets(yk)), "bias", "none", "inference_mode", true);
    char *words = json_dumps(config, JSON_INDENT(2));
    json_decref(config);
    return words;
}

static yk_status write_config(const yk_context *yk, const char *folder, const yk_lora_options *o,
                              yk_failure *failure) {
    text path = folder_entry(folder, ADAPTER_CONFIG_NAME);
    char *words = describe(yk, o);
    output_file *file = NULL;
    yk_status status = words && !path.failed ? output_file_open(path.data, &file, failure)
                                             : FAIL_HOST_MEMORY(failure);
    if (words && status == YK_OK) {
        status = output_file_write(file, words, strlen(words), failure);
        status = status == YK_OK ? output_file_write(file, "\n", 1, failure) : status;
        status = output_file_close(file, status, failure);
    }
    free(words);
    text_free(&path);
    return status;
}

yk_status yk_lora_save(yk_context *yk, const char *folder, const yk_lora_options *options,
                       const yk_weights_options *weights) {
    TRY(check_call(yk, __func__, folder));
    yk_lora_options o;
    TRY(lora_check_adapters(yk, __func__, options, &o, context_failure(yk)));
    TRY(model_folder_save_weights(yk, &(model_folder){folder, .for_adapter = true}, weights, 0));
    bool writes = ranks_begin_saving(yk, folder) != NULL;
    return ranks_end_saving(yk, writes ? write_config(yk, folder, &o, context_failure(yk)) : YK_OK);
}
