/* Where the f32 masters of a 16-bit run's replicated weights live. While work reads a weight only
 * through its 16-bit copy, only its owners hold the master, and the copy is what travels between
 * the devices. As with the copies, all ranks decide alike. */
#ifndef YOKE_RUNTIME_PRECISION_MASTERS_H
#define YOKE_RUNTIME_PRECISION_MASTERS_H

#include "runtime/execute.h"

/* `uses` says what the executor's placed program does with each of its stored values. A master that
 * moves loses its copy, and the program's layout for it is then out of date. */

/* Gives back the replicas of each master that the program reads in f32. Such a master keeps them
 * from then on, since a program that does this once is likely to do it again. */
yk_status masters_serve_reads(yk_context *yk, const weight_use *uses, yk_failure *failure);

typedef struct master_count {
    int all;
    uint64_t held_bytes; /* on each device, of those that have memory already */
} master_count;

/* Counts the masters that masters_drop_replicas would move. */
master_count masters_count_droppable(const yk_context *yk, const weight_use *uses);

/* Leaves each master that the program updates, and reads only through its copy, to its owners. */
yk_status masters_drop_replicas(yk_context *yk, const weight_use *uses, yk_failure *failure);

/* Makes the same masters keep their replicas for good instead. */
yk_status masters_keep_replicas(yk_context *yk, const weight_use *uses, yk_failure *failure);

/* Gives every master its replicas back, for a program that has no copies. */
yk_status masters_restore_all(yk_context *yk, yk_failure *failure);

#endif
