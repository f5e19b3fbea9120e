/* A row of the command's table of models, and what the files of each family share with model.c. */
#ifndef YOKE_TOOLS_CLI_SETUP_MODEL_KIND_H
#define YOKE_TOOLS_CLI_SETUP_MODEL_KIND_H

#include "tools/cli/setup/model.h"

/* What several models do alike. Each function does the work of the model_ function of its name, but
 * `logits` gives a language model's as [B, T, vocabulary]. */
typedef struct model_family {
    bool reads_tokens;

    /* Of a language model: a layer by which its weights are known if they have the embedding only
     * as the head that is tied to it. */
    const char *telltale_layer;

    /* The default of --sequence is at most the length of the usual sample. */
    bool limits_sequence;

    /* Its weight files state the sizes, some of which the weights do not show. */
    bool saves_sizes;

    yk_status (*inherit)(model *m, const json_t *remembered, const char *path, yk_failure *failure);
    yk_status (*load)(const model *m, yk_context *yk, const char *path, bool new_head);
    yk_status (*save)(const model *m, yk_context *yk, const char *path,
                      const yk_weights_options *options);
    yk_tensor (*logits)(const model *m, yk_tensor inputs);

    /* A family whose weights are a file has this function. */
    yk_status (*measure)(model *m, const yk_weights *weights, yk_failure *failure);

    /* A family whose weights are a folder has these instead. Only it takes options for adapters. */
    yk_status (*open_folder)(model *m, const arguments *given, yk_weights **weights,
                             yk_failure *failure);
    yk_status (*plan_folder)(const model *m, model_folder *saved, yk_failure *failure);

    /* These may be NULL. `remember` adds to the name and the sizes, and gives false for lack of
     * memory. */
    yk_status (*configure)(model *m, const char *path, yk_failure *failure);
    bool (*remember)(const model *m, json_t *remembered);
    yk_status (*prepare)(model *m, yk_context *yk, bool trains);
} model_family;

extern const model_family classifier_family, gpt2_family, llama_family;

struct model_kind {
    const char *name;
    const model_family *family;
    const char *first_layer;
    model_size size_count; /* it has the sizes before this one */
    yk_shape usual_sample;
    int64_t usual_classes;
    const char *published_as; /* the model of another library whose keys it has, or NULL */

    /* Of classifiers. */
    yk_tensor (*logits)(yk_tensor x, const yk_model_options *options);
    const char *head;
    bool has_batch_norm;
};

/* Sets a size, unless it has been set. */
void model_suggest(model *m, model_size size, int64_t value);

/* The `inherit` of a family that has nothing but its sizes. */
yk_status model_inherit_sizes(model *m, const json_t *remembered, const char *path,
                              yk_failure *failure);

/* Of the weight of a layer; 0 if there is no such weight. */
int64_t model_extent_of(const yk_weights *weights, const char *layer, int axis);

#endif
