#include "tools/cli/setup/llama_setup.h"

#include "base/names.h"
#include "base/numbers.h"
#include "checkpoint/file.h"
#include "formats/config_file.h"
#include "io/pretrained_save.h"
#include "os/folder.h"
#include "tools/cli/setup/model_kind.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

yk_status llama_refuse_options(const arguments *given, const char *model_name,
                               yk_failure *failure) {
    static const char *const names[] = {"--lora", "--lora-alpha", "--adapter", "--base-type",
                                        "--merge"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (arguments_has(given, names[i])) {
            return FAIL(failure, YK_ERROR_ARGUMENT, "%s is an option of llama, not of %s", names[i],
                        model_name);
        }
    }
    return YK_OK;
}

/* A file's own link is not followed. In Hugging Face's cache, it leads out of the folder. */
static yk_status find_folder(llama_setup *l, const char *init, yk_failure *failure) {
    bool is_folder = input_is_folder(init);
    char *copy = strdup(init);
    l->folder = copy ? realpath(is_folder ? copy : dirname(copy), NULL) : NULL;
    int cause = errno;
    free(copy);
    if (!l->folder) {
        return FAIL(failure, YK_ERROR_INPUT, "cannot open %s: %s", init, strerror(cause));
    }
    text file = folder_entry(l->folder, path_name(init));
    l->weights = file.failed ? NULL : strdup(is_folder ? l->folder : file.data);
    text_free(&file);
    return l->weights ? YK_OK : FAIL_HOST_MEMORY(failure);
}

/* A run has made at least one step, so with --steps 1 it makes no more. */
static yk_status refuse_checkpoint(const char *option, const char *path, yk_failure *failure) {
    return FAIL(failure, YK_ERROR_ARGUMENT,
                "%s is a checkpoint, and llama takes a folder as %s; with the run's data, this "
                "writes one and trains no further: yoke train llama --data DATA --resume %s "
                "--steps 1 --save FOLDER",
                path, option, path);
}

static yk_status check_init(const arguments *given, yk_failure *failure) {
    const char *init = given->init;
    if (!init) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "--init is missing; name the folder of a published model, with its config.json "
                    "and its .safetensors files");
    }
    if (!input_exists(init)) {
        return FAIL(failure, YK_ERROR_INPUT, "%s does not exist; %s", init,
                    given->resume ? "give the model's folder as --init if it has moved"
                                  : "--init takes a model's folder on this host");
    }
    if (checkpoint_is_at(init)) {
        return refuse_checkpoint("--init", init, failure);
    }
    if (folder_has(init, ADAPTER_CONFIG_NAME) && !folder_has(init, MODEL_CONFIG_NAME)) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "%s holds an adapter; give it as --adapter, and its base model as --init",
                    init);
    }
    return YK_OK;
}

static yk_status open_adapter(llama_setup *l, yk_failure *failure) {
    const arguments *given = l->given;
    if (checkpoint_is_at(given->adapter)) {
        return refuse_checkpoint("--adapter", given->adapter, failure);
    }
    if (input_exists(given->adapter) && !input_is_folder(given->adapter)) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "%s is a file, and --adapter takes the folder that holds " ADAPTER_CONFIG_NAME
                    " and " ADAPTER_WEIGHTS_NAME,
                    given->adapter);
    }
    TRY(yk_lora_read_config(given->adapter, &l->lora, failure));
    if ((given->lora && given->lora != l->lora.rank) ||
        (given->lora_alpha != 0 && given->lora_alpha != l->lora.alpha)) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "the adapter in %s has --lora %" PRId64 " --lora-alpha %g; leave those out",
                    given->adapter, l->lora.rank, l->lora.alpha);
    }
    text path = folder_entry(given->adapter, ADAPTER_WEIGHTS_NAME);
    yk_status status = yk_weights_open(text_string(&path), &l->adapter, failure);
    text_free(&path);
    return status;
}

/* PEFT would load such an adapter in part, and saving it again would lose the other layers. */
static yk_status check_layers_adapted(const llama_setup *l, yk_failure *failure) {
    int64_t expected = 2 * l->options.layers;
    for (const char *at = l->lora.targets; *at; at++) {
        expected += *at == ',' ? 2 * l->options.layers : 0;
    }
    int64_t found = (int64_t)yk_weights_describe(l->adapter)->entries;
    return found == expected
               ? YK_OK
               : FAIL(failure, YK_ERROR_INPUT,
                      "the adapter in %s has %" PRId64 " matrices, but %s in each of the model's "
                      "%" PRId64 " layers would need %" PRId64 "; it is for another model, or "
                      "its layers do not all adapt the same projections, which llama needs",
                      l->given->adapter, found, l->lora.targets, l->options.layers, expected);
}

static void take_dropout(llama_setup *l, double otherwise) {
    l->lora.dropout = arguments_has(l->given, "--dropout") ? l->given->dropout : otherwise;
}

