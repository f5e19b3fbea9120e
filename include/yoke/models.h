/* The built-in models. They are written with the rest of this API, so you can call them inside any
 * scope and combine them with your own functions. Each model has the keys, layouts and initial
 * distributions of its PyTorch version. */
#ifndef YOKE_MODELS_H
#define YOKE_MODELS_H

#include <yoke/attention.h>
#include <yoke/lora.h>
#include <yoke/weights.h>

/* The options of yk_mlp, yk_cnn and the ResNets, which map a batch to logits [B, classes]. */
typedef struct yk_model_options {
    size_t size;
    int64_t classes; /* default: 1000 in a ResNet, and otherwise 10 */
    int64_t hidden;  /* the width of the hidden layer of yk_mlp; default: 500 */
    double dropout;  /* the probability of dropout before the last layer; default: 0 */
    /* Leaves out the dropout and the last layer, and returns the features [B, width] instead of
     * logits. */
    bool no_head;
    /* Computes batch-norm statistics over groups of this many samples. Default: the whole batch. */
    int64_t norm_group;
} yk_model_options;

/* A perceptron with one hidden layer. It flattens x [B, ...], and applies the linear layer `fc1`, a
 * ReLU and the linear layer `fc2`. */
YK_API yk_tensor yk_mlp(yk_tensor x, const yk_model_options *options);

/* A small convolutional network for x [B, C, H, W]. Its first block is the 3x3 convolution `conv1`
 * with 16 channels, the batch norm `bn1`, a ReLU and 2x2 max-pooling. Its second block is the same,
 * with `conv2` (32 channels) and `bn2`. It then flattens the result and applies the linear layer
 * `fc`. */
YK_API yk_tensor yk_cnn(yk_tensor x, const yk_model_options *options);

/* torchvision's ResNet-18 and ResNet-50, for pictures x [B, C, H, W] of any size. The last layer is
 * `fc`. It takes 512 features in ResNet-18, and 2048 features in ResNet-50. */
YK_API yk_tensor yk_resnet18(yk_tensor x, const yk_model_options *options);
YK_API yk_tensor yk_resnet50(yk_tensor x, const yk_model_options *options);

/* The options of yk_gpt2. The defaults give the smallest GPT-2. */
typedef struct yk_gpt2_options {
    size_t size;
    int64_t vocabulary; /* default: 50257 */
    int64_t positions;  /* the length of the longest sequence; default: 1024 */
    int64_t width;      /* default: 768 */
    int64_t layers;     /* at most 1000; default: 12 */
    int64_t heads;      /* must divide the width; default: 12 */
    int64_t hidden;     /* the width of the feed-forward layers; default: 4 times `width` */
    double epsilon;     /* the epsilon of the layer norms; default: 1e-5 */
    /* The probability of dropout on the embeddings, the attention weights and each residual branch.
     * Default: 0. */
    double dropout;
    bool no_head; /* returns the features [B, T, width] instead of logits */
} yk_gpt2_options;

/* Hugging Face's GPT2LMHeadModel. It maps i32 tokens [B, T] to logits [B, T, vocabulary], which
 * predict the next token at each position. Its parameters are in the scope `transformer`, and its
 * last layer is tied to the token embedding `transformer.wte.weight`. A token outside the
 * vocabulary fails the step. */
YK_API yk_tensor yk_gpt2(yk_tensor tokens, const yk_gpt2_options *options);

/* Reads a Hugging Face config.json, and sets the sizes and the epsilon in *options to the values
 * that the file has. The other fields, including `dropout`, stay as they are. The call fails with
 * YK_ERROR_INPUT and changes nothing if the file is damaged, is larger than 1 MiB, or describes a
 * variant of GPT-2 that yk_gpt2 does not compute. */
YK_API yk_status yk_gpt2_read_config(const char *path, yk_gpt2_options *options,
                                     yk_failure *failure);

/* Loads a published GPT-2 file, and otherwise works like yk_weights_load. The keys may lack the
 * prefix `transformer.`. The call skips the stored attention masks, and takes `lm_head.weight` as a
 * second name of the token embedding. */
