/* The command's model gpt2. */
#include "os/input.h"
#include "tools/cli/setup/model_kind.h"

#include <inttypes.h>

static yk_status read_config(model *m, const char *path, yk_failure *failure) {
    yk_gpt2_options config = {.size = sizeof config};
    TRY(yk_gpt2_read_config(path, &config, failure));
    const int64_t sizes[MODEL_SIZES] = {config.vocabulary, config.hidden, config.layers,
                                        config.heads,      config.width,  config.positions};
    for (model_size size = 0; size < MODEL_SIZES; size++) {
        model_suggest(m, size, sizes[size]);
    }
    m->epsilon = config.epsilon;
    return YK_OK;
}

static yk_status read_stated_sizes(model *m, const yk_weights *weights, yk_failure *failure) {
    const char *saved = yk_weights_metadata(weights, MODEL_KEY);
    if (saved) {
        json_t *remembered = json_loads(saved, 0, NULL);
        yk_status status = model_inherit(m, remembered, "--init", failure);
        json_decref(remembered);
        return status;
    }
    text path = {0};
    text_add(&path, "%s/config.json", yk_weights_describe(weights)->folder);
    yk_status status = YK_OK;
    if (input_exists(text_string(&path))) {
        status = read_config(m, text_string(&path), failure);
    } else if (!m->sizes[MODEL_HEADS]) {
        status = FAIL(failure, YK_ERROR_INPUT,
                      "there is no %s, and weights do not show how many heads attention has; copy "
                      "that file there, or give --heads",
                      text_string(&path));
    }
    text_free(&path);
    return status;
}

static yk_status measure(model *m, const yk_weights *weights, yk_failure *failure) {
    TRY(read_stated_sizes(m, weights, failure));
    int64_t layers = 0;
    while (model_extent_of(weights, phrase_format("h.%" PRId64 ".ln_1", layers).text, 0)) {
        layers++;
    }
    model_suggest(m, MODEL_LAYERS, layers);
    model_suggest(m, MODEL_CLASSES, model_extent_of(weights, "wte", 0));
    model_suggest(m, MODEL_WIDTH, model_extent_of(weights, "wte", 1));
    model_suggest(m, MODEL_POSITIONS, model_extent_of(weights, "wpe", 0));
    model_suggest(m, MODEL_HIDDEN, model_extent_of(weights, "h.0.mlp.c_fc", 1));
    return YK_OK;
}

static yk_status load(const model *m, yk_context *yk, const char *path, bool new_head) {
    (void)m, (void)new_head;
    return yk_gpt2_load(yk, path);
}

static yk_status save(const model *m, yk_context *yk, const char *path,
                      const yk_weights_options *options) {
    (void)m;
    return yk_gpt2_save(yk, path, options);
}

static yk_tensor logits(const model *m, yk_tensor tokens) {
    const int64_t *sizes = m->sizes;
    return yk_gpt2(tokens, YK_OPTIONS(yk_gpt2_options, .vocabulary = sizes[MODEL_CLASSES],
                                      .positions = sizes[MODEL_POSITIONS],
                                      .width = sizes[MODEL_WIDTH], .layers = sizes[MODEL_LAYERS],
                                      .heads = sizes[MODEL_HEADS], .hidden = sizes[MODEL_HIDDEN],
                                      .epsilon = m->epsilon, .dropout = m->dropout));
}

const model_family gpt2_family = {
    .reads_tokens = true,
    .telltale_layer = "wpe",
    .saves_sizes = true,
    .inherit = model_inherit_sizes,
    .load = load,
    .save = save,
    .logits = logits,
    .measure = measure,
    .configure = read_config,
};
