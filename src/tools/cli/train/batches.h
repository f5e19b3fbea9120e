/* Dividing an epoch into batches. The last one may be short. If it would be one sample, which batch
 * norm cannot take where its maps have shrunk to one pixel, that sample joins the batch before. */
#ifndef YOKE_TOOLS_CLI_TRAIN_BATCHES_H
#define YOKE_TOOLS_CLI_TRAIN_BATCHES_H

#include "tools/cli/setup/setup.h"

typedef struct batching {
    int64_t size;
    bool joins_lone_sample;
} batching;

/* For a setup whose model has its sizes, and whose training data is where the run goes on. A
 * resumed run that has only such a sample left moves on to the next epoch. */
yk_status batches_choose(const setup *work, batching *chosen);

/* Both take the samples that the epoch has left. */
int64_t batches_count(batching chosen, int64_t samples);
int64_t batches_next_size(batching chosen, int64_t samples);

#endif
