/* One context over the ranks of an MPI communicator. It is in the library yoke_mpi.
 *
 * Every rank runs the same program on the whole batch, and gets the same results. The devices of
 * all ranks count as the context's, in the ranks' order. All ranks must make the same calls in the
 * same order; where they do not, the call fails on all of them and says what differs. */
#ifndef YOKE_MPI_H
#define YOKE_MPI_H

#include <mpi.h>
#include <yoke/context.h>

/* As yk_open, on every rank of the communicator. yk_options.devices is this rank's; by default the
 * ranks of a host divide its GPUs. `shares` covers all ranks' devices.
 *
 * Yoke works on a duplicate of the communicator, and calls MPI only on the thread that calls Yoke,
 * before that call returns. It has threads of its own, so ask MPI_Init_thread for
 * MPI_THREAD_FUNNELED or more.
 *
 * Call yk_close on every rank before MPI_Finalize. After a time-out or a lost device, when some
 * rank may never get there, call MPI_Abort instead. */
YK_API yk_status yk_mpi_open(MPI_Comm communicator, const yk_options *options, yk_context **yk,
                             yk_failure *failure);

#endif