static yk_status choose_adapter(llama_setup *l, yk_failure *failure) {
    const arguments *given = l->given;
    if (arguments_has(given, "--lora-alpha") && given->lora_alpha == 0) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "--lora-alpha must be above 0");
    }
    l->lora =
        (yk_lora_options){sizeof l->lora, given->lora,
                          given->lora_alpha != 0 ? given->lora_alpha : 2 * (double)given->lora,
                          .base_model = l->folder, .task = "CAUSAL_LM"};
    TRY(given->adapter && !given->resume ? open_adapter(l, failure) : YK_OK);
    TRY(l->adapter ? check_layers_adapted(l, failure) : YK_OK);
    take_dropout(l, l->lora.dropout);
    return YK_OK;
}

static bool names_config(const char *path) {
    return name_has_ending(path, ".json") && !name_has_ending(path, ".index.json");
}

static yk_status open_folder(model *m, const arguments *given, yk_weights **weights,
                             yk_failure *failure) {
    llama_setup *l = &m->llama;
    l->given = given;
    l->options.size = sizeof l->options;
    TRY(check_init(given, failure));
    TRY(find_folder(l, given->init, failure));
    bool is_config = names_config(given->init);
    TRY(yk_llama_read_config(is_config ? given->init : l->folder, &l->options, failure));
    m->sizes[MODEL_CLASSES] = l->options.vocabulary;
    m->sizes[MODEL_POSITIONS] = l->options.positions;
    if (is_config && !given->imagine) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "%s has no weights, so it is enough only for yoke explain --imagine; give the "
                    "model's folder as --init",
                    given->init);
    }
    TRY(given->imagine ? YK_OK : yk_weights_open(given->init, weights, failure));
    return choose_adapter(l, failure);
}

void llama_close(llama_setup *l) {
    free(l->folder);
    free(l->weights);
    yk_weights_close(l->adapter);
}

static yk_status check_training(const llama_setup *l, yk_failure *failure) {
    static const char *const of_adapters[] = {"--lora-alpha", "--base-type", "--merge",
                                              "--dropout"};
    const arguments *given = l->given;
    for (size_t i = 0; !l->lora.rank && i < COUNT_OF(of_adapters); i++) {
        if (arguments_has(given, of_adapters[i])) {
            return FAIL(failure, YK_ERROR_ARGUMENT,
                        "%s is for training an adapter; add --lora RANK or --adapter FOLDER",
                        of_adapters[i]);
        }
    }
    return !given->merge || given->save || given->save_best
               ? YK_OK
               : FAIL(failure, YK_ERROR_ARGUMENT, "--merge needs --save, the folder to write");
}

static model_folder saved_folder(const llama_setup *l, const char *path) {
    return (model_folder){path, l->folder, l->lora.rank && !l->given->merge, l->given->overwrite};
}

static yk_status plan_folder(const model *m, model_folder *saved, yk_failure *failure) {
    *saved = saved_folder(&m->llama, NULL);
    return check_training(&m->llama, failure);
}

/* What the config says that the shapes of the weights do not show. */
static json_t *describe_config(const yk_llama_options *o) {
    return json_pack("{s:I, s:I, s:I, s:f, s:[f,i,f,I,f,f,f], s:[I,I], s:f}", "layers",
                     (json_int_t)o->layers, "heads", (json_int_t)o->heads, "head_width",
                     (json_int_t)o->head_width, "epsilon", o->epsilon, "rotary", o->rotary_base,
                     (int)o->rotary_scaling, o->rotary_factor,
                     (json_int_t)o->rotary_original_positions, o->rotary_slow_turns,
                     o->rotary_fast_turns, o->rotary_amplitude, "window", (json_int_t)o->window,
                     (json_int_t)o->first_window_layer, "dropout", o->attention_dropout);
}

static bool remember(const model *m, json_t *remembered) {
    const llama_setup *l = &m->llama;
    const yk_lora_options *lora = &l->lora;
    return json_object_update_new(remembered,
                                  json_pack("{s:o, s:o, s:{s:I, s:f, s:f, s:b, s:o}}", "init",
                                            json_text(l->weights), "config",
                                            describe_config(&l->options), "lora", "rank",
                                            (json_int_t)lora->rank, "alpha", lora->alpha, "dropout",
                                            lora->dropout, "rank_stabilized", lora->rank_stabilized,
                                            "targets", json_text(lora->targets))) == 0;
}

const char *llama_remembered_weights(const json_t *remembered) {
    return json_string_value(json_object_get(remembered, "init"));
}

