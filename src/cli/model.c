#include "cli/model.h"

#include "base/numbers.h"

#include <string.h>

struct model_kind {
    const char *name;
    yk_tensor (*logits)(yk_tensor x, const yk_model_options *options);
    /* The weights whose first extents are these sizes. */
    const char *classes_weight;
    const char *hidden_weight; /* NULL in a model without that size */
};

static const model_kind models[] = {
    {"mlp", yk_mlp, "fc2.weight", "fc1.weight"},
    {"cnn", yk_cnn, "fc.weight", NULL},
};

static yk_status find_kind(const char *name, const model_kind **kind, yk_failure *failure) {
    phrase names = {""};
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        if (name && strcmp(name, models[i].name) == 0) {
            *kind = &models[i];
            return YK_OK;
        }
        names = phrase_format("%s%s%s", names.text, i ? ", " : "", models[i].name);
    }
    return name ? FAIL(failure, YK_ERROR_ARGUMENT, "there is no model \"%s\"; the models are %s",
                       name, names.text)
                : FAIL(failure, YK_ERROR_ARGUMENT, "name a model; the models are %s", names.text);
}

yk_status model_choose(model *chosen, const arguments *given, yk_failure *failure) {
    const model_kind *kind = NULL;
    TRY(find_kind(given->operand_count ? given->operands[0] : NULL, &kind, failure));
    if (given->hidden && !kind->hidden_weight) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s has no width for --hidden to set", kind->name);
    }
    *chosen = (model){kind, kind->name, .classes = given->classes,
                      .sizes = {.size = sizeof chosen->sizes,
                                .hidden = given->hidden,
                                .dropout = (float)given->dropout}};
    return YK_OK;
}

/* 0 if there is no such weight. */
static int64_t loaded_size(const yk_context *yk, const char *weight) {
    const yk_parameter_info *info = weight ? yk_parameter_find(yk, weight) : NULL;
    return info && info->shape.rank > 0 ? info->shape.dims[0] : 0;
}

yk_status model_load(model *m, yk_context *yk, const char *path, yk_failure *failure) {
    yk_status status = yk_weights_load(yk, path, NULL);
    if (status != YK_OK) {
        return FAIL(failure, status, "%s", yk_error(yk));
    }
    m->classes = m->classes ? m->classes : loaded_size(yk, m->kind->classes_weight);
    m->sizes.hidden = m->sizes.hidden ? m->sizes.hidden : loaded_size(yk, m->kind->hidden_weight);
    return YK_OK;
}

yk_tensor model_logits(const model *m, yk_tensor inputs) {
    yk_model_options sizes = m->sizes;
    sizes.classes = m->classes;
    return m->kind->logits(inputs, &sizes);
}
