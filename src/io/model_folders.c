#include "io/model_folders.h"

#include "base/names.h"
#include "base/numbers.h"
#include "base/options.h"
#include "io/weights_save.h"
#include "os/folder.h"
#include "os/input.h"
#include "os/output_file.h"
#include "runtime/ranks.h"
#include "runtime/reporting.h"

#include <fnmatch.h>
#include <yoke/lora.h>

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

text model_folder_weights_path(const model_folder *folder) {
    return folder_entry(folder->path,
                        folder->for_adapter ? ADAPTER_WEIGHTS_NAME : MODEL_WEIGHTS_NAME);
}

static yk_status check_kind(const model_folder *folder, yk_failure *failure) {
    bool for_adapter = folder->for_adapter;
    return folder_has(folder->path, for_adapter ? MODEL_CONFIG_NAME : ADAPTER_CONFIG_NAME)
               ? FAIL(failure, YK_ERROR_OUTPUT,
                      "%s holds %s, which transformers would load together with %s; choose another "
                      "folder",
                      folder->path, for_adapter ? "a model" : "an adapter",
                      for_adapter ? "the adapter" : "the model")
               : YK_OK;
}

static yk_status refuse_stale(const model_folder *folder, const char *name, yk_failure *failure) {
    return FAIL(failure, YK_ERROR_OUTPUT,
                "%s holds %s, which would stay beside the new model and be taken for a part of it; "
                "remove it, or choose another folder",
                folder->path, name);
}

/* Whether some loader takes a file of this name for a folder's weights, as it does the new file. */
static bool names_other_weights(const char *name) {
    static const char *const patterns[] = {"*.safetensors.index.json", "model-*-of-*.safetensors",
                                           "consolidated*.safetensors", "pytorch_model*.bin",
                                           "pytorch_model.bin.index.json"};
    bool matches = false;
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        matches |= fnmatch(patterns[i], name, 0) == 0;
    }
    return matches;
}

static yk_status check_no_other_weights(const model_folder *folder, yk_failure *failure) {
    folder_listing listing;
    yk_failure unlisted;
    yk_status status = folder_list(folder->path, &listing, &unlisted) == YK_OK
                           ? YK_OK
                           : FAIL(failure, YK_ERROR_OUTPUT, "%s may hold other weights: %s",
                                  folder->path, unlisted.message);
    for (int i = 0; status == YK_OK && i < listing.files.count; i++) {
        const char *name = path_name(listing.files.items[i]);
        status = names_other_weights(name) ? refuse_stale(folder, name, failure) : YK_OK;
    }
    folder_listing_free(&listing);
    return status;
}

/* A save writes its weights first, so settings without weights are not what a save has left. */
static yk_status check_settings(const model_folder *folder, yk_failure *failure) {
    bool may_replace = folder->overwrites || folder_has(folder->path, MODEL_WEIGHTS_NAME);
    for (const char *const *name = model_folder_settings; *name; name++) {
        if (!folder_has(folder->path, *name)) {
            continue;
        }
        if (!folder_has(folder->original, *name)) {
            return refuse_stale(folder, *name, failure);
        }
        if (!may_replace) {
            return FAIL(failure, YK_ERROR_OUTPUT,
                        "%s holds no model, but a %s that saving would replace; move that file, or "
                        "choose another folder",
                        folder->path, *name);
        }
    }
    return YK_OK;
}

yk_status model_folder_check(const model_folder *folder, yk_failure *failure) {
    if (!input_exists(folder->path)) {
        return YK_OK;
    }
    if (!input_is_folder(folder->path)) {
        return FAIL(failure, YK_ERROR_OUTPUT, "%s exists, and is not a folder; choose another name",
                    folder->path);
    }
    TRY(check_kind(folder, failure));
    if (folder->for_adapter) {
        return YK_OK;
    }
    TRY(check_no_other_weights(folder, failure));
    return check_settings(folder, failure);
}

static yk_status prepare(yk_context *yk, const model_folder *folder) {
    yk_failure failure;
    bool failed = ranks_begin_saving(yk, folder->path) &&
                  (model_folder_check(folder, &failure) != YK_OK ||
                   output_make_folder(folder->path, &failure) != YK_OK);
    return ranks_end_saving(yk, failed ? context_report(yk, &failure) : YK_OK);
}

yk_status model_folder_save_weights(yk_context *yk, const model_folder *folder,
                                    const yk_weights_options *given, double adapter_scale) {
    TRY(prepare(yk, folder));
    yk_weights_options o;
    OPTIONS_READ(o, given);
    const yk_weights_options options = {
        sizeof options,
        .filter = folder->for_adapter ? YK_LORA_ADAPTERS : YK_LORA_BASE,
        .file_scope = folder->for_adapter ? ADAPTER_FILE_SCOPE : NULL,
        .keep_types = !folder->for_adapter,
        .recipe = o.recipe,
        .metadata = o.metadata,
        .metadata_count = o.metadata_count,
        .allow_not_finite = o.allow_not_finite,
    };
    text path = model_folder_weights_path(folder);
    yk_status status = path.failed ? FAIL_HOST_MEMORY(context_failure(yk))
                                   : weights_save_merged(yk, path.data, &options, adapter_scale);
    text_free(&path);
    return status;
}
