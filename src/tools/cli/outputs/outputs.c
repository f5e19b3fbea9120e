#include "tools/cli/outputs/outputs.h"

#include "base/numbers.h"
#include "formats/shards.h"
#include "os/folder.h"
#include "os/output_file.h"
#include "tools/cli/outputs/file_kinds.h"
#include "tools/cli/setup/model.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

typedef struct named_file {
    const char *option;
    const char *path;
    file_kind kind;       /* what an output writes */
    const char *replaces; /* the option whose file it may be */
} named_file;

bool outputs_are_same(const char *path, const char *other_path) {
    char *copies[] = {path_copy_trimmed(path), path_copy_trimmed(other_path)};
    bool same =
        input_is_same(path, other_path) ||
        (copies[0] && copies[1] && strcmp(path_name(copies[0]), path_name(copies[1])) == 0 &&
         input_is_same(dirname(copies[0]), dirname(copies[1])));
    free(copies[0]);
    free(copies[1]);
    return same;
}

static bool may_replace(const named_file *output, const char *option) {
    return output->replaces && strcmp(output->replaces, option) == 0;
}

static yk_status check_apart(const named_file *output, const named_file *other,
                             yk_failure *failure) {
    if (other->path && !may_replace(output, other->option) &&
        outputs_are_same(output->path, other->path) && !input_is_folder(other->path)) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "%s would overwrite %s, the file of %s; choose another name", output->option,
                    other->path, other->option);
    }
    return YK_OK;
}

static yk_status refuse_part(const named_file *output, const char *option, const char *path,
                             yk_failure *failure) {
    return FAIL(failure, YK_ERROR_ARGUMENT,
                "%s would overwrite %s, which is a part of %s %s; choose another name",
                output->option, output->path, option, path);
}

/* Takes the path, and cuts it short. */
static bool leads_through(char *path, const char *folder) {
    bool found = false;
    for (char *slash; path && !found && (slash = strrchr(path, '/'));) {
        *slash = '\0';
        found = input_is_same(*path ? path : "/", folder);
    }
    free(path);
    return found;
}

static bool is_linked_from(const char *path, const char *folder) {
    folder_listing listing;
    bool found = false;
    folder_list(folder, &listing, NULL);
    for (int i = 0; !found && i < listing.files.count; i++) {
        found = input_is_same(path, listing.files.items[i]);
    }
    folder_listing_free(&listing);
    return found;
}

/* Links may lead into the folder or out of it. */
static bool lies_in(const char *path, const char *folder) {
    return leads_through(strdup(path), folder) || leads_through(realpath(path, NULL), folder) ||
           is_linked_from(path, folder);
}

/* People keep their outputs beside their data, so an earlier output of the same kind may go. */
static yk_status check_outside_data(const named_file *output, file_kind held,
                                    const named_file *data, yk_failure *failure) {
    bool destroys = data->path && held != output->kind && input_is_folder(data->path) &&
                    lies_in(output->path, data->path);
    return destroys ? refuse_part(output, data->option, data->path, failure) : YK_OK;
}

static bool is_setting_of(const char *path, const shard_set *set) {
    folder_listing listing;
    bool found = false;
    folder_list(set->folder, &listing, NULL);
    for (int i = 0; !found && i < listing.files.count; i++) {
        const char *file = listing.files.items[i];
        found = name_has_ending(file, "config.json") && input_is_same(path, file);
    }
    folder_listing_free(&listing);
    return found;
}

/* New weights can stand in for one file, but not for one of several shards or for their index. */
static yk_status check_outside_weights(const named_file *output, const char *option,
                                       const char *init, yk_failure *failure) {
    shard_set set;
    bool destroys = false;
    if (shards_open(init, &set, NULL) == YK_OK) {
        bool indexed = name_has_ending(set.path, ".json");
        destroys = input_is_same(output->path, set.path);
        for (int i = 0; i < set.files.count; i++) {
            destroys |= input_is_same(output->path, set.files.items[i].input.path);
        }
        destroys &= indexed || !may_replace(output, option);
        destroys |= is_setting_of(output->path, &set);
    }
    shards_close(&set);
    return destroys ? refuse_part(output, option, init, failure) : YK_OK;
}

