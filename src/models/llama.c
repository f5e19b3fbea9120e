/* The Llama family (Touvron and others, 2023) as transformers builds it. Between the layers, each
 * token is a row of a matrix, so that no reshape keeps a product from fusing with what follows. */
#include "base/numbers.h"
#include "base/options.h"
#include "base/text.h"
#include "formats/lora_settings.h"
#include "models/parts.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_LAYERS = 1000 };

#define PROJECTIONS "q_proj,k_proj,v_proj,o_proj,gate_proj,up_proj,down_proj"

static const yk_parameter_options initial_weight = {sizeof initial_weight, YK_INIT_NORMAL,
                                                    .spread = 0.02};
static const yk_parameter_options initial_bias = {sizeof initial_bias, YK_INIT_CONSTANT};

/* What all the layers of one call share. */
typedef struct decoder {
    yk_llama_options o;
    int64_t length;
    yk_tensor positions;   /* [T, 1] */
    yk_tensor window_mask; /* [T, T], or YK_NO_TENSOR if the window hides nothing */
} decoder;

static yk_llama_options read_options(const yk_llama_options *given) {
    yk_llama_options o;
    OPTIONS_READ(o, given);
    o.key_heads = o.key_heads ? o.key_heads : o.heads;
    o.head_width = o.head_width || o.heads < 1 ? o.head_width : o.width / o.heads;
    o.epsilon = o.epsilon != 0 ? o.epsilon : 1e-6;
    return o;
}

/* A target that named another layer would otherwise be left out in silence. */
static yk_tensor check_targets(yk_tensor tokens, const yk_lora_options *given) {
    yk_lora_options lora;
    const char *fault = lora_settings_read(given, &lora);
    if (fault) {
        return model_refuse(tokens, "yk_llama: %s", fault);
    }
    char *rest = NULL;
    for (const char *target = strtok_r(lora.targets, ",", &rest); target;
         target = strtok_r(NULL, ",", &rest)) {
        if (!lora_lists(PROJECTIONS, target)) {
            return model_refuse(tokens,
                                "yk_llama: the adapter is for the layer \"%s\", but only these can "
                                "have one: " PROJECTIONS,
                                target);
        }
    }
    return tokens;
}

/* `tokens` itself if it suits the options, and they suit each other. */
static yk_tensor checked(yk_tensor tokens, const yk_llama_options *o) {
    const struct {
        const char *name;
        int64_t value, least, most;
    } sizes[] = {
        {"vocabulary", o->vocabulary, 1, INT32_MAX}, {"width", o->width, 1, INT32_MAX},
        {"hidden", o->hidden, 1, INT32_MAX},         {"layers", o->layers, 1, MAX_LAYERS},
        {"heads", o->heads, 1, INT32_MAX},           {"key_heads", o->key_heads, 1, o->heads},
        {"head_width", o->head_width, 2, INT32_MAX}, {"window", o->window, 0, INT32_MAX}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i].value < sizes[i].least || sizes[i].value > sizes[i].most) {
            return model_refuse(tokens,
                                "yk_llama: the option `%s` is %" PRId64
                                ", and must be from %" PRId64 " to %" PRId64,
                                sizes[i].name, sizes[i].value, sizes[i].least, sizes[i].most);
        }
    }
    if (o->heads % o->key_heads != 0) {
        return model_refuse(
            tokens, "yk_llama: %" PRId64 " heads of keys do not divide the %" PRId64 " of queries",
            o->key_heads, o->heads);
    }
    return o->lora ? check_targets(tokens, o->lora) : tokens;
}

static yk_tensor project(const decoder *d, yk_tensor x, const char *name, int64_t width,
                         bool has_bias) {
    const yk_linear_options linear = {sizeof linear, !has_bias, &initial_weight, &initial_bias};
    return d->o.lora ? yk_lora_linear(x, name, width, &linear, d->o.lora)
                     : yk_linear_with(x, name, width, &linear);
}

static yk_tensor norm(const decoder *d, yk_tensor x, const char *name) {
    return yk_rms_norm(x, name, YK_OPTIONS(yk_norm_options, .epsilon = d->o.epsilon));
}

/* To [B, T, heads, D] */
static yk_tensor project_heads(const decoder *d, yk_tensor x, const char *name, int64_t heads) {
    yk_tensor y = project(d, x, name, heads * d->o.head_width, d->o.query_key_value_bias);
    return yk_reshape(y, YK_SHAPE(-1, d->length, heads, d->o.head_width));
}

static yk_tensor with_positions(const decoder *d, yk_tensor x, const char *norm_name) {
    const yk_llama_options *o = &d->o;
    return yk_rotary(
        o->query_key_norm ? norm(d, x, norm_name) : x, d->positions,
        YK_OPTIONS(yk_rotary_options, .base = o->rotary_base, .scaling = o->rotary_scaling,
                   .factor = o->rotary_factor, .original_positions = o->rotary_original_positions,
                   .slow_turns = o->rotary_slow_turns, .fast_turns = o->rotary_fast_turns,
                   .amplitude = o->rotary_amplitude));
}

