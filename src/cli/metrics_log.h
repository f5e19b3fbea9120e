/* The CSV file of --log: a row for each step. */
#ifndef YOKE_CLI_METRICS_LOG_H
#define YOKE_CLI_METRICS_LOG_H

#include "cli/score.h"

typedef struct metrics_log {
    const char *path;
    FILE *file; /* NULL if there is no log; then the calls do nothing */
} metrics_log;

typedef struct step_metrics {
    int64_t step;
    int64_t epoch;
    int64_t samples;
    double loss;
    double learning_rate;
    double seconds;
} step_metrics;

/* Keeps the rows that the file has for the first `steps_done` steps. `path` may be NULL. */
yk_status metrics_log_open(metrics_log *log, const char *path, int64_t steps_done,
                           yk_failure *failure);

/* `test` is NULL unless a test pass followed the step. */
yk_status metrics_log_write(const metrics_log *log, const step_metrics *row, const score *test,
                            yk_failure *failure);
void metrics_log_close(metrics_log *log);

#endif
