/* The built-in models. They are written on the rest of this API, so they run under any scope and
 * compose like any other function. Each has the keys, layouts and initial distributions of its
 * PyTorch version. */
#ifndef YOKE_MODELS_H
#define YOKE_MODELS_H

#include <yoke/weights.h>

/* For the models that map a batch to logits [B, classes]. */
typedef struct yk_model_options {
    size_t size;
    int64_t classes; /* default: 10, and 1000 in a ResNet */
    int64_t hidden;  /* the width of yk_mlp; default: 500 */
    double dropout;  /* before the last layer */
    /* Leave out the dropout and the last layer, and give the features [B, width] instead. */
    bool no_head;
    /* Batch-norm statistics over each so many samples. Default: over the whole batch. */
    int64_t norm_group;
} yk_model_options;

/* x [B, ...]: flatten, `fc1`, ReLU, `fc2`. */
YK_API yk_tensor yk_mlp(yk_tensor x, const yk_model_options *options);

/* x [B, C, H, W]: `conv1` (16 channels, 3x3), `bn1`, ReLU, max-pool 2, `conv2` (32), `bn2`, ReLU,
 * max-pool 2, flatten, `fc`. */
YK_API yk_tensor yk_cnn(yk_tensor x, const yk_model_options *options);

/* torchvision's ResNets, for x [B, C, H, W] of any size. The last layer is `fc`, and it takes 512
 * features in ResNet-18 and 2048 in ResNet-50. */
YK_API yk_tensor yk_resnet18(yk_tensor x, const yk_model_options *options);
YK_API yk_tensor yk_resnet50(yk_tensor x, const yk_model_options *options);

/* The defaults are those of the smallest GPT-2. */
typedef struct yk_gpt2_options {
    size_t size;
    int64_t vocabulary; /* 50257 */
    int64_t positions;  /* the longest sequence; 1024 */
    int64_t width;      /* 768 */
    int64_t layers;     /* 12; at most 1000 */
    int64_t heads;      /* 12; must divide the width */
    int64_t hidden;     /* of the feed-forward layers; 4 times the width */
    double epsilon;     /* of the layer norms; 1e-5 */
    double dropout;     /* of the embeddings, the attention weights and each residual branch */
    bool no_head;       /* give the features [B, T, width] instead of logits */
} yk_gpt2_options;

/* Hugging Face's GPT2LMHeadModel: i32 tokens [B, T] to the logits [B, T, vocabulary] of the token
 * that follows each. Its parameters lie under `transformer`, and the head is the token embedding
 * `transformer.wte.weight`. A token outside the vocabulary fails the step. */
YK_API yk_tensor yk_gpt2(yk_tensor tokens, const yk_gpt2_options *options);

/* Sets the sizes and the epsilon in *options that a Hugging Face config.json has, and leaves the
 * other fields, dropout among them. Fails with YK_ERROR_INPUT, and changes nothing, if the file is
 * damaged, is larger than 1 MiB, or describes a variant that yk_gpt2 does not compute. */
YK_API yk_status yk_gpt2_read_config(const char *path, yk_gpt2_options *options,
                                     yk_failure *failure);

/* As yk_weights_load, for GPT-2 files as they are published: their keys may lack `transformer.`,
 * their attention masks are skipped, and `lm_head.weight` is a second name of the embedding. */
YK_API yk_status yk_gpt2_load(yk_context *yk, const char *path);

/* As yk_weights_save, but its one tie is `lm_head.weight`, which PyTorch's strict loading
 * needs. */
YK_API yk_status yk_gpt2_save(yk_context *yk, const char *path, const yk_weights_options *options);

#endif
