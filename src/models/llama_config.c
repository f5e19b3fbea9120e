/* The config.json of the Llama family, as transformers 4 and 5 write it. */
#include "base/numbers.h"
#include "base/options.h"
#include "base/text.h"
#include "formats/config_file.h"

#include <math.h>
#include <string.h>

#define NOT_COMPUTED "yk_llama does not compute that"

typedef enum family_id { LLAMA, MISTRAL, QWEN2, QWEN3, FAMILIES } family_id;

/* With the defaults of transformers for fields that a file leaves out. */
static const struct {
    const char *type;
    const char *architecture;
    int64_t key_heads;
    int64_t head_width;
    int64_t positions;
} families[FAMILIES] = {{"llama", "LlamaForCausalLM", 0, 0, 2048},
                        {"mistral", "MistralForCausalLM", 8, 0, 131072},
                        {"qwen2", "Qwen2ForCausalLM", 32, 0, 32768},
                        {"qwen3", "Qwen3ForCausalLM", 32, 128, 32768}};

static yk_status find_family(const config_fields *config, family_id *family) {
    const json_t *type = config_field(config, "model_type");
    for (*family = LLAMA; !config_is_text(type, families[*family].type); ++*family) {
        if (*family + 1 == FAMILIES) {
            return config_refuse(config, "model_type",
                                 "yk_llama computes only llama, mistral, qwen2 and qwen3");
        }
    }
    const json_t *classes = config_field(config, "architectures");
    const char *expected = families[*family].architecture;
    return !classes || config_is_text(json_array_get(classes, 0), expected)
               ? YK_OK
               : config_refuse(config, "architectures",
                               phrase_format("yk_llama computes only %s", expected).text);
}

static yk_status check_variants(const config_fields *config) {
    static const char *const must_be_unset[] = {"add_cross_attention",
                                                "attn_logit_softcapping",
                                                "auto_map",
                                                "dual_chunk_attention_config",
                                                "final_logit_softcapping",
                                                "is_encoder_decoder",
                                                "num_experts",
                                                "num_local_experts",
                                                "per_layer_config",
                                                "rope_interleaved",
                                                "use_bidirectional_attention",
                                                "use_mrope"};
    if (config_is_set(config_field(config, "quantization_config"))) {
        return config_refuse(config, "quantization_config",
                             "Yoke reads no quantised files; use the model's 16-bit folder");
    }
    for (size_t i = 0; i < COUNT_OF(must_be_unset); i++) {
        if (config_is_set(config_field(config, must_be_unset[i]))) {
            return config_refuse(config, must_be_unset[i], NOT_COMPUTED);
        }
    }
    const json_t *activation = config_field(config, "hidden_act");
    if (activation && !config_is_text(activation, "silu") && !config_is_text(activation, "swish")) {
        return config_refuse(config, "hidden_act", "yk_llama computes only silu");
    }
    return json_is_false(config_field(config, "is_causal"))
               ? config_refuse(config, "is_causal", NOT_COMPUTED)
               : YK_OK;
}

static yk_status read_heads(const config_fields *config, family_id family, yk_llama_options *o) {
    bool is_stated = json_object_get(config->object, "num_key_value_heads") != NULL;
    o->key_heads = is_stated || !families[family].key_heads ? o->heads : families[family].key_heads;
    TRY(config_whole(config, "num_key_value_heads", 1, &o->key_heads));
    if (o->heads % o->key_heads != 0) {
        return config_refuse(config, "num_key_value_heads", "must divide \"num_attention_heads\"");
    }
    o->head_width = families[family].head_width ? families[family].head_width : o->width / o->heads;
    TRY(config_whole(config, "head_dim", 1, &o->head_width));
    return o->head_width > 0 && o->head_width % 2 == 0
               ? YK_OK
               : config_refuse(config, "head_dim", "rotary positions need heads of an even width");
}

