/* GPT-2's files as Hugging Face publishes them: config.json and the weights. */
#include "base/numbers.h"
#include "base/options.h"
#include "formats/config_file.h"

#include <jansson.h>
#include <yoke/yoke.h>

/* NULL for a field that is absent or null. */
static const json_t *field(const json_t *config, const char *key) {
    const json_t *value = json_object_get(config, key);
    return json_is_null(value) ? NULL : value;
}

/* The first field that asks for something other than what yk_gpt2 computes, or NULL. */
static const char *unsupported_field(const json_t *config) {
    static const struct {
        const char *key;
        bool value;
    } switches[] = {{"scale_attn_weights", true},
                    {"tie_word_embeddings", true},
                    {"scale_attn_by_inverse_layer_idx", false},
                    {"add_cross_attention", false}};
    const json_t *type = field(config, "model_type");
    if (type && !config_is_text(type, "gpt2")) {
        return "model_type";
    }
    const json_t *activation = field(config, "activation_function");
    if (activation && !config_is_text(activation, "gelu_new") &&
        !config_is_text(activation, "gelu_fast") &&
        !config_is_text(activation, "gelu_pytorch_tanh")) {
        return "activation_function";
    }
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        const json_t *value = field(config, switches[i].key);
        if (value && !json_equal(value, json_boolean(switches[i].value))) {
            return switches[i].key;
        }
    }
    return NULL;
}

static yk_status read_sizes(const json_t *config, const char *path, yk_gpt2_options *o,
                            yk_failure *failure) {
    /* transformers also takes the names that other models use, and lets those win. */
    const struct {
        int64_t *size;
        const char *key;
        const char *alias;
    } sizes[] = {{&o->vocabulary, "vocab_size"},
                 {&o->positions, "n_positions", "max_position_embeddings"},
                 {&o->width, "n_embd", "hidden_size"},
                 {&o->layers, "n_layer", "num_hidden_layers"},
                 {&o->heads, "n_head", "num_attention_heads"},
                 {&o->hidden, "n_inner"}};
    int found = 0;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const char *key =
            sizes[i].alias && field(config, sizes[i].alias) ? sizes[i].alias : sizes[i].key;
        const json_t *value = field(config, key);
        json_int_t size = json_integer_value(value);
        if (value && (size < 1 || size > INT32_MAX)) {
            return FAIL(failure, YK_ERROR_INPUT, "%s: \"%s\" is not a whole number from 1 to %d",
                        path, key, INT32_MAX);
        }
        *sizes[i].size = value ? size : *sizes[i].size;
        found += value != NULL;
    }
    if (found == 0 && !field(config, "model_type")) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s has none of GPT-2's sizes, such as \"n_embd\"; is it another model's?",
                    path);
    }
    return YK_OK;
}

static yk_status read_fields(const json_t *config, const char *path, yk_gpt2_options *o,
                             yk_failure *failure) {
    const char *unsupported = unsupported_field(config);
    if (unsupported) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s: \"%s\" differs from GPT-2's, so yk_gpt2 cannot compute this model", path,
                    unsupported);
    }
    const json_t *epsilon = field(config, "layer_norm_epsilon");
    if (epsilon && json_number_value(epsilon) <= 0) {
        return FAIL(failure, YK_ERROR_INPUT, "%s: \"layer_norm_epsilon\" is not a positive number",
                    path);
    }
    o->epsilon = epsilon ? json_number_value(epsilon) : o->epsilon;
    return read_sizes(config, path, o, failure);
}

yk_status yk_gpt2_read_config(const char *path, yk_gpt2_options *options, yk_failure *failure) {
    if (!path || !options) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: the path or the options are NULL", __func__);
    }
    yk_gpt2_options o;
    OPTIONS_READ(o, options);
    config_fields config = {NULL, path, failure};
    yk_status status = config_read(&config);
    status = status == YK_OK ? read_fields(config.object, path, &o, failure) : status;
    if (status == YK_OK) {
        OPTIONS_WRITE(o, options);
    }
    json_decref(config.object);
    return status;
}

static const yk_text_pair tied_head = {"lm_head.weight", "transformer.wte.weight"};

/* False for a file that cannot be opened too, since loading it will say why. */
static bool lacks_prefix(const char *path) {
    yk_weights *weights = NULL;
    bool lacks =
        yk_weights_open(path, &weights, NULL) == YK_OK && yk_weights_find(weights, "wte.weight");
    yk_weights_close(weights);
    return lacks;
}

yk_status yk_gpt2_load(yk_context *yk, const char *path) {
    return yk_weights_load(yk, path,
                           YK_OPTIONS(yk_weights_options,
                                      .scope = lacks_prefix(path) ? "transformer" : NULL,
                                      .filter = "transformer,!*.attn.bias,!*.attn.masked_bias",
                                      .ties = &tied_head, .tie_count = 1));
}

yk_status yk_gpt2_save(yk_context *yk, const char *path, const yk_weights_options *options) {
    yk_weights_options o;
    OPTIONS_READ(o, options);
    o.ties = &tied_head;
    o.tie_count = 1;
    return yk_weights_save(yk, path, &o);
}
