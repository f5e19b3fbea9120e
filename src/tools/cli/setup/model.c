#include "tools/cli/setup/model.h"

#include "base/numbers.h"
#include "io/weights_file.h"
#include "os/folder.h"
#include "os/input.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct model_kind {
    const char *name;
    yk_tensor (*logits)(yk_tensor x, const yk_model_options *options); /* NULL if it reads tokens */
    const char *first_layer;
    const char *head;
    model_size size_count; /* it has the sizes before this one */
    bool has_batch_norm;
    yk_shape usual_sample;
    int64_t usual_classes;
};

static const model_kind models[] = {
    {"mlp", yk_mlp, "fc1", "fc2", MODEL_HIDDEN + 1, false, {3, {1, 28, 28}}, 10},
    {"cnn", yk_cnn, "conv1", "fc", MODEL_CLASSES + 1, true, {3, {1, 28, 28}}, 10},
    {"resnet18", yk_resnet18, "conv1", "fc", MODEL_CLASSES + 1, true, {3, {3, 224, 224}}, 1000},
    {"resnet50", yk_resnet50, "conv1", "fc", MODEL_CLASSES + 1, true, {3, {3, 224, 224}}, 1000},
    {"gpt2", NULL, "wte", NULL, MODEL_SIZES, false, {1, {1024}}, 50257},
    {"llama", NULL, "model.embed_tokens", NULL, MODEL_CLASSES, false, {1, {1024}}},
};

/* As the options are named. */
static const char *const size_names[MODEL_SIZES] = {"classes", "hidden", "layers",
                                                    "heads",   "width",  "positions"};

static yk_status find_kind(const char *name, const model_kind **kind, yk_failure *failure) {
    phrase names = {""};
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        if (name && strcmp(name, models[i].name) == 0) {
            *kind = &models[i];
            return YK_OK;
        }
        names = phrase_format("%s%s%s", names.text, i ? ", " : "", models[i].name);
    }
    return name ? FAIL(failure, YK_ERROR_ARGUMENT, "there is no model \"%s\"; the models are %s",
                       name, names.text)
                : FAIL(failure, YK_ERROR_ARGUMENT, "name a model; the models are %s", names.text);
}

bool model_is_llama(const arguments *given) {
    return given->operand_count > 0 && strcmp(given->operands[0], "llama") == 0;
}

yk_status model_choose(model *chosen, const arguments *given, yk_failure *failure) {
    const model_kind *kind = NULL;
    TRY(find_kind(given->operand_count ? given->operands[0] : NULL, &kind, failure));
    for (model_size size = kind->size_count; size < MODEL_SIZES; size++) {
        if (given->sizes[size]) {
            return FAIL(failure, YK_ERROR_ARGUMENT, "%s has no size for --%s to set", kind->name,
                        size_names[size]);
        }
    }
    bool is_llama = model_is_llama(given);
    TRY(is_llama ? YK_OK : llama_refuse_options(given, kind->name, failure));
    *chosen = (model){kind,
                      kind->name,
                      !kind->logits,
                      is_llama,
                      .dropout = given->dropout,
                      .norm_group = kind->has_batch_norm ? given->norm_group : 0};
    memcpy(chosen->sizes, given->sizes, sizeof chosen->sizes);
    return YK_OK;
}

static void suggest(model *m, model_size size, int64_t value) {
    m->sizes[size] = m->sizes[size] ? m->sizes[size] : value;
}

yk_status model_open_llama(model *m, const arguments *given, yk_weights **weights,
                           yk_failure *failure) {
    TRY(llama_open(&m->llama, given, weights, failure));
    m->sizes[MODEL_CLASSES] = m->llama.options.vocabulary;
    m->sizes[MODEL_POSITIONS] = m->llama.options.positions;
    return YK_OK;
}

json_t *model_remember(const model *m) {
    json_t *remembered = json_pack("{s:s, s:f}", "name", m->name, "epsilon", m->epsilon);
    for (model_size size = 0; size < MODEL_SIZES; size++) {
        if (json_object_set_new(remembered, size_names[size], json_integer(m->sizes[size])) != 0) {
            json_decref(remembered);
            return NULL;
        }
    }
    if (m->is_llama && !llama_remember(&m->llama, remembered)) {
        json_decref(remembered);
        return NULL;
    }
    return remembered;
}

yk_status model_inherit(model *m, const json_t *remembered, const char *path, yk_failure *failure) {
    const char *name = json_string_value(json_object_get(remembered, "name"));
    if (!name || strcmp(name, m->name) != 0) {
        return FAIL(failure, YK_ERROR_INPUT, "%s is of the model %s, not of %s", path,
                    name ? name : "of another program", m->name);
    }
    if (m->is_llama) {
        return llama_inherit(&m->llama, remembered, path, failure);
    }
    for (model_size size = 0; size < MODEL_SIZES; size++) {
        int64_t earlier = json_integer_value(json_object_get(remembered, size_names[size]));
        if (m->sizes[size] && earlier && m->sizes[size] != earlier) {
            return FAIL(failure, YK_ERROR_ARGUMENT,
                        "the model in %s has --%s %" PRId64 ", not %" PRId64 "; leave that out",
                        path, size_names[size], earlier, m->sizes[size]);
        }
        suggest(m, size, earlier);
    }
    m->epsilon = json_number_value(json_object_get(remembered, "epsilon"));
    return YK_OK;
}

