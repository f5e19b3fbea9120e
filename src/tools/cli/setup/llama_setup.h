/* The command's model llama: a published folder, and the adapter on it. */
#ifndef YOKE_TOOLS_CLI_SETUP_LLAMA_SETUP_H
#define YOKE_TOOLS_CLI_SETUP_LLAMA_SETUP_H

#include "tools/cli/options/arguments.h"

#include <yoke/yoke.h>

/* Starts as {0}. */
typedef struct llama_setup {
    const arguments *given;
    yk_llama_options options; /* without `lora` */
    yk_lora_options lora;     /* its rank is 0 if the model has no adapter */
    char *folder;             /* of --init, as an absolute path */
    char *weights;            /* --init itself, likewise */
    yk_weights *adapter;      /* the headers of --adapter, unless the run is resumed */
    yk_storage storage;       /* with which --init is loaded */
} llama_setup;

/* Refuses the options of adapters, for a model that cannot have any. */
yk_status llama_refuse_options(const arguments *given, const char *model_name, yk_failure *failure);

/* Reads the config of --init and the settings of the adapter. It opens the headers of --init as
 * *weights, unless the devices are imagined. */
yk_status llama_open(llama_setup *l, const arguments *given, yk_weights **weights,
                     yk_failure *failure);
void llama_close(llama_setup *l);

/* Checks the options that depend on whether there is an adapter, which a resumed run knows only
 * after llama_inherit. */
yk_status llama_check_training(const llama_setup *l, yk_failure *failure);

/* Whether --save and --save-best write an adapter, and not a whole model. */
bool llama_saves_adapter(const llama_setup *l);

/* Adds to a checkpoint's description of the model. False for lack of memory. */
bool llama_remember(const llama_setup *l, json_t *remembered);

/* The --init in such a description, or NULL. */
const char *llama_remembered_weights(const json_t *remembered);

/* Takes the adapter's settings from such a description, and refuses another config. */
yk_status llama_inherit(llama_setup *l, const json_t *remembered, const char *path,
                        yk_failure *failure);

/* These three report through the context. The first comes before the others, and chooses how
 * the frozen weights are stored, on imagined devices too. */
yk_status llama_freeze_base(llama_setup *l, yk_context *yk, bool trains);
yk_status llama_load(const llama_setup *l, yk_context *yk);
yk_status llama_save(const llama_setup *l, yk_context *yk, const char *folder,
                     const yk_weights_options *options);

/* [B, T, vocabulary] */
yk_tensor llama_logits(const llama_setup *l, yk_tensor tokens);

#endif
