/* A context that repeats one training step, as a contender. */
#ifndef YOKE_TOOLS_BENCH_TRAINER_H
#define YOKE_TOOLS_BENCH_TRAINER_H

#include "tools/bench/session.h"

#include <yoke/optimizer.h>

typedef struct trainer trainer;

struct trainer {
    /* Records a step between its begin and its end. It may fetch into `loss`. */
    void (*record)(trainer *t);
    const void *data; /* for `record` */
    yk_context *yk;
    yk_optimizer *optimizer;
    uint64_t steps;
    float loss;
};

/* Opens the context, with an optimizer. The caller closes it, after a failure too. */
yk_status trainer_open(const session *s, trainer *t, const bench_options *options,
                       const yk_optimizer_options *optimizer);

/* For a contender whose subject is a trainer. It waits for the last step's update. */
yk_status trainer_run(const session *s, void *subject, uint32_t repeats, double *seconds);

/* Passes on the status of a call of the context, with its words. */
yk_status trainer_status(const session *s, const trainer *t, yk_status status);

/* The counts of all its devices together. */
yk_device_usage trainer_usage(const trainer *t);

#endif