/* 0 if there is no such weight. GPT-2's keys are published with and without their prefix. */
static int64_t extent_of(const yk_weights *weights, const char *layer, int axis) {
    const yk_weights_entry *entry =
        yk_weights_find(weights, phrase_format("%s.weight", layer).text);
    if (!entry) {
        entry = yk_weights_find(weights, phrase_format("transformer.%s.weight", layer).text);
    }
    return entry && entry->shape.rank > axis ? entry->shape.dims[axis] : 0;
}

static yk_status read_config(model *m, const char *path, yk_failure *failure) {
    yk_gpt2_options config = {.size = sizeof config};
    TRY(yk_gpt2_read_config(path, &config, failure));
    const int64_t sizes[MODEL_SIZES] = {config.vocabulary, config.hidden, config.layers,
                                        config.heads,      config.width,  config.positions};
    for (model_size size = 0; size < MODEL_SIZES; size++) {
        suggest(m, size, sizes[size]);
    }
    m->epsilon = config.epsilon;
    return YK_OK;
}

static text config_at(const char *path) {
    text config = {0};
    text_add(&config, "%s%s", path, input_is_folder(path) ? "/config.json" : "");
    return config;
}

bool model_has_config(const model *m, const char *path) {
    text config = config_at(path);
    bool found =
        name_has_ending(text_string(&config), "config.json") && input_exists(text_string(&config));
    text_free(&config);
    return found && m->reads_tokens;
}

yk_status model_configure(model *m, const char *path, yk_failure *failure) {
    text config = config_at(path);
    yk_status status = read_config(m, text_string(&config), failure);
    text_free(&config);
    model_take_usual_classes(m); /* as transformers does for a file without "vocab_size" */
    return status;
}

yk_shape model_usual_sample(const model *m) {
    return m->kind->usual_sample;
}

int64_t model_usual_sequence(const model *m) {
    int64_t positions = m->sizes[MODEL_POSITIONS];
    return m->is_llama ? MIN(positions, m->kind->usual_sample.dims[0]) : positions;
}

void model_take_usual_classes(model *m) {
    suggest(m, MODEL_CLASSES, m->kind->usual_classes);
}

static yk_status read_stated_sizes(model *m, const yk_weights *weights, yk_failure *failure) {
    const char *saved = yk_weights_metadata(weights, MODEL_KEY);
    if (saved) {
        json_t *remembered = json_loads(saved, 0, NULL);
        yk_status status = model_inherit(m, remembered, "--init", failure);
        json_decref(remembered);
        return status;
    }
    text path = {0};
    text_add(&path, "%s/config.json", yk_weights_describe(weights)->folder);
    yk_status status = YK_OK;
    if (input_exists(text_string(&path))) {
        status = read_config(m, text_string(&path), failure);
    } else if (!m->sizes[MODEL_HEADS]) {
        status = FAIL(failure, YK_ERROR_INPUT,
                      "there is no %s, and weights do not show how many heads attention has; copy "
                      "that file there, or give --heads",
                      text_string(&path));
    }
    text_free(&path);
    return status;
}

static yk_status measure_gpt2(model *m, const yk_weights *weights, yk_failure *failure) {
    TRY(read_stated_sizes(m, weights, failure));
    int64_t layers = 0;
    while (extent_of(weights, phrase_format("h.%" PRId64 ".ln_1", layers).text, 0)) {
        layers++;
    }
    suggest(m, MODEL_LAYERS, layers);
    suggest(m, MODEL_CLASSES, extent_of(weights, "wte", 0));
    suggest(m, MODEL_WIDTH, extent_of(weights, "wte", 1));
    suggest(m, MODEL_POSITIONS, extent_of(weights, "wpe", 0));
    suggest(m, MODEL_HIDDEN, extent_of(weights, "h.0.mlp.c_fc", 1));
    return YK_OK;
}

/* The shortest key that ends with a dot and `wanted`, or NULL. */
static const char *find_under_prefix(const yk_weights *weights, const char *wanted) {
    const char *found = NULL;
    for (size_t i = 0; yk_weights_at(weights, i); i++) {
        const char *key = yk_weights_at(weights, i)->key;
        if (name_has_ending(key, phrase_format(".%s", wanted).text) &&
            (!found || strlen(key) < strlen(found))) {
            found = key;
        }
    }
    return found;
}

