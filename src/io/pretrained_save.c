/* A folder for transformers: new weights, beside the settings of the folder that they came from. */
#include "io/pretrained_save.h"

#include "base/numbers.h"
#include "formats/lora_settings.h"
#include "io/lora_merge.h"
#include "os/input.h"
#include "os/output_file.h"
#include "runtime/ranks.h"
#include "runtime/reporting.h"

#include <yoke/pretrained.h>

static yk_status copy_bytes(const input_file *from, const char *path, yk_failure *failure) {
    output_file *to = NULL;
    TRY(output_file_open(path, &to, failure));
    char piece[1 << 14];
    yk_status status = YK_OK;
    for (uint64_t at = 0; status == YK_OK && at < from->bytes; at += sizeof piece) {
        size_t bytes = (size_t)MIN(from->bytes - at, sizeof piece);
        status = input_file_read(from, at, piece, bytes, failure);
        status = status == YK_OK ? output_file_write(to, piece, bytes, failure) : status;
    }
    return output_file_close(to, status, failure);
}

static yk_status copy_setting(const char *original, const char *folder, const char *name,
                              yk_failure *failure) {
    text from = folder_entry(original, name);
    text to = folder_entry(folder, name);
    input_file file = {0};
    yk_status status = from.failed || to.failed ? FAIL_HOST_MEMORY(failure)
                                                : input_file_open(from.data, &file, failure);
    status = status == YK_OK ? copy_bytes(&file, to.data, failure) : status;
    input_file_close(&file);
    text_free(&from);
    text_free(&to);
    return status;
}

static yk_status copy_settings(const char *original, const char *folder, yk_failure *failure) {
    for (const char *const *name = model_folder_settings; *name; name++) {
        bool is_needed = !name[1] || folder_has(original, *name);
        TRY(is_needed ? copy_setting(original, folder, *name, failure) : YK_OK);
    }
    return YK_OK;
}

/* 0 if the model has no adapters. */
static yk_status find_scale(const yk_context *yk, const yk_lora_options *merge, double *scale,
                            yk_failure *failure) {
    for (size_t i = 0; !merge && i < yk_parameter_count(yk); i++) {
        if (lora_layer_length(yk_parameter_at(yk, i)->name) > 0) {
            return FAIL(
                failure, YK_ERROR_ARGUMENT,
                "yk_pretrained_save: the model has adapters; pass their options as `merge`");
        }
    }
    yk_lora_options lora;
    TRY(merge ? lora_check_adapters(yk, "yk_pretrained_save", merge, &lora, failure) : YK_OK);
    *scale = merge ? lora_scale(&lora) : 0;
    return YK_OK;
}

yk_status pretrained_save(yk_context *yk, const model_folder *folder, const yk_lora_options *merge,
                          const yk_weights_options *options) {
    TRY(context_between_steps(yk, "yk_pretrained_save"));
    yk_failure *failure = context_failure(yk);
    if (!folder->path || !folder->original) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "yk_pretrained_save: a folder is NULL");
    }
    if (input_is_same(folder->path, folder->original)) {
        return FAIL(failure, YK_ERROR_OUTPUT,
                    "%s is the folder that the model came from; choose another", folder->path);
    }
    double scale = 0;
    TRY(find_scale(yk, merge, &scale, failure));
    TRY(model_folder_save_weights(yk, folder, options, scale));
    bool writes = ranks_begin_saving(yk, folder->path) != NULL;
    return ranks_end_saving(yk, writes ? copy_settings(folder->original, folder->path, failure)
                                       : YK_OK);
}

yk_status yk_pretrained_save(yk_context *yk, const char *folder, const char *original,
                             const yk_lora_options *merge, const yk_weights_options *options) {
    return pretrained_save(yk, &(model_folder){folder, original}, merge, options);
}