YK_API yk_status yk_gpt2_load(yk_context *yk, const char *path);

/* Saves GPT-2's weights as yk_weights_save does, and also writes the token embedding under the key
 * `lm_head.weight`. PyTorch needs that key for strict loading. This tie replaces any `ties` in the
 * options. */
YK_API yk_status yk_gpt2_save(yk_context *yk, const char *path, const yk_weights_options *options);

/* The options of yk_llama, which yk_llama_read_config fills in for a published model. The first
 * five sizes have no default. */
typedef struct yk_llama_options {
    size_t size;
    int64_t vocabulary;
    int64_t width;
    int64_t hidden; /* the width of the feed-forward layers */
    int64_t layers; /* at most 1000 */
    int64_t heads;
    int64_t key_heads;  /* of the keys and the values; must divide `heads`; default: `heads` */
    int64_t head_width; /* must be even; default: `width` / `heads` */
    /* The length that the model was trained for. yk_llama does not use it, and takes longer
     * sequences too. */
    int64_t positions;
    double epsilon; /* the epsilon of the RMS norms; default: 1e-6 */
    /* The fields of yk_rotary_options, with the same defaults. */
    double rotary_base;
    yk_rotary_scaling rotary_scaling;
    double rotary_factor;
    int64_t rotary_original_positions;
    double rotary_slow_turns;
    double rotary_fast_turns;
    double rotary_amplitude;
    /* A sliding window: from the layer `first_window_layer` on, a token sees only the last `window`
     * tokens, itself included. A sequence of T tokens that is longer than the window needs a mask
     * of 4 T^2 bytes. Default: no window. */
    int64_t window;
    int64_t first_window_layer;
    double attention_dropout; /* the probability of dropout on the attention weights; default: 0 */
    /* If `has_padding_token` is set, that row of the embedding gets no gradient from the input. */
    int64_t padding_token;
    bool has_padding_token;
    bool query_key_value_bias; /* q_proj, k_proj and v_proj have biases, as in Qwen 2 */
    bool output_bias;          /* o_proj has a bias */
    bool feed_forward_bias;    /* gate_proj, up_proj and down_proj have biases */
    bool query_key_norm;       /* each head's queries and keys are RMS-normalised, as in Qwen 3 */
    bool tied_head;            /* the last layer uses the embedding's weight */
    /* Puts adapters on those of the seven projections that its `targets` name. Default: none. */
    const yk_lora_options *lora;
    bool no_head; /* returns the features [B, T, width] instead of logits */
} yk_llama_options;

/* The causal language models of the Llama family in transformers: Llama 2 and 3, SmolLM2, Mistral,
 * and Qwen 2 and 3. It maps i32 tokens [B, T] to logits [B, T, vocabulary], which predict the next
 * token at each position. Its parameters are in the scopes `model` and `lm_head`. A token outside
 * the vocabulary fails the step. */
YK_API yk_tensor yk_llama(yk_tensor tokens, const yk_llama_options *options);

/* Reads a Hugging Face config.json, or the one in a folder, and sets every field of *options except
 * `lora` and `no_head`. The call fails with YK_ERROR_INPUT and changes nothing if the file is
 * damaged, is larger than 1 MiB, or asks for something that yk_llama does not compute. The message
 * names the field. */
YK_API yk_status yk_llama_read_config(const char *path, yk_llama_options *options,
                                      yk_failure *failure);

/* A filter of the weights of the seven projections, which are the matrices that QLoRA quantises. */
#define YK_LLAMA_PROJECTIONS "*_proj.weight"

/* Loads the published weights of the model that `model` describes, and otherwise works like
 * yk_weights_load. The call sets the `filter` and the `ties` of the options itself, and `quantize`
 * defaults to YK_LLAMA_PROJECTIONS. It leaves the adapters alone, and skips the rotary frequencies
 * that older files hold. yk_pretrained_save writes such a folder. */
YK_API yk_status yk_llama_load(yk_context *yk, const char *path, const yk_llama_options *model,
                               const yk_weights_options *options);

#endif
