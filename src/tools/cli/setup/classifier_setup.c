/* The command's models that give each sample a class: mlp, cnn and the ResNets. */
#include "tools/cli/setup/model_kind.h"

static yk_status measure(model *m, const yk_weights *weights, yk_failure *failure) {
    (void)failure;
    m->loaded_classes = model_extent_of(weights, m->kind->head, 0);
    model_suggest(m, MODEL_CLASSES, m->loaded_classes);
    model_suggest(m, MODEL_HIDDEN,
                  m->kind->size_count > MODEL_HIDDEN ? model_extent_of(weights, "fc1", 0) : 0);
    return YK_OK;
}

static yk_status load(const model *m, yk_context *yk, const char *path, bool new_head) {
    const yk_weights_options with_new_head = {sizeof with_new_head, .head = m->kind->head,
                                              .classes = model_classes(m)};
    return yk_weights_load(yk, path, new_head ? &with_new_head : NULL);
}

static yk_status save(const model *m, yk_context *yk, const char *path,
                      const yk_weights_options *options) {
    (void)m;
    return yk_weights_save(yk, path, options);
}

static yk_tensor logits(const model *m, yk_tensor inputs) {
    return m->kind->logits(inputs, YK_OPTIONS(yk_model_options, .classes = m->sizes[MODEL_CLASSES],
                                              .hidden = m->sizes[MODEL_HIDDEN],
                                              .dropout = m->dropout, .norm_group = m->norm_group));
}

const model_family classifier_family = {
    .inherit = model_inherit_sizes,
    .load = load,
    .save = save,
    .logits = logits,
    .measure = measure,
};
