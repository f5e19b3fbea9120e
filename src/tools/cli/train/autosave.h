/* The checkpoints that `yoke train` writes by itself: where they go, when, and how many stay. */
#ifndef YOKE_TOOLS_CLI_TRAIN_AUTOSAVE_H
#define YOKE_TOOLS_CLI_TRAIN_AUTOSAVE_H

#include "tools/cli/commands.h"

/* In the order in which a run tries them. */
typedef enum autosave_place {
    AUTOSAVE_BESIDE_WEIGHTS,
    AUTOSAVE_STATE_FOLDER,
    AUTOSAVE_WORKING_FOLDER,
    AUTOSAVE_TEMPORARY_FOLDER, /* in a container, often all that the user can write */
    AUTOSAVE_PLACES,
} autosave_place;

/* Starts as {0}, and lasts for the whole command. */
typedef struct autosave {
    text paths[AUTOSAVE_PLACES]; /* this run's file in each place, once it has been named */
    claim_list claims;
    double due_at;    /* by clock_seconds */
    const char *told; /* the checkpoint that the user has been told of */
} autosave;

/* A name that no other run has, or "" if there is no such place. Only the first rank writes, so the
 * others always get "". */
const char *autosave_path(autosave *saves, const invocation *call, autosave_place place);

/* Call when the file in that place has been written. Removes this run's files in other places, and
 * those of earlier runs that are over the limit. */
void autosave_tidy(const autosave *saves, const invocation *call, autosave_place place);

/* Removes this run's files, once its work is safe elsewhere. */
void autosave_discard(const autosave *saves);

/* Call when training starts and after each checkpoint, with the seconds that it took. */
void autosave_schedule(autosave *saves, const arguments *given, double cost);

void autosave_free(autosave *saves);

#endif
