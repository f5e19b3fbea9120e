/* The built-in models: choosing one by name, sizing it, and its weight files. */
#ifndef YOKE_TOOLS_CLI_SETUP_MODEL_H
#define YOKE_TOOLS_CLI_SETUP_MODEL_H

#include "formats/recipe.h"
#include "io/model_folders.h"
#include "tools/cli/setup/llama_setup.h"

#include <yoke/yoke.h>

typedef struct model_kind model_kind;

typedef struct model {
    const model_kind *kind;
    const char *name;
    bool reads_tokens;
    int64_t sizes[MODEL_SIZES]; /* 0 for the model's default */
    double epsilon;             /* of gpt2; likewise */
    int64_t norm_group;
    double dropout;
    int64_t loaded_classes;  /* that the weights have, or 0 */
    stored_recipe published; /* from the files beside weights that have no recipe of their own */
    llama_setup llama;
} model;

/* Whether a model is loaded from a folder, and saved as one. The first function asks that of the
 * model that the first operand names, if it names any. */
bool model_named_has_folder(const arguments *given);
bool model_has_folder(const model *m);

/* From the first operand and the options that give sizes, which must suit it. */
yk_status model_choose(model *chosen, const arguments *given, yk_failure *failure);

/* Sizes a model that has a folder by the config of --init, and reads the settings of its adapter.
 * It opens the headers of --init as *weights, unless the devices are imagined. */
yk_status model_open_folder(model *m, const arguments *given, yk_weights **weights,
                            yk_failure *failure);

/* For training such a model: checks the options that depend on whether there is an adapter, and
 * describes the folders that the run saves, without a path. A resumed run calls model_inherit
 * first. */
yk_status model_plan_folder(const model *m, model_folder *saved, yk_failure *failure);

/* Refuses weights that lack the model's first layer, and shows their keys. `path` is for messages.
 */
yk_status model_check_keys(const model *m, const yk_weights *weights, const char *path,
                           yk_failure *failure);

/* For a model without a folder: takes the sizes that no option gave from weights, and for gpt2 from
 * a config.json beside them. */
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

/* Call before model_load, on imagined devices too. It freezes what an adapter leaves unchanged, and
 * chooses how that is stored. It reports through the context. */
yk_status model_prepare(model *m, yk_context *yk, bool trains);

/* These two report through the context. `new_head` allows another number of classes. `note` is
 * further metadata, unless its value is NULL. */
yk_status model_load(const model *m, yk_context *yk, const char *path, bool new_head);
yk_status model_save(const model *m, yk_context *yk, const char *path, const yk_recipe *recipe,
                     yk_text_pair note);

int64_t model_classes(const model *m);

/* [B, classes], or [B * T, vocabulary] from tokens. */
yk_tensor model_logits(const model *m, yk_tensor inputs);

#endif
