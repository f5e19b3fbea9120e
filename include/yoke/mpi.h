/* A context that spans the ranks of an MPI communicator. Link the library yoke_mpi to use this
 * header.
 *
 * Every rank runs the same program on the whole batch, and gets the same results. The context has
 * the devices of all ranks, in the order of the ranks. All ranks must make the same calls in the
 * same order. If they do not, the call fails on every rank, and the message says what differs. */
#ifndef YOKE_MPI_H
#define YOKE_MPI_H

#include <mpi.h>
#include <yoke/context.h>

/* Opens a context as yk_open does. Every rank of the communicator must make this call.
 * yk_options.devices names the devices of this rank. By default, the ranks on a host divide its
 * GPUs among them. yk_options.shares covers the devices of all ranks.
 *
 * Yoke works on a duplicate of the communicator. It calls MPI only on the thread that calls Yoke,
 * and only before that call returns. Because Yoke has threads of its own, ask MPI_Init_thread for
 * MPI_THREAD_FUNNELED or a higher level.
 *
 * Call yk_close on every rank before MPI_Finalize. After a timeout or a lost device, some rank may
 * never reach that point, so call MPI_Abort instead. */
YK_API yk_status yk_mpi_open(MPI_Comm communicator, const yk_options *options, yk_context **yk,
                             yk_failure *failure);

#endif
