/* The CSV file of --log: a row for each step. */
#ifndef YOKE_TOOLS_CLI_TRAIN_METRICS_LOG_H
#define YOKE_TOOLS_CLI_TRAIN_METRICS_LOG_H

#include "tools/cli/setup/score.h"

#define METRICS_LOG_HEADER "step,epoch,samples,loss,learning_rate,seconds,test_loss,test_accuracy\n"

/* Starts as {path}. */
typedef struct metrics_log {
    const char *path; /* NULL if there is no log; then the calls do nothing */
    FILE *file;
} metrics_log;

typedef struct step_metrics {
    int64_t step;
    int64_t epoch;
    int64_t samples;
    double loss;
    double learning_rate;
    double seconds;
} step_metrics;

/* The first row opens the file, so a run that is refused leaves it alone, and keeps its rows for
 * earlier steps. `test` is NULL unless a test pass followed the step. */
yk_status metrics_log_write(metrics_log *log, const step_metrics *row, const score *test,
                            yk_failure *failure);
void metrics_log_close(metrics_log *log);

/* Whether the log at that path has another loss for this step. */
bool metrics_log_contradicts(const char *path, int64_t step, double loss);

#endif