static yk_tensor attention(const decoder *d, yk_tensor x, int layer) {
    const yk_llama_options *o = &d->o;
    yk_context *yk = yk_tensor_context(x);
    yk_scope_begin(yk, "self_attn");
    yk_tensor queries = with_positions(d, project_heads(d, x, "q_proj", o->heads), "q_norm");
    yk_tensor keys = with_positions(d, project_heads(d, x, "k_proj", o->key_heads), "k_norm");
    yk_tensor values = project_heads(d, x, "v_proj", o->key_heads);
    queries = yk_transpose(queries, 1, 2);
    keys = yk_transpose(keys, 1, 2);
    values = yk_transpose(values, 1, 2);
    yk_tensor mask = layer >= o->first_window_layer ? d->window_mask : YK_NO_TENSOR;
    yk_tensor y = yk_attention(queries, keys, values,
                               YK_OPTIONS(yk_attention_options, .causal = true, .mask = mask,
                                          .dropout = o->attention_dropout, .name = "dropout"));
    y = yk_reshape(yk_transpose(y, 1, 2), YK_SHAPE(-1, o->heads * o->head_width));
    y = project(d, y, "o_proj", o->width, o->output_bias);
    yk_scope_end(yk);
    return y;
}

static yk_tensor feed_forward(const decoder *d, yk_tensor x) {
    const yk_llama_options *o = &d->o;
    yk_context *yk = yk_tensor_context(x);
    yk_scope_begin(yk, "mlp");
    yk_tensor gate = yk_silu(project(d, x, "gate_proj", o->hidden, o->feed_forward_bias));
    x = yk_multiply(gate, project(d, x, "up_proj", o->hidden, o->feed_forward_bias));
    x = project(d, x, "down_proj", o->width, o->feed_forward_bias);
    yk_scope_end(yk);
    return x;
}

/* Hides the keys that lie a whole window or more before their query. Causal attention hides the
 * later keys. */
static yk_tensor build_window_mask(const decoder *d) {
    if (d->o.window == 0 || d->o.window >= d->length) {
        return YK_NO_TENSOR;
    }
    yk_context *yk = yk_tensor_context(d->positions);
    yk_tensor distances = yk_subtract(d->positions, yk_arange(yk, d->length));
    yk_tensor is_near = yk_less(distances, yk_scalar(yk, (double)d->o.window));
    yk_tensor seen = yk_scalar(yk, 0);
    return yk_where(is_near, seen, yk_scalar(yk, -INFINITY));
}

static yk_tensor head(const decoder *d, yk_tensor x) {
    const char *name = d->o.tied_head ? "model.embed_tokens.weight" : "lm_head.weight";
    yk_tensor weight = yk_parameter(yk_tensor_context(x), name,
                                    YK_SHAPE(d->o.vocabulary, d->o.width), &initial_weight);
    return yk_matmul(x, yk_transpose(weight, 0, 1));
}

yk_tensor yk_llama(yk_tensor tokens, const yk_llama_options *options) {
    decoder d = {read_options(options)};
    const yk_llama_options *o = &d.o;
    tokens = checked(model_tokens(__func__, tokens), o);
    yk_shape shape = yk_tensor_shape(tokens);
    if (shape.rank < 0) {
        return tokens;
    }
    yk_context *yk = yk_tensor_context(tokens);
    d.length = shape.dims[1];
    d.positions = yk_reshape(yk_arange(yk, d.length), YK_SHAPE(-1, 1));
    d.window_mask = build_window_mask(&d);
    yk_scope_begin(yk, "model");
    yk_tensor x = yk_embedding(tokens, "embed_tokens", o->vocabulary, o->width,
                               YK_OPTIONS(yk_embedding_options, .weight = &initial_weight,
                                          .has_padding_index = o->has_padding_token,
                                          .padding_index = o->padding_token));
    /* In mixed precision, this residual stream stays f32. Published models put values in it that
     * are close to the largest f16. */
    x = yk_reshape(x, YK_SHAPE(-1, o->width));
    for (int layer = 0; layer < o->layers; layer++) {
        yk_scope_begin(yk, phrase_format("layers.%d", layer).text);
        x = yk_add(x, attention(&d, norm(&d, x, "input_layernorm"), layer));
        x = yk_add(x, feed_forward(&d, norm(&d, x, "post_attention_layernorm")));
        yk_scope_end(yk);
    }
    x = norm(&d, x, "norm");
    yk_scope_end(yk);
    return yk_reshape(o->no_head ? x : head(&d, x), YK_SHAPE(shape.dims[0], d.length, -1));
}

yk_status yk_llama_load(yk_context *yk, const char *path, const yk_llama_options *model,
                        const yk_weights_options *options) {
    static const yk_text_pair tie = {"lm_head.weight", "model.embed_tokens.weight"};
    yk_weights_options o;
    OPTIONS_READ(o, options);
    o.filter = "!*.rotary_emb.inv_freq," YK_LORA_BASE;
    o.quantize = o.quantize ? o.quantize : YK_LLAMA_PROJECTIONS;
    o.ties = &tie;
    o.tie_count = read_options(model).tied_head;
    return yk_weights_load(yk, path, &o);
}
