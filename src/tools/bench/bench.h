/* The benchmarks of `yoke bench`. Each checks the result that it times. */
#ifndef YOKE_TOOLS_BENCH_BENCH_H
#define YOKE_TOOLS_BENCH_BENCH_H

#include "base/text.h"

/* The strings are valid during the callback. */
typedef struct bench_result {
    const char *name;    /* "gemm/f32/1024x1024x1024" */
    const char *devices; /* the ids of those that ran it, separated by commas */
    double value;        /* the median of the samples */
    const char *unit;    /* "GFLOP/s" */
    double min;
    double max;
} bench_result;

typedef struct bench_options {
    const char *devices; /* as in yk_options, but a CPU driver must be named */
    const char *shares;  /* as in yk_options */
    const char *kernels; /* as in yk_options */
    /* Each is a benchmark's name, or its start up to a slash, such as "gemm". None means all. */
    const char *const *names;
    size_t name_count;
    void (*on_result)(void *user, const bench_result *result);
    void (*on_notice)(void *user, const char *message); /* may be NULL */
    void *user;
    double timeout_seconds;  /* as in yk_options */
    const char *host_import; /* as in yk_options */
} bench_options;

/* An unknown name is YK_ERROR_ARGUMENT. A wrong result is YK_ERROR_DEVICE. The callbacks may run on
 * another thread, while the caller waits. */
yk_status bench_run(const bench_options *options, yk_failure *failure);

/* Adds a line for each benchmark that the names pick, whatever its size. It needs no device. */
yk_status bench_list(const bench_options *options, text *names, yk_failure *failure);

#endif