static yk_status check_earlier_checkpoint(const arguments *given, file_kind held,
                                          yk_failure *failure) {
    const char *path = given->checkpoint;
    if (given->overwrite || (given->resume && outputs_are_same(given->resume, path))) {
        return YK_OK;
    }
    if (held != FILE_CHECKPOINT) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "%s exists, and is no checkpoint; choose another name for --checkpoint, or add "
                    "--overwrite to replace it",
                    path);
    }
    return FAIL(failure, YK_ERROR_ARGUMENT,
                "%s is the checkpoint of an earlier run; give --resume %s to go on with that run, "
                "or --overwrite to replace it",
                path, path);
}

/* --save is written when a run has ended, and so replaces like with like. The others are written
 * from a run's first steps on. */
static yk_status check_earlier_run(const arguments *given, const named_file *output, file_kind held,
                                   yk_failure *failure) {
    if (output->kind == FILE_CHECKPOINT) {
        return check_earlier_checkpoint(given, held, failure);
    }
    if (held == FILE_CHECKPOINT) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "%s would overwrite the checkpoint %s; choose another name", output->option,
                    output->path);
    }
    bool written_early = output->path == given->log || output->path == given->save_best;
    bool is_own = held == output->kind && (given->resume || given->restarts);
    if (written_early && !is_own && !given->overwrite) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "%s %s exists; choose another name, or add --overwrite to replace it%s",
                    output->option, output->path,
                    held == output->kind ? ", or --resume with its run's checkpoint to go on" : "");
    }
    return YK_OK;
}

static yk_status check_content(const arguments *given, const named_file *output,
                               yk_failure *failure) {
    file_kind held = file_kind_of(output->path);
    if (held == FILE_NOTHING) {
        return YK_OK;
    }
    TRY(check_outside_data(output, held, &(named_file){"--data", given->data}, failure));
    TRY(check_outside_data(output, held, &(named_file){"--val", given->val}, failure));
    TRY(given->init ? check_outside_weights(output, "--init", given->init, failure) : YK_OK);
    TRY(given->adapter ? check_outside_weights(output, "--adapter", given->adapter, failure)
                       : YK_OK);
    return check_earlier_run(given, output, held, failure);
}

yk_status outputs_check_writable(const invocation *call, const char *path) {
    output_file *probe = NULL;
    interrupts_hold(call->signals);
    yk_status status = output_file_open(path, &probe, call->failure);
    if (status == YK_OK) {
        output_file_close(probe, YK_ERROR_CANCELLED, NULL);
    }
    interrupts_release(call->signals);
    return status;
}

yk_status outputs_check(const invocation *call) {
    enum { INPUTS = 4 };
    const arguments *given = call->given;
    const named_file files[] = {{"--data", given->data},
                                {"--val", given->val},
                                {"--init", given->init},
                                {"--resume", given->resume},
                                {"--checkpoint", given->checkpoint, FILE_CHECKPOINT, "--resume"},
                                {"--save", given->save, FILE_TENSORS, "--init"},
                                {"--save-best", given->save_best, FILE_TENSORS},
                                {"--log", given->log, FILE_LOG},
                                {"--trace", given->trace, FILE_REPORT},
                                {"--junit", given->junit, FILE_REPORT},
                                {"--kernels-to", given->kernels_to, FILE_REPORT},
                                {"--logits", given->logits, FILE_TENSORS}};
    if (call->claims->count > 0) {
        return YK_OK;
    }
    for (size_t i = INPUTS; i < COUNT_OF(files); i++) {
        for (size_t other = 0; files[i].path && other < i; other++) {
            TRY(check_apart(&files[i], &files[other], call->failure));
        }
    }
    for (size_t i = INPUTS; call->launch->rank == 0 && i < COUNT_OF(files); i++) {
        if (files[i].path) {
            /* output_folders_check does the rest, once it is known what such a folder will hold. */
            bool is_folder = model_named_has_folder(given) &&
                             (files[i].path == given->save || files[i].path == given->save_best);
            TRY(is_folder ? YK_OK : outputs_check_writable(call, files[i].path));
            TRY(claims_add(call->claims, files[i].path, call->failure));
            TRY(is_folder ? YK_OK : check_content(given, &files[i], call->failure));
        }
    }
    return YK_OK;
}
