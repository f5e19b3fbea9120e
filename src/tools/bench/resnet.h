/* A ResNet's training step with SGD and momentum, for the measurements of scaling. */
#ifndef YOKE_TOOLS_BENCH_RESNET_H
#define YOKE_TOOLS_BENCH_RESNET_H

#include "tools/bench/trainer.h"

#include <yoke/tensor.h>

typedef struct resnet_config {
    int depth; /* 18 or 50 */
    int64_t batch;
    int64_t side;
    int64_t norm_group;
    float *pixels; /* resnet_open makes these two */
    int32_t *labels;
} resnet_config;

extern const yk_optimizer_options resnet_optimizer;

/* Records the step on these inputs. */
void resnet_minimize(trainer *t, const resnet_config *config, yk_tensor pictures, yk_tensor labels);

/* Makes a batch, and opens a trainer that repeats the step on it. Both need resnet_close, after a
 * failure too. */
yk_status resnet_open(const session *s, const bench_options *options, resnet_config *config,
                      trainer *t);
void resnet_close(resnet_config *config, trainer *t);

#endif
