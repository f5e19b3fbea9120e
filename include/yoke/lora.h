/* Low-rank adaptation (LoRA), with the parameter names and the files of Hugging Face's PEFT. */
#ifndef YOKE_LORA_H
#define YOKE_LORA_H

#include <yoke/layers.h>
#include <yoke/weights.h>

/* Filters (see parameters.h) that select the adapters, and all the other parameters. To train only
 * the adapters, call yk_freeze(yk, YK_LORA_BASE, true). */
#define YK_LORA_ADAPTERS "*.lora_A.weight,*.lora_B.weight"
#define YK_LORA_BASE "!*.lora_A.weight,!*.lora_B.weight"

typedef struct yk_lora_options {
    size_t size;
    int64_t rank; /* default: 8 */
    double alpha; /* the adapter's result is multiplied by alpha / rank; default: twice the rank */
    double dropout;       /* the probability of dropout on the adapter's input; default: 0 */
    bool rank_stabilized; /* multiplies by alpha / sqrt(rank) instead, like PEFT's use_rslora */
    /* The layers that get an adapter, as a list such as "q_proj,v_proj". Each entry is compared
     * with the part of a layer's name after its last dot. Default: every layer. */
    char targets[256];
    /* For saving. These become PEFT's `base_model_name_or_path` and `task_type`, such as
     * "CAUSAL_LM". Default: null. */
    const char *base_model;
    const char *task;
} yk_lora_options;

/* A linear layer with an adapter. It adds (alpha / rank) x A^T B^T to the result of yk_linear_with.
 * The parameter A is `lora_A.weight` [rank, in], and starts like a linear layer's weight. B is
 * `lora_B.weight` [out_features, rank], and starts as zeros, so a new adapter changes nothing. If
 * the `targets` do not name the layer, it has no adapter. The call does not freeze anything. */
YK_API yk_tensor yk_lora_linear(yk_tensor x, const char *name, int64_t out_features,
                                const yk_linear_options *linear, const yk_lora_options *options);

/* Reads the settings of the PEFT adapter in a folder, and sets every field of *options except
 * `base_model` and `task`. The targets are the layers that adapter_model.safetensors has tensors
 * for. The call fails with YK_ERROR_INPUT and changes nothing if a file is damaged, or if the
 * adapter is not plain LoRA on linear layers. The message names the field or the tensor. */
YK_API yk_status yk_lora_read_config(const char *folder, yk_lora_options *options,
                                     yk_failure *failure);

/* Loads the tensors of the PEFT adapter in a folder, and otherwise works like yk_weights_load. */
YK_API yk_status yk_lora_load(yk_context *yk, const char *folder);

/* Saves the adapters as a folder that PEFT loads, with adapter_config.json and
 * adapter_model.safetensors. It creates the folder if its parent exists, and replaces each file
 * atomically. `options` are those that the layers were called with. Of `weights`, which may be
 * NULL, the call uses only the recipe, the metadata and `allow_not_finite`. */
YK_API yk_status yk_lora_save(yk_context *yk, const char *folder, const yk_lora_options *options,
                              const yk_weights_options *weights);

#endif
