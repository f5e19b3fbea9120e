/* The memory that the stages of planning build their results in, and their way out. A stage that
 * cannot go on jumps back to workspace_run, so no stage returns an error. */
#ifndef YOKE_PLAN_WORKSPACE_H
#define YOKE_PLAN_WORKSPACE_H

#include "base/arena.h"
#include "base/failure.h"

typedef struct workspace {
    arena scratch;   /* is freed when planning ends */
    arena lasting;   /* for whatever a plan points to; the finished plan takes it over */
    char *heap_text; /* is freed too if a stage jumps out while it copies this */
    jmp_buf escape;
    yk_failure failure;
} workspace;

typedef LIST(int) index_list;

/* Calls `work` with a new workspace, and frees that afterwards. */
yk_status workspace_run(void (*work)(workspace *space, void *user), void *user,
                        yk_failure *failure);

_Noreturn void workspace_fail(workspace *space, yk_status status, const char *format, ...)
    PRINTF_LIKE(3);

/* A copy in the scratch arena; NULL for NULL. */
const void *workspace_keep(workspace *space, const void *given, size_t size);

/* `count` ints in the scratch arena, each of which is -1. */
int *workspace_new_marks(workspace *space, int count);

#endif
