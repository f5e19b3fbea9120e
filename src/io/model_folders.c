#include "io/model_folders.h"

#include "base/names.h"
#include "base/options.h"
#include "os/input.h"
#include "os/output_file.h"
#include "runtime/ranks.h"
#include "runtime/reporting.h"

/* The config comes last, so that a new folder loads only once it is whole. */
const char *const model_folder_settings[] = {"added_tokens.json",
                                             "chat_template.jinja",
                                             "chat_template.json",
                                             "generation_config.json",
                                             "merges.txt",
                                             "special_tokens_map.json",
                                             "tekken.json",
                                             "tokenizer.json",
                                             "tokenizer.model",
                                             "tokenizer_config.json",
                                             "vocab.json",
                                             MODEL_CONFIG_NAME,
                                             NULL};

text folder_entry(const char *folder, const char *name) {
    text path = {0};
    text_add(&path, "%s%s%s", folder, name_has_ending(folder, "/") ? "" : "/", name);
    return path;
}

bool folder_has(const char *folder, const char *name) {
    text path = folder_entry(folder, name);
    bool has = input_exists(text_string(&path));
    text_free(&path);
    return has;
}

yk_status model_folder_check_kind(const char *folder, bool for_adapter, yk_failure *failure) {
    if (input_exists(folder) && !input_is_folder(folder)) {
        return FAIL(failure, YK_ERROR_OUTPUT, "%s exists, and is not a folder; choose another name",
                    folder);
    }
    return folder_has(folder, for_adapter ? MODEL_CONFIG_NAME : ADAPTER_CONFIG_NAME)
               ? FAIL(failure, YK_ERROR_OUTPUT,
                      "%s holds %s, which transformers would load together with %s; choose another "
                      "folder",
                      folder, for_adapter ? "a model" : "an adapter",
                      for_adapter ? "the adapter" : "the model")
               : YK_OK;
}

yk_status model_folder_prepare(yk_context *yk, const char *folder, bool for_adapter) {
    yk_failure failure;
    bool failed = ranks_begin_saving(yk, folder) &&
                  (model_folder_check_kind(folder, for_adapter, &failure) != YK_OK ||
                   output_make_folder(folder, &failure) != YK_OK);
    return ranks_end_saving(yk, failed ? context_report(yk, &failure) : YK_OK);
}

yk_weights_options model_folder_weights_options(const yk_weights_options *given) {
    yk_weights_options o;
    OPTIONS_READ(o, given);
    return (yk_weights_options){sizeof o, .recipe = o.recipe, .metadata = o.metadata,
                                .metadata_count = o.metadata_count,
                                .allow_not_finite = o.allow_not_finite};
}
