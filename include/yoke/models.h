/* The built-in models. They are written with the rest of this API, so you can call them inside any
 * scope and combine them with your own functions. Each model has the keys, layouts and initial
 * distributions of its PyTorch version. */
#ifndef YOKE_MODELS_H
#define YOKE_MODELS_H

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

#endif
