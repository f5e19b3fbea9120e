/* What a context remembers of the weight files that it loaded, so that a model which does not fit
 * them fails, and does not start from random weights. loading.h has the calls that add to it. */
#ifndef YOKE_RUNTIME_STATE_LOADED_FILES_H
#define YOKE_RUNTIME_STATE_LOADED_FILES_H

#include "runtime/state/parameters.h"

/* Names under `scope` that `filter` picks must have come from a file. */
typedef struct requirement {
    char *source;
    char *scope;
    char *filter;
    char *reason;
} requirement;

/* A load of which no step has used anything yet. */
typedef struct unused_load {
    char *source;
    LIST(parameter_link) parameters;
    bool refused; /* it has failed a step, so the next load is taken to replace it */
} unused_load;

typedef struct second_name {
    char *name;
    parameter *parameter;
} second_name;

/* Starts as {0}. */
typedef struct loaded_files {
    LIST(requirement) requirements;
    LIST(unused_load) unused;
    LIST(second_name) second_names;
} loaded_files;

/* Refuses to create a parameter that a file should have given. */
yk_status loaded_files_check_new(yk_context *yk, const char *name, yk_failure *failure);

/* The parameter that has this second name and that no step has used, or NULL. */
parameter *loaded_files_find(const yk_context *yk, const char *name);

/* Fails the open step if it uses parameters, but nothing of a load that is still unused. */
void loaded_files_check_step(yk_context *yk);

void loaded_files_free(loaded_files *files);

#endif