static yk_status read_sizes(const config_fields *config, family_id family, yk_llama_options *o) {
    const struct {
        int64_t *size;
        const char *key;
    } sizes[] = {{&o->vocabulary, "vocab_size"},
                 {&o->width, "hidden_size"},
                 {&o->hidden, "intermediate_size"},
                 {&o->layers, "num_hidden_layers"},
                 {&o->heads, "num_attention_heads"}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        TRY(config_whole(config, sizes[i].key, 1, sizes[i].size));
        if (*sizes[i].size == 0) {
            return config_refuse(config, sizes[i].key, "the model needs that size");
        }
    }
    o->positions = families[family].positions;
    TRY(config_whole(config, "max_position_embeddings", 1, &o->positions));
    o->has_padding_token = config_field(config, "pad_token_id") != NULL;
    TRY(config_whole(config, "pad_token_id", -o->vocabulary, &o->padding_token));
    if (o->padding_token >= o->vocabulary) {
        return config_refuse(config, "pad_token_id", "must be below \"vocab_size\"");
    }
    return read_heads(config, family, o);
}

static yk_status read_biases(const config_fields *config, family_id family, yk_llama_options *o) {
    bool in_attention = false;
    TRY(config_switch(config, "attention_bias", &in_attention));
    TRY(config_switch(config, "mlp_bias", &o->feed_forward_bias));
    if (in_attention && family == MISTRAL) {
        return config_refuse(config, "attention_bias", "this type of model has no such biases");
    }
    if (o->feed_forward_bias && family != LLAMA) {
        return config_refuse(config, "mlp_bias", "this type of model has no such biases");
    }
    o->query_key_value_bias = in_attention || family == QWEN2;
    o->output_bias = in_attention && family != QWEN2;
    return YK_OK;
}

static yk_status read_layer_types(const config_fields *config, yk_llama_options *o) {
    const json_t *types = config_field(config, "layer_types");
    size_t at = 0;
    while (config_is_text(json_array_get(types, at), "full_attention")) {
        at++;
    }
    o->first_window_layer = types ? (int64_t)at : o->first_window_layer;
    while (o->window && config_is_text(json_array_get(types, at), "sliding_attention")) {
        at++;
    }
    return !types || ((int64_t)at == o->layers && at == json_array_size(types))
               ? YK_OK
               : config_refuse(config, "layer_types",
                               "must name each layer: first those with full_attention, and then "
                               "those with sliding_attention if the model has a sliding window");
}

static yk_status read_window(const config_fields *config, family_id family, yk_llama_options *o) {
    bool slides = family == MISTRAL;
    if (family == QWEN2 || family == QWEN3) {
        TRY(config_switch(config, "use_sliding_window", &slides));
        o->first_window_layer = 28;
        TRY(config_whole(config, "max_window_layers", 0, &o->first_window_layer));
    }
    o->window = slides && !json_object_get(config->object, "sliding_window") ? 4096 : 0;
    TRY(slides ? config_whole(config, "sliding_window", 1, &o->window) : YK_OK);
    return read_layer_types(config, o);
}

static yk_status check_whole_heads_turn(const config_fields *config) {
    const json_t *part = config_field(config, "partial_rotary_factor");
    return !part || json_number_value(part) == 1
               ? YK_OK
               : config_refuse(config, "partial_rotary_factor", NOT_COMPUTED);
}

static yk_status check_rotary_keys(const config_fields *rope) {
    /* The last one, which Yarn's first configs have, changes nothing. */
    static const char known[] =
        " rope_type type rope_theta factor original_max_position_embeddings low_freq_factor "
        "high_freq_factor beta_slow beta_fast attention_factor partial_rotary_factor truncate "
        "finetuned ";
    for (void *at = json_object_iter(rope->object); at;
         at = json_object_iter_next(rope->object, at)) {
        const char *key = json_object_iter_key(at);
        if (config_field(rope, key) && !strstr(known, phrase_format(" %.100s ", key).text)) {
            return config_refuse(rope, key, "yk_llama does not compute such rotary positions");
        }
    }
    TRY(check_whole_heads_turn(rope));
    return json_is_false(config_field(rope, "truncate"))
               ? config_refuse(rope, "truncate", NOT_COMPUTED)
               : YK_OK;
}