static yk_status refuse_other_keys(const model *m, const yk_weights *weights, const char *path,
                                   yk_failure *failure) {
    phrase wanted = phrase_format("%s.weight", m->kind->first_layer);
    const char *prefixed = find_under_prefix(weights, wanted.text);
    text words = {0};
    weights_add_first_keys(weights, &words);
    if (prefixed && !weights->is_checkpoint && weights->shards.files.count == 1) {
        text_add(
            &words,
            ". If \"%s\" is that weight, take the prefix off the keys with\n"
            "  import safetensors.torch\n"
            "  state = safetensors.torch.load_file(\"%s\")\n"
            "  prefix = \"%.*s\"\n"
            "  safetensors.torch.save_file({k.split(prefix, 1)[1]: v for k, v in state.items() "
            "if prefix in k}, \"renamed.safetensors\")",
            prefixed, weights->shards.path, (int)(strlen(prefixed) - strlen(wanted.text)),
            prefixed);
    } else {
        text_add(&words, ". Name the model that the file is for, or rename its keys to those of %s",
                 m->is_llama             ? "LlamaForCausalLM in transformers"
                 : m->reads_tokens       ? "GPT2LMHeadModel in transformers"
                 : model_is_published(m) ? "the ResNets of torchvision and timm"
                                         : "the model, which docs/files.md gives");
    }
    yk_status status = FAIL(failure, YK_ERROR_INPUT, "%s lacks \"%s\", with which %s starts; %s",
                            path, wanted.text, m->name, text_string(&words));
    text_free(&words);
    return status;
}

const char *model_last_layer(const model *m) {
    return m->kind->head;
}

bool model_is_published(const model *m) {
    return m->kind->logits == yk_resnet18 || m->kind->logits == yk_resnet50;
}

yk_status model_check_keys(const model *m, const yk_weights *weights, const char *path,
                           yk_failure *failure) {
    /* The embedding of a language model may be stored as the head that is tied to it. */
    bool tied = m->reads_tokens && extent_of(weights, "lm_head", 0) &&
                extent_of(weights, m->is_llama ? "model.norm" : "wpe", 0);
    return tied || extent_of(weights, m->kind->first_layer, 0)
               ? YK_OK
               : refuse_other_keys(m, weights, path, failure);
}

yk_status model_measure(model *m, const yk_weights *weights, yk_failure *failure) {
    if (m->reads_tokens) {
        return measure_gpt2(m, weights, failure);
    }
    m->loaded_classes = extent_of(weights, m->kind->head, 0);
    suggest(m, MODEL_CLASSES, m->loaded_classes);
    suggest(m, MODEL_HIDDEN, m->kind->size_count > MODEL_HIDDEN ? extent_of(weights, "fc1", 0) : 0);
    return YK_OK;
}

yk_status model_load(const model *m, yk_context *yk, const char *path, bool new_head) {
    if (m->is_llama) {
        return llama_load(&m->llama, yk);
    }
    if (m->reads_tokens) {
        return yk_gpt2_load(yk, path);
    }
    const yk_weights_options with_new_head = {sizeof with_new_head, .head = m->kind->head,
                                              .classes = model_classes(m)};
    return yk_weights_load(yk, path, new_head ? &with_new_head : NULL);
}

yk_status model_save(const model *m, yk_context *yk, const char *path, const yk_recipe *recipe,
                     yk_text_pair note) {
    yk_text_pair metadata[2] = {note};
    yk_weights_options options = {.size = sizeof options,
                                  .recipe = recipe,
                                  .metadata = metadata,
                                  .metadata_count = note.value != NULL};
    if (m->is_llama) {
        return llama_save(&m->llama, yk, path, &options);
    }
    if (!m->reads_tokens) {
        return yk_weights_save(yk, path, &options);
    }
    json_t *remembered = model_remember(m);
    char *sizes = json_dumps(remembered, JSON_COMPACT);
    metadata[options.metadata_count++] = (yk_text_pair){MODEL_KEY, sizes};
    yk_status status = yk_gpt2_save(yk, path, &options);
    free(sizes);
    json_decref(remembered);
    return status;
}

int64_t model_classes(const model *m) {
    return m->sizes[MODEL_CLASSES];
}

yk_tensor model_logits(const model *m, yk_tensor inputs) {
    const int64_t *sizes = m->sizes;
    if (!m->reads_tokens) {
        return m->kind->logits(inputs,
                               YK_OPTIONS(yk_model_options, .classes = sizes[MODEL_CLASSES],
                                          .hidden = sizes[MODEL_HIDDEN], .dropout = m->dropout,
                                          .norm_group = m->norm_group));
    }
    if (m->is_llama) {
        return yk_reshape(llama_logits(&m->llama, inputs), YK_SHAPE(-1, sizes[MODEL_CLASSES]));
    }
    yk_tensor logits =
        yk_gpt2(inputs, YK_OPTIONS(yk_gpt2_options, .vocabulary = sizes[MODEL_CLASSES],
                                   .positions = sizes[MODEL_POSITIONS], .width = sizes[MODEL_WIDTH],
                                   .layers = sizes[MODEL_LAYERS], .heads = sizes[MODEL_HEADS],
                                   .hidden = sizes[MODEL_HIDDEN], .epsilon = m->epsilon,
                                   .dropout = m->dropout));
    return yk_reshape(logits, YK_SHAPE(-1, sizes[MODEL_CLASSES]));
}
