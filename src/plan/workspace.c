#include "plan/workspace.h"

#include <stdlib.h>
#include <string.h>

static bool run_guarded(workspace *space, void (*work)(workspace *space, void *user), void *user) {
    if (setjmp(space->escape)) {
        return false;
    }
    work(space, user);
    return true;
}

yk_status workspace_run(void (*work)(workspace *space, void *user), void *user,
                        yk_failure *failure) {
    workspace space = {0};
    (void)FAIL_HOST_MEMORY(&space.failure); /* what a jump from an arena means */
    space.scratch.escape = space.lasting.escape = &space.escape;
    bool done = run_guarded(&space, work, user);
    arena_free(&space.scratch);
    arena_free(&space.lasting);
    free(space.heap_text);
    return done ? YK_OK : FAIL(failure, space.failure.status, "%s", space.failure.message);
}

void workspace_fail(workspace *space, yk_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    failure_set_list(&space->failure, status, format, arguments);
    va_end(arguments);
    longjmp(space->escape, 1);
}

const void *workspace_keep(workspace *space, const void *given, size_t size) {
    return given ? memcpy(ARENA_NEW(&space->scratch, char, size), given, size) : NULL;
}

int *workspace_new_marks(workspace *space, int count) {
    return memset(ARENA_NEW(&space->scratch, int, count), 0xFF, (size_t)count * sizeof(int));
}
