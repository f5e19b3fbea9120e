/* GPT-2 (Radford and others, 2019) as Hugging Face's GPT2LMHeadModel builds it. */
#include "base/options.h"
#include "base/shape.h"
#include "models/parts.h"

#include <inttypes.h>
#include <math.h>

enum { MAX_LAYERS = 1000 };

static const double initial_deviation = 0.02;

static yk_gpt2_options read_options(const yk_gpt2_options *given) {
    yk_gpt2_options o;
    OPTIONS_READ(o, given);
    o.vocabulary = o.vocabulary ? o.vocabulary : 50257;
    o.positions = o.positions ? o.positions : 1024;
    o.width = o.width ? o.width : 768;
    o.layers = o.layers ? o.layers : 12;
    o.heads = o.heads ? o.heads : 12;
    return o;
}

/* `tokens` itself if it suits the options, and they each other. */
static yk_tensor checked(yk_tensor tokens, const yk_gpt2_options *o) {
    yk_shape shape = yk_tensor_shape(tokens);
    if (o->vocabulary < 0 || o->positions < 0 || o->width < 0 || o->width > INT32_MAX ||
        o->heads < 0 || o->hidden < 0 || o->layers < 0 || o->layers > MAX_LAYERS) {
        return model_refuse(tokens,
                            "yk_gpt2: no size may be negative, the width must be below 2^31, and "
                            "there may be at most %d layers",
                            MAX_LAYERS);
    }
    if (o->width % o->heads != 0) {
        return model_refuse(tokens, "yk_gpt2: %" PRId64 " heads do not divide the width %" PRId64,
                            o->heads, o->width);
    }
    if (shape.dims[1] > o->positions) {
        return model_refuse(tokens,
                            "yk_gpt2: the input %s is longer than the model's %" PRId64
                            " positions; use shorter sequences",
                            shape_phrase(shape).text, o->positions);
    }
    return tokens;
}

static yk_tensor normal_weight(yk_context *yk, const char *name, yk_shape shape, double deviation) {
    return yk_parameter(
        yk, name, shape,
        YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_NORMAL, .spread = deviation));
}

/* Hugging Face's Conv1D: a linear layer whose weight is [in, out]. x is [B x T, in]. */
static yk_tensor projection(yk_tensor x, const char *name, int64_t width, double deviation) {
    yk_context *yk = yk_tensor_context(x);
    yk_scope_begin(yk, name);
    yk_shape shape = YK_SHAPE(yk_tensor_shape(x).dims[1], width);
    yk_tensor y = yk_matmul(x, normal_weight(yk, "weight", shape, deviation));
    y = yk_add(y, yk_parameter(yk, "bias", YK_SHAPE(width), NULL));
    yk_scope_end(yk);
    return y;
}

/* Ends a residual branch. Its weight starts smaller, since all 2 x layers branches add up. */
static yk_tensor branch_output(yk_tensor x, const char *dropout, const yk_gpt2_options *o) {
    double deviation = initial_deviation / sqrt(2 * (double)o->layers);
    return yk_dropout(projection(x, "c_proj", o->width, deviation), dropout, o->dropout);
}

/* The queries (0), keys (1) or values (2) in packed [B, T, 3 x width], as [B, heads, T, D]. */
static yk_tensor by_head(yk_tensor packed, int64_t which, const yk_gpt2_options *o) {
    yk_shape shape = yk_tensor_shape(packed);
    yk_tensor part = yk_slice(packed, 2, which * o->width, o->width);
    return yk_transpose(yk_reshape(part, YK_SHAPE(shape.dims[0], shape.dims[1], o->heads, -1)), 1,
                        2);
}

static yk_tensor attention(yk_tensor x, int64_t length, const yk_gpt2_options *o) {
    yk_context *yk = yk_tensor_context(x);
    yk_scope_begin(yk, "attn");
    yk_tensor packed = projection(x, "c_attn", 3 * o->width, initial_deviation);
    packed = yk_reshape(packed, YK_SHAPE(-1, length, 3 * o->width));
    yk_tensor queries = by_head(packed, 0, o);
    yk_tensor keys = by_head(packed, 1, o);
    yk_tensor values = by_head(packed, 2, o);
    yk_tensor y = yk_attention(queries, keys, values,
                               YK_OPTIONS(yk_attention_options, .causal = true,
                                          .dropout = o->dropout, .name = "attn_dropout"));
    y = branch_output(yk_reshape(yk_transpose(y, 1, 2), yk_tensor_shape(x)), "resid_dropout", o);
    yk_scope_end(yk);
    return y;
}

static yk_tensor feed_forward(yk_tensor x, const yk_gpt2_options *o) {
    yk_context *yk = yk_tensor_context(x);
    yk_scope_begin(yk, "mlp");
    x = projection(x, "c_fc", o->hidden ? o->hidden : 4 * o->width, initial_deviation);
    x = branch_output(yk_gelu_tanh(x), "dropout", o);
    yk_scope_end(yk);
    return x;
}

static yk_tensor norm(yk_tensor x, const char *name, const yk_gpt2_options *o) {
    return yk_layer_norm(x, name, YK_OPTIONS(yk_norm_options, .epsilon = o->epsilon));
}

/* With mixed precision, the f32 embeddings would otherwise keep the residual stream in f32. That
 * costs more bytes in a step, and a kernel for each branch that rounds its gradient. */
static yk_tensor add_branch(yk_tensor x, yk_tensor branch) {
    return yk_cast_like(yk_add(x, branch), branch);
}

/* To [B, T, width] */
static yk_tensor embed(yk_tensor tokens, yk_tensor table, const yk_gpt2_options *o) {
    yk_tensor places = normal_weight(yk_tensor_context(tokens), "wpe.weight",
                                     YK_SHAPE(o->positions, o->width), initial_deviation);
    places = yk_slice(places, 0, 0, yk_tensor_shape(tokens).dims[1]);
    return yk_dropout(yk_add(yk_lookup(table, tokens), places), "drop", o->dropout);
}

yk_tensor yk_gpt2(yk_tensor tokens, const yk_gpt2_options *options) {
    yk_gpt2_options o = read_options(options);
    tokens = checked(model_tokens(__func__, tokens), &o);
    if (yk_tensor_shape(tokens).rank < 0) {
        return tokens;
    }
    yk_context *yk = yk_tensor_context(tokens);
    yk_scope_begin(yk, "transformer");
    yk_tensor table =
        normal_weight(yk, "wte.weight", YK_SHAPE(o.vocabulary, o.width), initial_deviation);
    yk_shape shape = YK_SHAPE(yk_tensor_shape(tokens).dims[0], yk_tensor_shape(tokens).dims[1], -1);
    /* With a row for each token, no reshape keeps a product from fusing with what follows it. */
    yk_tensor x = yk_reshape(embed(tokens, table, &o), YK_SHAPE(-1, o.width));
    for (int layer = 0; layer < o.layers; layer++) {
        yk_scope_begin(yk, phrase_format("h.%d", layer).text);
        x = add_branch(x, attention(norm(x, "ln_1", &o), shape.dims[1], &o));
        x = add_branch(x, feed_forward(norm(x, "ln_2", &o), &o));
        yk_scope_end(yk);
    }
    x = norm(x, "ln_f", &o);
    yk_scope_end(yk);
    return yk_reshape(o.no_head ? x : yk_matmul(x, yk_transpose(table, 0, 1)), shape);
}
