/* The host's part of a step: the processor time of the caller and of Yoke's workers, which leaves
 * out waits. It hardly depends on the batch, so that is small enough for its copy not to count. */
#include "os/clock.h"
#include "runtime/execute.h"
#include "runtime/parts.h"
#include "tools/bench/resnet.h"

#define NAME "host/resnet18"
#define ROUNDS 5
#define REPLAYS 2 /* in each round */

/* The workers' time is whole only once they are idle, and the caller's wait for that is not work.
 */
static yk_status time_steps(const session *s, trainer *t, int steps, double *milliseconds) {
    double seconds = -manager_host_seconds(context_manager(t->yk));
    for (int step = 0; step < steps; step++) {
        double start = clock_thread_seconds();
        yk_step_begin(t->yk);
        t->record(t);
        TRY(trainer_status(s, t, yk_step_end(t->yk)));
        seconds += clock_thread_seconds() - start;
        TRY(trainer_status(s, t, yk_wait(t->yk)));
    }
    *milliseconds = 1e3 * (seconds + manager_host_seconds(context_manager(t->yk))) / steps;
    return YK_OK;
}

/* The very first step also draws the weights and loads the kernels. A planned one does neither. */
static yk_status measure(const session *s, trainer *t) {
    samples first = {1};
    samples planned = {ROUNDS};
    samples replayed = {ROUNDS};
    TRY(time_steps(s, t, 1, first.values));
    float early_loss = t->loss;
    for (int round = 0; round < ROUNDS; round++) {
        execute_forget_plans(t->yk);
        TRY(time_steps(s, t, 1, &planned.values[round]));
        TRY(time_steps(s, t, REPLAYS, &replayed.values[round]));
    }
    if (!(t->loss < early_loss)) {
        return FAIL(s->failure, YK_ERROR_DEVICE,
                    NAME ": training on one batch took the loss from %.7g to %.7g",
                    (double)early_loss, (double)t->loss);
    }
    session_report(s, NAME, "/first", "ms", first);
    session_report(s, NAME, "/planned", "ms", planned);
    session_report(s, NAME, "/replayed", "ms", replayed);
    session_report(s, NAME, "/ratio", "x", samples_rate(first.values[0], &replayed));
    return YK_OK;
}

yk_status bench_host(const session *s) {
    if (!session_wants(s, NAME, true)) {
        return YK_OK;
    }
    resnet_config config = {.depth = 18, .batch = 2, .side = 32};
    trainer t;
    yk_status status =
        resnet_open(s, &(bench_options){s->devices, .kernels = s->options->kernels}, &config, &t);
    status = status == YK_OK ? measure(s, &t) : status;
    resnet_close(&config, &t);
    return status;
}
