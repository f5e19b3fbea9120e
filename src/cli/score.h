/* The test pass. */
#ifndef YOKE_CLI_SCORE_H
#define YOKE_CLI_SCORE_H

#include "cli/job.h"

/* Means over the samples whose label is not ignored. */
typedef struct score {
    double loss;
    double accuracy;
    int64_t samples; /* ignored ones too */
} score;

/* Runs the job's test data in evaluation mode, and fills `logits` [samples, classes] unless it is
 * NULL. A loss that is not finite is a failure, and a signal that is pending gives
 * YK_ERROR_CANCELLED, without words. */
yk_status score_model(const job *work, float *logits, score *result);

#endif