/* Takes the adapter's settings, and refuses another config. */
static yk_status inherit(model *m, const json_t *remembered, const char *path,
                         yk_failure *failure) {
    llama_setup *l = &m->llama;
    json_t *config = describe_config(&l->options);
    TRY(config ? YK_OK : FAIL_HOST_MEMORY(failure));
    bool is_same = json_equal(config, json_object_get(remembered, "config"));
    json_decref(config);
    if (!is_same) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "the config.json in %s is not the one that the run in %s had; give that run's "
                    "model as --init",
                    l->folder, path);
    }
    const json_t *lora = json_object_get(remembered, "lora");
    const char *targets = json_string_value(json_object_get(lora, "targets"));
    l->lora.rank = json_integer_value(json_object_get(lora, "rank"));
    if (l->given->adapter && !l->lora.rank) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "the run in %s trains the whole model, and --adapter cannot change that", path);
    }
    l->lora.alpha = json_number_value(json_object_get(lora, "alpha"));
    l->lora.rank_stabilized = json_is_true(json_object_get(lora, "rank_stabilized"));
    snprintf(l->lora.targets, sizeof l->lora.targets, "%s", targets ? targets : "");
    take_dropout(l, json_number_value(json_object_get(lora, "dropout")));
    return YK_OK;
}

/* The library calls frozen f32 values YK_STORE_AS_IN_FILE. */
static yk_storage storage_named(const char *type) {
    if (strcmp(type, "BF16") == 0 || strcmp(type, "bfloat16") == 0) {
        return YK_STORE_BF16;
    }
    return strcmp(type, "F16") == 0 || strcmp(type, "float16") == 0 ? YK_STORE_F16
                                                                    : YK_STORE_AS_IN_FILE;
}

/* For a plan without weights: the type that the files have, or else the one that the config states.
 */
static yk_storage expected_storage(const llama_setup *l) {
    yk_weights *weights = NULL;
    yk_weights_open(l->weights, &weights, NULL);
    const yk_weights_entry *entry = yk_weights_find(weights, "model.layers.0.mlp.up_proj.weight");
    text beside = folder_entry(l->folder, MODEL_CONFIG_NAME);
    config_fields config = {NULL, names_config(l->weights) ? l->weights : text_string(&beside)};
    config_read(&config);
    const json_t *stated = config_field(&config, "dtype");
    const char *type = json_string_value(stated ? stated : config_field(&config, "torch_dtype"));
    yk_storage expected = storage_named(entry ? entry->type : type ? type : "");
    json_decref(config.object);
    text_free(&beside);
    yk_weights_close(weights);
    return expected;
}

static yk_status freeze_base(model *m, yk_context *yk, bool trains) {
    static const yk_storage chosen[] = {YK_STORE_F32, YK_STORE_F16, YK_STORE_BF16, YK_STORE_NF4};
    llama_setup *l = &m->llama;
    if (trains && !l->lora.rank) {
        return YK_OK;
    }
    const arguments *given = l->given;
    l->storage =
        arguments_has(given, "--base-type") ? chosen[given->base_type] : YK_STORE_AS_IN_FILE;
    TRY(trains ? yk_freeze(yk, YK_LORA_BASE, true) : YK_OK);
    if (l->storage == YK_STORE_F32) {
        /* Unlike plain f32 parameters, these are a base, which checkpoints only refer to. */
        return yk_set_storage(yk, YK_LORA_BASE, YK_STORE_AS_IN_FILE);
    }
    if (!given->imagine) {
        return YK_OK;
    }
    bool follows_file = l->storage == YK_STORE_AS_IN_FILE || l->storage == YK_STORE_NF4;
    TRY(yk_set_storage(yk, YK_LORA_BASE, follows_file ? expected_storage(l) : l->storage));
    return l->storage == YK_STORE_NF4 ? yk_set_storage(yk, YK_LLAMA_PROJECTIONS, YK_STORE_NF4)
                                      : YK_OK;
}

static yk_status load(const model *m, yk_context *yk, const char *path, bool new_head) {
    (void)new_head;
    const llama_setup *l = &m->llama;
    TRY(yk_llama_load(yk, path, &l->options,
                      YK_OPTIONS(yk_weights_options, .storage = l->storage)));
    return l->adapter ? yk_lora_load(yk, l->given->adapter) : YK_OK;
}

static yk_status save(const model *m, yk_context *yk, const char *path,
                      const yk_weights_options *options) {
    const llama_setup *l = &m->llama;
    const model_folder folder = saved_folder(l, path);
    return folder.for_adapter
               ? yk_lora_save(yk, path, &l->lora, options)
               : pretrained_save(yk, &folder, l->lora.rank ? &l->lora : NULL, options);
}

static yk_tensor logits(const model *m, yk_tensor tokens) {
    yk_llama_options options = m->llama.options;
    options.lora = m->llama.lora.rank ? &m->llama.lora : NULL;
    return yk_llama(tokens, &options);
}

const model_family llama_family = {
    .reads_tokens = true,
    .telltale_layer = "model.norm",
    .limits_sequence = true,
    .inherit = inherit,
    .load = load,
    .save = save,
    .logits = logits,
    .open_folder = open_folder,
    .plan_folder = plan_folder,
    .remember = remember,
    .prepare = freeze_base,
};
