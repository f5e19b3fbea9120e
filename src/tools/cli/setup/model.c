#include "tools/cli/setup/model.h"

#include "base/numbers.h"
#include "io/weights_file.h"
#include "os/folder.h"
#include "os/input.h"
#include "tools/cli/setup/model_kind.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define RESNET(model_name, function)                                                     \
    {                                                                                    \
        model_name, &classifier_family, "conv1", MODEL_CLASSES + 1,                      \
            .usual_sample = {3, {3, 224, 224}}, .usual_classes = 1000,                   \
            .published_as = "the ResNets of torchvision and timm", .logits = (function), \
            .head = "fc", .has_batch_norm = true                                         \
    }

static const model_kind models[] = {
    {"mlp", &classifier_family, "fc1", MODEL_HIDDEN + 1, .usual_sample = {3, {1, 28, 28}},
     .usual_classes = 10, .logits = yk_mlp, .head = "fc2"},
    {"cnn", &classifier_family, "conv1", MODEL_CLASSES + 1, .usual_sample = {3, {1, 28, 28}},
     .usual_classes = 10, .logits = yk_cnn, .head = "fc", .has_batch_norm = true},
    RESNET("resnet18", yk_resnet18),
    RESNET("resnet50", yk_resnet50),
    {"gpt2", &gpt2_family, "wte", MODEL_SIZES, .usual_sample = {1, {1024}}, .usual_classes = 50257,
     .published_as = "GPT2LMHeadModel in transformers"},
    {"llama", &llama_family, "model.embed_tokens", MODEL_CLASSES, .usual_sample = {1, {1024}},
     .published_as = "LlamaForCausalLM in transformers"},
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

static const char *name_given(const arguments *given) {
    return given->operand_count ? given->operands[0] : NULL;
}

bool model_named_has_folder(const arguments *given) {
    const model_kind *kind = NULL;
    return find_kind(name_given(given), &kind, NULL) == YK_OK && kind->family->open_folder;
}

bool model_has_folder(const model *m) {
    return m->kind->family->open_folder != NULL;
}

yk_status model_choose(model *chosen, const arguments *given, yk_failure *failure) {
    const model_kind *kind = NULL;
    TRY(find_kind(name_given(given), &kind, failure));
    for (model_size size = kind->size_count; size < MODEL_SIZES; size++) {
        if (given->sizes[size]) {
            return FAIL(failure, YK_ERROR_ARGUMENT, "%s has no size for --%s to set", kind->name,
                        size_names[size]);
        }
    }
    TRY(kind->family->open_folder ? YK_OK : llama_refuse_options(given, kind->name, failure));
    *chosen = (model){kind, kind->name, kind->family->reads_tokens, .dropout = given->dropout,
                      .norm_group = kind->has_batch_norm ? given->norm_group : 0};
    memcpy(chosen->sizes, given->sizes, sizeof chosen->sizes);
    return YK_OK;
}

void model_suggest(model *m, model_size size, int64_t value) {
    m->sizes[size] = m->sizes[size] ? m->sizes[size] : value;
}

yk_status model_open_folder(model *m, const arguments *given, yk_weights **weights,
                            yk_failure *failure) {
    return m->kind->family->open_folder(m, given, weights, failure);
}

yk_status model_plan_folder(const model *m, model_folder *saved, yk_failure *failure) {
    return m->kind->family->plan_folder(m, saved, failure);
}

yk_status model_prepare(model *m, yk_context *yk, bool trains) {
    return m->kind->family->prepare ? m->kind->family->prepare(m, yk, trains) : YK_OK;
}

json_t *model_remember(const model *m) {
    json_t *remembered = json_pack("{s:s, s:f}", "name", m->name, "epsilon", m->epsilon);
    for (model_size size = 0; size < MODEL_SIZES; size++) {
        if (json_object_set_new(remembered, size_names[size], json_integer(m->sizes[size])) != 0) {
            json_decref(remembered);
            return NULL;
        }
    }
    if (m->kind->family->remember && !m->kind->family->remember(m, remembered)) {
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
    return m->kind->family->inherit(m, remembered, path, failure);
}

yk_status model_inherit_sizes(model *m, const json_t *remembered, const char *path,
                              yk_failure *failure) {
    for (model_size size = 0; size < MODEL_SIZES; size++) {
        int64_t earlier = json_integer_value(json_object_get(remembered, size_names[size]));
        if (m->sizes[size] && earlier && m->sizes[size] != earlier) {
            return FAIL(failure, YK_ERROR_ARGUMENT,
                        "the model in %s has --%s %" PRId64 ", not %" PRId64 "; leave that out",
                        path, size_names[size], earlier, m->sizes[size]);
        }
        model_suggest(m, size, earlier);
    }
    m->epsilon = json_number_value(json_object_get(remembered, "epsilon"));
    return YK_OK;
}

/* GPT-2's keys are published with and without their prefix. */
int64_t model_extent_of(const yk_weights *weights, const char *layer, int axis) {
    const yk_weights_entry *entry =
        yk_weights_find(weights, phrase_format("%s.weight", layer).text);
    if (!entry) {
        entry = yk_weights_find(weights, phrase_format("transformer.%s.weight", layer).text);
    }
    return entry && entry->shape.rank > axis ? entry->shape.dims[axis] : 0;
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
    return found && m->kind->family->configure;
}

yk_status model_configure(model *m, const char *path, yk_failure *failure) {
    text config = config_at(path);
    yk_status status = m->kind->family->configure(m, text_string(&config), failure);
    text_free(&config);
    model_take_usual_classes(m); /* as transformers does for a file without "vocab_size" */
    return status;
}

yk_shape model_usual_sample(const model *m) {
    return m->kind->usual_sample;
}

int64_t model_usual_sequence(const model *m) {
    int64_t positions = m->sizes[MODEL_POSITIONS];
    return m->kind->family->limits_sequence ? MIN(positions, m->kind->usual_sample.dims[0])
                                            : positions;
}

void model_take_usual_classes(model *m) {
    model_suggest(m, MODEL_CLASSES, m->kind->usual_classes);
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
                 m->kind->published_as ? m->kind->published_as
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
    return m->kind->published_as && !m->reads_tokens;
}

yk_status model_check_keys(const model *m, const yk_weights *weights, const char *path,
                           yk_failure *failure) {
    /* The embedding of a language model may be stored as the head that is tied to it. */
    bool tied = m->reads_tokens && model_extent_of(weights, "lm_head", 0) &&
                model_extent_of(weights, m->kind->family->telltale_layer, 0);
    return tied || model_extent_of(weights, m->kind->first_layer, 0)
               ? YK_OK
               : refuse_other_keys(m, weights, path, failure);
}

yk_status model_measure(model *m, const yk_weights *weights, yk_failure *failure) {
    return m->kind->family->measure(m, weights, failure);
}

yk_status model_load(const model *m, yk_context *yk, const char *path, bool new_head) {
    return m->kind->family->load(m, yk, path, new_head);
}

yk_status model_save(const model *m, yk_context *yk, const char *path, const yk_recipe *recipe,
                     yk_text_pair note) {
    yk_text_pair metadata[2] = {note};
    yk_weights_options options = {.size = sizeof options,
                                  .recipe = recipe,
                                  .metadata = metadata,
                                  .metadata_count = note.value != NULL};
    char *sizes = NULL;
    if (m->kind->family->saves_sizes) {
        json_t *remembered = model_remember(m);
        sizes = json_dumps(remembered, JSON_COMPACT);
        json_decref(remembered);
        metadata[options.metadata_count++] = (yk_text_pair){MODEL_KEY, sizes};
    }
    yk_status status = m->kind->family->save(m, yk, path, &options);
    free(sizes);
    return status;
}

int64_t model_classes(const model *m) {
    return m->sizes[MODEL_CLASSES];
}

yk_tensor model_logits(const model *m, yk_tensor inputs) {
    yk_tensor logits = m->kind->family->logits(m, inputs);
    return m->reads_tokens ? yk_reshape(logits, YK_SHAPE(-1, model_classes(m))) : logits;
}
