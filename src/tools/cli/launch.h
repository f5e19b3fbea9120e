/* The command as one of the ranks that mpirun or srun has started. */
#ifndef YOKE_TOOLS_CLI_LAUNCH_H
#define YOKE_TOOLS_CLI_LAUNCH_H

#include <yoke/context.h>

typedef struct launched {
    bool joined;
    int rank; /* the first prints, and writes the files */
} launched;

/* Starts MPI if a launcher has started this process. */
yk_status launch_begin(launched *l, yk_failure *failure);

/* Over all ranks, if there are any. */
yk_status launch_open(const launched *l, const yk_options *options, yk_context **yk,
                      yk_failure *failure);

/* Lets the first rank tell a failure that all may have. It then ends the others. */
void launch_yield(const launched *l);

/* After a failure it ends all ranks, since some may never finish, and does not return.
 * A second call does nothing. */
void launch_end(launched *l, int exit_status);

#endif