static yk_status read_scaling(const config_fields *rope, yk_llama_options *o) {
    static const char *const names[] = {"default", "linear", "llama3", "yarn"};
    const char *key = config_field(rope, "rope_type") ? "rope_type" : "type";
    const json_t *type = config_field(rope, key);
    size_t found = 0;
    while (type && found < COUNT_OF(names) && !config_is_text(type, names[found])) {
        found++;
    }
    if (found == COUNT_OF(names)) {
        return config_refuse(rope, key,
                             "yk_llama computes only the rotary scalings default, linear, llama3 "
                             "and yarn");
    }
    o->rotary_scaling = (yk_rotary_scaling)found;
    if (o->rotary_scaling == YK_ROTARY_DEFAULT) {
        return YK_OK;
    }
    TRY(config_positive(rope, "factor", &o->rotary_factor));
    return o->rotary_factor >= 1 ? YK_OK
                                 : config_refuse(rope, "factor", "the scaling needs at least 1");
}

/* For the scalings that treat low and high frequencies differently. */
static yk_status read_bands(const config_fields *config, const config_fields *rope,
                            yk_llama_options *o) {
    bool is_yarn = o->rotary_scaling == YK_ROTARY_YARN;
    const char *slow = is_yarn ? "beta_slow" : "low_freq_factor";
    const char *fast = is_yarn ? "beta_fast" : "high_freq_factor";
    o->rotary_original_positions = o->positions;
    TRY(config_whole(rope, "original_max_position_embeddings", 1, &o->rotary_original_positions));
    TRY(config_whole(config, "original_max_position_embeddings", 1, &o->rotary_original_positions));
    o->rotary_slow_turns = 1;
    o->rotary_fast_turns = is_yarn ? 32 : 4;
    TRY(config_positive(rope, slow, &o->rotary_slow_turns));
    TRY(config_positive(rope, fast, &o->rotary_fast_turns));
    if (o->rotary_slow_turns >= o->rotary_fast_turns) {
        return config_refuse(rope, fast, phrase_format("must be above \"%s\"", slow).text);
    }
    return is_yarn ? config_positive(rope, "attention_factor", &o->rotary_amplitude) : YK_OK;
}

static yk_status read_rotary(const config_fields *config, yk_llama_options *o) {
    const char *key =
        config_is_set(config_field(config, "rope_scaling")) ? "rope_scaling" : "rope_parameters";
    const config_fields rope = {config_field(config, key), config->path, config->failure};
    if (rope.object && !json_is_object(rope.object)) {
        return config_refuse(config, key, "must be an object");
    }
    TRY(check_whole_heads_turn(config));
    TRY(read_scaling(&rope, o));
    TRY(check_rotary_keys(&rope));
    const config_fields *with_base = config_field(&rope, "rope_theta") ? &rope : config;
    o->rotary_base = 10000;
    TRY(config_positive(with_base, "rope_theta", &o->rotary_base));
    if (o->rotary_base <= 1) {
        return config_refuse(with_base, "rope_theta", "must be above 1");
    }
    return o->rotary_scaling >= YK_ROTARY_LLAMA3 ? read_bands(config, &rope, o) : YK_OK;
}

static yk_status read_fields(config_fields *config, yk_llama_options *o) {
    TRY(config_read(config));
    family_id family = LLAMA;
    TRY(find_family(config, &family));
    TRY(check_variants(config));
    TRY(read_sizes(config, family, o));
    TRY(read_biases(config, family, o));
    TRY(read_window(config, family, o));
    TRY(read_rotary(config, o));
    o->query_key_norm = family == QWEN3;
    o->epsilon = 1e-6;
    TRY(config_positive(config, "rms_norm_eps", &o->epsilon));
    TRY(config_fraction(config, "attention_dropout", &o->attention_dropout));
    return config_switch(config, "tie_word_embeddings", &o->tied_head);
}

yk_status yk_llama_read_config(const char *path, yk_llama_options *options, yk_failure *failure) {
    if (!path || !options) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: the path or the options are NULL", __func__);
    }
    yk_llama_options given;
    OPTIONS_READ(given, options);
    yk_llama_options o = {sizeof o, .lora = given.lora, .no_head = given.no_head};
    text file = {0};
    text_add(&file, "%s%s", path, input_is_folder(path) ? "/config.json" : "");
    config_fields config = {NULL, text_string(&file), failure};
    yk_status status = file.failed ? FAIL_HOST_MEMORY(failure) : read_fields(&config, &o);
    if (status == YK_OK) {
        OPTIONS_WRITE(o, options);
    }
    json_decref(config.object);
    text_free(&file);
    return status;
}
