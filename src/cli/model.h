/* The built-in models: choosing one by name, sizing it, and its weight files. */
#ifndef YOKE_CLI_MODEL_H
#define YOKE_CLI_MODEL_H

#include "cli/arguments.h"

#include <yoke/yoke.h>

typedef struct model_kind model_kind;

typedef struct model {
    const model_kind *kind;
    const char *name;
    bool reads_tokens;
    int64_t classes; /* or the vocabulary; 0 until it is known */
    yk_model_options sizes;
    yk_gpt2_options gpt2;
} model;

/* From the first operand and the options that give sizes, which must suit it. */
yk_status model_choose(model *chosen, const arguments *given, yk_failure *failure);

/* Loads weights, and takes from them the sizes that no option gave. */
yk_status model_load(model *m, yk_context *yk, const char *path, yk_failure *failure);

/* [B, classes], or [B, T, vocabulary] from tokens. */
yk_tensor model_logits(const model *m, yk_tensor inputs);

#endif
