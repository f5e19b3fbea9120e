/* The built-in models: choosing one by name, sizing it, and its weight files. */
#ifndef YOKE_TOOLS_CLI_SETUP_MODEL_H
#define YOKE_TOOLS_CLI_SETUP_MODEL_H

#include "formats/recipe.h"
#include "tools/cli/setup/llama_setup.h"

#include <yoke/yoke.h>

typedef struct model_kind model_kind;

typedef struct model {
    const model_kind *kind;
    const char *name;
    bool reads_tokens;
    bool is_llama;
    int64_t sizes[MODEL_SIZES]; /* 0 for the model's default */
    double epsilon;             /* of gpt2; likewise */
    int64_t norm_group;
    double dropout;
    int64_t loaded_classes;  /* that the weights have, or 0 */
    stored_recipe published; /* from the files beside weights that have no recipe of their own */
    llama_setup llama;
} model;

/* Whether the first operand names the model that is loaded from a folder, and saved as one. */
bool model_is_llama(const arguments *given);

/* From the first operand and the options that give sizes, which must suit it. */
yk_status model_choose(model *chosen, const arguments *given, yk_failure *failure);

/* Sizes llama by its folder, as llama_open does. */
yk_status model_open_llama(model *m, const arguments *given, yk_weights **weights,
                           yk_failure *failure);

/* Refuses weights that lack the model's first layer, and shows their keys. `path` is for messages.
 */
yk_status model_check_keys(const model *m, const yk_weights *weights, const char *path,
                           yk_failure *failure);

/* Takes the sizes that no option gave from weights, and for gpt2 from a config.json beside them. */
yk_status model_measure(model *m, const yk_weights *weights, yk_failure *failure);

/* The last layer, such as "fc"; NULL for a language model. */
const char *model_last_layer(const model *m);

/* Whether weights for it are published that expect their pixels normalised. */
bool model_is_published(const model *m);

/* Whether the path is a config.json that can size the model, or a folder with one. */
bool model_has_config(const model *m, const char *path);

/* As model_measure, from such a path alone. */
yk_status model_configure(model *m, const char *path, yk_failure *failure);

/* For planning without data: the sample, and the classes unless it has some, of the data that the
 * model is known for. */
yk_shape model_usual_sample(const model *m);
void model_take_usual_classes(model *m);

/* The default of --sequence: the model's positions, but at most 1024 of llama's, which may be 128k.
 */
int64_t model_usual_sequence(const model *m);

/* The name and sizes, for a checkpoint or a weight file. */
json_t *model_remember(const model *m);

/* Takes those, which must not contradict the command line. `path` is for messages. */
yk_status model_inherit(model *m, const json_t *remembered, const char *path, yk_failure *failure);

/* These two report through the context. `new_head` allows another number of classes. `note` is
 * further metadata, unless its value is NULL. */
yk_status model_load(const model *m, yk_context *yk, const char *path, bool new_head);
yk_status model_save(const model *m, yk_context *yk, const char *path, const yk_recipe *recipe,
                     yk_text_pair note);

int64_t model_classes(const model *m);

/* [B, classes], or [B * T, vocabulary] from tokens. */
yk_tensor model_logits(const model *m, yk_tensor inputs);

#endif
