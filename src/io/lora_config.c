/* Reading the settings of a PEFT adapter. */
#include "base/numbers.h"
#include "base/options.h"
#include "base/shape.h"
#include "formats/config_file.h"
#include "formats/lora_settings.h"
#include "io/model_folders.h"
#include "io/weight_names.h"

#include <inttypes.h>
#include <string.h>

/* The fields that are read below, those that only choose layers, which the tensors show as well,
 * and those that change no result. PEFT leaves every other feature off with null, false or an empty
 * value, so this refuses the features of its later releases too. */
static bool may_be_set(const char *key) {
    static const char *const known[] = {"peft_type",         "r",
                                        "lora_alpha",        "lora_dropout",
                                        "use_rslora",        "bias",
                                        "init_lora_weights", "target_modules",
                                        "exclude_modules",   "task_type",
                                        "auto_mapping",      "base_model_name_or_path",
                                        "revision",          "peft_version",
                                        "inference_mode",    "megatron_core",
                                        "qalora_group_size", "eva_config",
                                        "runtime_config"};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(key, known[i]) == 0) {
            return true;
        }
    }
    return false;
}

static yk_status check_plain(const config_fields *config) {
    if (!config_is_text(config_field(config, "peft_type"), "LORA")) {
        return config_refuse(config, "peft_type", "Yoke computes only LORA");
    }
    for (void *at = json_object_iter(config->object); at;
         at = json_object_iter_next(config->object, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *value = json_object_iter_value(at);
        /* A 0 is a layer's number there. */
        bool is_set = config_is_set(value) ||
                      (json_is_number(value) && strcmp(key, "layers_to_transform") == 0);
        if (is_set && !may_be_set(key)) {
            return config_refuse(config, key, "Yoke computes only plain LoRA, without that");
        }
    }
    const json_t *bias = config_field(config, "bias");
    if (bias && !config_is_text(bias, "none")) {
        return config_refuse(config, "bias", "Yoke's adapters have no biases");
    }
    const json_t *start = config_field(config, "init_lora_weights");
    bool keeps_base = !start || json_is_boolean(start) || config_is_text(start, "gaussian") ||
                      config_is_text(start, "eva") || config_is_text(start, "orthogonal");
    return keeps_base ? YK_OK
                      : config_refuse(config, "init_lora_weights",
                                      "such an adapter needs a changed base; have PEFT convert it "
                                      "to plain LoRA");
}

static yk_status read_fields(config_fields *config, yk_lora_options *o) {
    TRY(config_read(config));
    TRY(check_plain(config));
    o->rank = 8; /* PEFT's defaults */
    o->alpha = 8;
    TRY(config_whole(config, "r", 1, &o->rank));
    TRY(config_positive(config, "lora_alpha", &o->alpha));
    TRY(config_fraction(config, "lora_dropout", &o->dropout));
    return config_switch(config, "use_rslora", &o->rank_stabilized);
}

static yk_status add_target(const yk_weights_entry *entry, const char *path, yk_lora_options *o,
                            yk_failure *failure) {
    const char *name = weight_name_within(entry->key, ADAPTER_FILE_SCOPE);
    size_t length = name ? lora_layer_length(name) : 0;
    phrase layer = phrase_format("%.*s", (int)length, name ? name : "");
    const char *target = lora_target_of(layer.text);
    if (!name || length != strlen(layer.text) || !*target || strpbrk(target, " ,*") ||
        entry->shape.rank != 2) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s has \"%.200s\", which is not the lora_A or lora_B of a linear layer; Yoke "
                    "computes only such adapters",
                    path, entry->key);
    }
    if (entry->shape.dims[strcmp(name + length, LORA_UP_ENDING) == 0] != o->rank) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s: \"%.200s\" is %s, but the \"r\" of " ADAPTER_CONFIG_NAME " is %" PRId64,
                    path, entry->key, shape_phrase(entry->shape).text, o->rank);
    }
    size_t used = strlen(o->targets);
    if (lora_lists(o->targets, target)) {
        return YK_OK;
    }
    if (used + strlen(target) + 2 > sizeof o->targets) {
        return FAIL(failure, YK_ERROR_INPUT, "%s: the names of its layers take more than %zu bytes",
                    path, sizeof o->targets - 1);
    }
    if (used > 0) {
        o->targets[used++] = ',';
    }
    memcpy(o->targets + used, target, strlen(target) + 1);
    return YK_OK;
}

static yk_status read_targets(const char *path, yk_lora_options *o, yk_failure *failure) {
    yk_weights *weights = NULL;
    yk_status status = yk_weights_open(path, &weights, failure);
    for (size_t i = 0; status == YK_OK && yk_weights_at(weights, i); i++) {
        status = add_target(yk_weights_at(weights, i), path, o, failure);
    }
    yk_weights_close(weights);
    return status != YK_OK || *o->targets
               ? status
               : FAIL(failure, YK_ERROR_INPUT, "%s has no tensors", path);
}

yk_status yk_lora_read_config(const char *folder, yk_lora_options *options, yk_failure *failure) {
    if (!folder || !options) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: the folder or the options are NULL", __func__);
    }
    yk_lora_options given;
    OPTIONS_READ(given, options);
    yk_lora_options o = {sizeof o, .base_model = given.base_model, .task = given.task};
    text settings = folder_entry(folder, ADAPTER_CONFIG_NAME);
    text tensors = folder_entry(folder, ADAPTER_WEIGHTS_NAME);
    config_fields config = {NULL, text_string(&settings), failure};
    yk_status status =
        settings.failed || tensors.failed ? FAIL_HOST_MEMORY(failure) : read_fields(&config, &o);
    if (status == YK_OK && !folder_has(folder, ADAPTER_WEIGHTS_NAME) &&
        folder_has(folder, "adapter_model.bin")) {
        status = FAIL(failure, YK_ERROR_INPUT,
                      "%s has its weights in adapter_model.bin, a pickle, which Yoke does not "
                      "read; load the adapter with PEFT, and call save_pretrained",
                      folder);
    }
    status = status == YK_OK ? read_targets(text_string(&tensors), &o, failure) : status;
    if (status == YK_OK) {
        OPTIONS_WRITE(o, options);
    }
    json_decref(config.object);
    text_free(&settings);
    text_free(&tensors);
    return status;
}
