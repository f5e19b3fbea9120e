#include "tools/cli/outputs/output_folders.h"

#include "formats/recipe.h"
#include "io/model_folders.h"
#include "os/folder.h"
#include "os/input.h"
#include "tools/cli/outputs/outputs.h"

#include <stdlib.h>
#include <string.h>

/* Every file that the command saves has a recipe. */
static bool was_saved_by_a_run(const char *path) {
    yk_weights *weights = NULL;
    bool was = yk_weights_open(path, &weights, NULL) == YK_OK &&
               yk_weights_metadata(weights, RECIPE_KEY) != NULL;
    yk_weights_close(weights);
    return was;
}

/* As for files, --save replaces an earlier run's result, and --save-best only its own run's. */
static yk_status check_content(const invocation *call, const char *option, const char *folder,
                               const char *weights, bool for_adapter) {
    const arguments *given = call->given;
    const char *held = input_exists(weights) ? path_name(weights) : NULL;
    for (const char *const *name = model_folder_settings; !for_adapter && !held && *name; name++) {
        held = folder_has(folder, *name) ? *name : NULL;
    }
    bool may_replace = folder == given->save || given->resume || given->restarts;
    if (!held || given->overwrite || (may_replace && was_saved_by_a_run(weights))) {
        return YK_OK;
    }
    return FAIL(call->failure, YK_ERROR_ARGUMENT,
                "%s %s already holds %s; choose another name, or add --overwrite to replace it",
                option, folder, held);
}

/* A folder that is yet to be made needs a parent that takes files. */
static yk_status check_can_write(const invocation *call, const char *folder, const char *weights) {
    char *probe = input_exists(folder) ? strdup(weights) : path_copy_trimmed(folder);
    yk_status status =
        probe ? outputs_check_writable(call, probe) : FAIL_HOST_MEMORY(call->failure);
    free(probe);
    return status;
}

/* check_content decides what may be replaced, since its message can name the option for that. */
static yk_status check_folder(const invocation *call, const char *option, const char *path,
                              const char *base, bool for_adapter) {
    if (input_is_same(path, base)) {
        return FAIL(call->failure, YK_ERROR_ARGUMENT,
                    "%s would write into %s, the folder of --init; choose another name", option,
                    path);
    }
    const model_folder folder = {path, base, for_adapter, .overwrites = true};
    TRY(model_folder_check(&folder, call->failure) == YK_OK
            ? YK_OK
            : FAIL(call->failure, YK_ERROR_ARGUMENT, "%s %s", option, call->failure->message));
    text weights = model_folder_weights_path(&folder);
    yk_status status = weights.failed
                           ? FAIL_HOST_MEMORY(call->failure)
                           : check_content(call, option, path, weights.data, for_adapter);
    status = status == YK_OK ? check_can_write(call, path, weights.data) : status;
    text_free(&weights);
    return status;
}

yk_status output_folders_check(const invocation *call, const char *base, bool for_adapter) {
    const arguments *given = call->given;
    if (given->save && given->save_best && outputs_are_same(given->save, given->save_best)) {
        return FAIL(call->failure, YK_ERROR_ARGUMENT,
                    "--save and --save-best both name %s; choose another name", given->save);
    }
    if (call->launch->rank > 0) {
        return YK_OK;
    }
    TRY(given->save ? check_folder(call, "--save", given->save, base, for_adapter) : YK_OK);
    return given->save_best ? check_folder(call, "--save-best", given->save_best, base, for_adapter)
                            : YK_OK;
}
