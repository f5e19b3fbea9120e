/* What is remembered of the weight files that were loaded, so that a model which does not fit
 * them fails, and does not start from random weights. */
#ifndef YOKE_STATE_LOADED_FILES_H
#define YOKE_STATE_LOADED_FILES_H

#include "base/names.h"
#include "state/parameters.h"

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

/* Starts as {0}. */
typedef struct loaded_files {
    LIST(requirement) requirements;
    LIST(unused_load) unused;
} loaded_files;

/* Adds a requirement, with copies of its strings. False for lack of memory. */
bool loaded_files_require(loaded_files *files, const char *source, const char *scope,
                          const char *filter, const char *reason);

/* Adds an unused load of these parameters, if there are any. False for lack of memory. */
bool loaded_files_expect_use(loaded_files *files, const parameter_table *table, const char *source,
                             const name_list *names);

/* Refuses to create a parameter that a file should have given. */
yk_status loaded_files_check_new(loaded_files *files, const char *name, yk_failure *failure);

/* Refuses a step that uses parameters, but nothing of a load that is still unused. */
yk_status loaded_files_check_step(loaded_files *files, const parameter_table *table,
                                  yk_failure *failure);

void loaded_files_free(loaded_files *files);

#endif
