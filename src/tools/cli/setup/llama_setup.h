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

void llama_close(llama_setup *l);

/* The --init in a checkpoint's description of the model, or NULL. */
const char *llama_remembered_weights(const json_t *remembered);

#endif
