/* The test pass. */
#ifndef YOKE_TOOLS_CLI_SETUP_SCORE_H
#define YOKE_TOOLS_CLI_SETUP_SCORE_H

#include "os/output_file.h"
#include "tools/cli/setup/setup.h"

/* Means over the labels that are not ignored. */
typedef struct score {
    double loss;
    double accuracy;
    int64_t samples; /* ignored ones too */
} score;

/* Where logits go, a batch at a time. */
typedef struct logit_sink {
    output_file *file;   /* may be NULL */
    float *batch;        /* room for one */
    size_t sample_bytes; /* in the file */
} logit_sink;

/* Runs the setup's test data in evaluation mode; `sink` may be NULL. A loss that is not finite is a
 * failure, and a request to stop gives YK_ERROR_CANCELLED, without words. */
yk_status score_model(const setup *work, const logit_sink *sink, score *result);

#endif
