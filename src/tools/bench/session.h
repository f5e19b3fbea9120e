/* What the benchmarks share: choosing, timing and reporting. */
#ifndef YOKE_TOOLS_BENCH_SESSION_H
#define YOKE_TOOLS_BENCH_SESSION_H

#include "base/text.h"
#include "devices/runner.h"
#include "tools/bench/bench.h"

#include <yoke/context.h>

typedef struct session {
    const bench_options *options;
    yk_failure *failure;
    text *listed;        /* if set, those that are picked only add their names, a line each */
    const char *devices; /* the ids of those under test */
    bool discrete;       /* they are all discrete GPUs */
    runner *runner;      /* for the benchmarks of one device */
    kernel_target target;
} session;

/* Whether to run this benchmark. A `large` one would take long on any but a discrete GPU, so it
 * runs elsewhere only if it is named in full. */
bool session_wants(const session *s, const char *name, bool large);

void session_notice(const session *s, const char *message);

/* Opens a context on the devices, shares and kernels of these options. */
yk_status session_open(const session *s, const bench_options *options, yk_context **yk);

#define MAX_SAMPLES 9

typedef struct samples {
    int count;
    double values[MAX_SAMPLES];
} samples;

/* Something to time. `run` does it `repeats` times, and gives the seconds of one. */
typedef struct contender {
    yk_status (*run)(const session *s, void *subject, uint32_t repeats, double *seconds);
    void *subject;
    uint32_t repeats;
    samples seconds;
} contender;

/* For a contender whose subject is a sequence on the session's runner. */
yk_status session_run_sequence(const session *s, void *subject, uint32_t repeats, double *seconds);

#define KERNEL_SAMPLE_SECONDS 0.1 /* hides the cost of a submission */
#define STEP_SAMPLE_SECONDS 0.5   /* lets steps overlap, as they do in training */

/* Warms each contender up, then samples them in turn, so that all see the same disturbances. */
yk_status session_measure(const session *s, contender *contenders, int count,
                          double sample_seconds);

double samples_median(samples values);

/* `amount` divided by each sample. */
samples samples_rate(double amount, const samples *seconds);

/* Sample by sample. */
samples samples_ratio(const samples *dividends, const samples *divisors);

void session_report(const session *s, const char *name, const char *suffix, const char *unit,
                    samples values);

/* The benchmarks of one device, then those of all. */
yk_status bench_gemm(const session *s);
yk_status bench_conv(const session *s);
yk_status bench_copy(const session *s);
yk_status bench_bandwidth(const session *s);
yk_status bench_host(const session *s);
yk_status bench_classifier(const session *s);
yk_status bench_reduction(const session *s);
yk_status bench_step(const session *s);

/* Seeded values, uniform from -1 to 1; NULL for lack of memory. The caller frees them. */
float *bench_random(size_t count, uint64_t seed);

#endif
