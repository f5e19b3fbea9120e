/* Outputs are replaced by renaming, so a lock on the file itself would not last. A claim is a lock
 * on one byte of the file's folder, chosen by the file's name. A folder can only be opened for
 * reading, so the lock is a shared one, and the claimant first asks whether anyone else has it. */
#include "tools/cli/outputs/claims.h"

#include "os/clock.h"
#include "os/folder.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>

/* Two claims at the same moment could both find the byte free. The wait is bounded,
 * because a script may hold this lock for its own ends, as `flock . yoke ...` does. */
static void await_turn(int folder) {
    enum { TRIES = 20 };
    for (int i = 0; i < TRIES && flock(folder, LOCK_EX | LOCK_NB) != 0; i++) {
        clock_sleep(0.002);
    }
}

static bool lock_name(int folder, const char *name) {
    struct flock byte = {.l_type = F_RDLCK,
                         .l_whence = SEEK_SET,
                         .l_start = (off_t)(XXH3_64bits(name, strlen(name)) >> 2),
                         .l_len = 1};
    struct flock other = byte;
    other.l_type = F_WRLCK;
    await_turn(folder);
    bool taken = fcntl(folder, F_OFD_GETLK, &other) == 0 && other.l_type != F_UNLCK;
    if (!taken) {
        fcntl(folder, F_OFD_SETLK, &byte);
    }
    flock(folder, LOCK_UN);
    return !taken;
}

yk_status claims_add(claim_list *claims, const char *path, yk_failure *failure) {
    char *real = realpath(path, NULL);
    real = real ? real : path_copy_trimmed(path);
    char *copy = real ? strdup(real) : NULL;
    int folder = copy ? open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    yk_status status = copy ? YK_OK : FAIL_HOST_MEMORY(failure);
    if (folder >= 0 && !lock_name(folder, path_name(real))) {
        status =
            FAIL(failure, YK_ERROR_ARGUMENT,
                 "another run is writing %s; wait for it to end, or choose another name", path);
    } else if (folder >= 0 && !LIST_TRY_ADD(*claims, folder)) {
        status = FAIL_HOST_MEMORY(failure);
    }
    if (folder >= 0 && status != YK_OK) {
        close(folder);
    }
    free(real);
    free(copy);
    return status;
}

void claims_release(claim_list *claims) {
    for (int i = 0; i < claims->count; i++) {
        close(claims->items[i]);
    }
    free(claims->items);
    *claims = (claim_list){0};
}
