#include "tools/cli/launch.h"

#include "base/failure.h"
#include "base/numbers.h"
#include "os/clock.h"
#include "os/system.h"

#include <string.h>

/* The number of tasks, if the launcher tells it. */
static const char *announced_size(void) {
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const char *size = system_variable(sizes[i]);
        if (size) {
            return size;
        }
    }
    return NULL;
}

/* Starting MPI without a launcher is slow, and fails on many hosts. */
static bool has_launcher(void) {
    const char *size = announced_size();
    return size ? strcmp(size, "1") != 0 : system_variable("PMIX_RANK") != NULL;
}

#ifdef YOKE_WITH_MPI

#include <yoke/mpi.h>

#define YIELDING_SECONDS 2.0
#define FORWARDING_SECONDS 0.5 /* MPICH's launcher drops the output that it has not passed on */

yk_status launch_begin(launched *l, yk_failure *failure) {
    if (!has_launcher()) {
        return YK_OK;
    }
    int provided = 0;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS) {
        return FAIL(failure, YK_ERROR_DEVICE, "MPI could not start");
    }
    l->joined = true;
    int size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &l->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size == 1 && announced_size()) {
        return FAIL(
            failure, YK_ERROR_ARGUMENT,
            "several tasks were started, but MPI has not joined them; use the launcher of the "
            "MPI that Yoke was built with, or srun --mpi=pmix");
    }
    return YK_OK;
}

yk_status launch_open(const launched *l, const yk_options *options, yk_context **yk,
                      yk_failure *failure) {
    return l->joined ? yk_mpi_open(MPI_COMM_WORLD, options, yk, failure)
                     : yk_open(options, yk, failure);
}

void launch_yield(const launched *l) {
    for (double end = clock_seconds() + YIELDING_SECONDS; l->rank > 0 && clock_seconds() < end;) {
        clock_sleep(YIELDING_SECONDS / 10);
    }
}

void launch_end(launched *l, int exit_status) {
    if (l->joined && exit_status != 0) {
        clock_sleep(FORWARDING_SECONDS);
        MPI_Abort(MPI_COMM_WORLD, exit_status);
    } else if (l->joined) {
        MPI_Finalize();
    }
    l->joined = false;
}

#else

/* Otherwise each task would train by itself, and write the same files. */
yk_status launch_begin(launched *l, yk_failure *failure) {
    (void)l;
    return has_launcher() ? FAIL(failure, YK_ERROR_ARGUMENT,
                                 "this yoke was built without MPI, so it cannot be one of several "
                                 "ranks; install libopenmpi-dev and build it again")
                          : YK_OK;
}

yk_status launch_open(const launched *l, const yk_options *options, yk_context **yk,
                      yk_failure *failure) {
    (void)l;
    return yk_open(options, yk, failure);
}

void launch_yield(const launched *l) {
    (void)l;
}

void launch_end(launched *l, int exit_status) {
    (void)exit_status;
    l->joined = false;
}

#endif
