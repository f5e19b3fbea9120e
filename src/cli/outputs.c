#include "cli/outputs.h"

#include "base/files.h"
#include "base/input.h"
#include "base/numbers.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

typedef struct named_file {
    const char *option;
    const char *path;
    const char *replaces; /* the option whose file it may be */
} named_file;

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Neither needs to exist yet. */
static bool is_same_place(const char *path, const char *other_path) {
    char *copies[] = {strdup(path), strdup(other_path)};
    bool same = input_is_same(path, other_path) ||
                (copies[0] && copies[1] && strcmp(last_part(path), last_part(other_path)) == 0 &&
                 input_is_same(dirname(copies[0]), dirname(copies[1])));
    free(copies[0]);
    free(copies[1]);
    return same;
}

static yk_status check_apart(const named_file *output, const named_file *other,
                             yk_failure *failure) {
    bool allowed = output->replaces && strcmp(output->replaces, other->option) == 0;
    if (other->path && !allowed && is_same_place(output->path, other->path) &&
        !input_is_folder(other->path)) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "%s would overwrite %s, the file of %s; choose another name", output->option,
                    other->path, other->option);
    }
    return YK_OK;
}

static yk_status check_writable(const invocation *call, const char *path) {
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
    enum { INPUTS = 3 };
    const arguments *given = call->given;
    const named_file files[] = {{"--data", given->data},
                                {"--init", given->init},
                                {"--resume", given->resume},
                                {"--save", given->save, "--init"},
                                {"--checkpoint", given->checkpoint, "--resume"},
                                {"--log", given->log},
                                {"--trace", given->trace},
                                {"--junit", given->junit},
                                {"--kernels-to", given->kernels_to},
                                {"--logits", given->logits}};
    for (size_t i = INPUTS; i < COUNT_OF(files); i++) {
        for (size_t other = 0; files[i].path && other < i; other++) {
            TRY(check_apart(&files[i], &files[other], call->failure));
        }
        TRY(files[i].path && call->launch->rank == 0 ? check_writable(call, files[i].path) : YK_OK);
    }
    return YK_OK;
}
