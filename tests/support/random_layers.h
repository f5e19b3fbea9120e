/* Every op, as layers to draw from. They keep the batch's size, and stay small and well
 * conditioned, so that rounding cannot make two runs part. */
#ifndef YOKE_TESTS_RANDOM_LAYERS_H
#define YOKE_TESTS_RANDOM_LAYERS_H

#include "support/random_graphs.h"

#define RANDOM_MAX_BATCH 24

typedef struct random_model {
    yk_context *yk;
    dice dice;
    bool grouped; /* batch norm always has a group size */
    int layers;
} random_model;

/* [B, C, H, W] to another such; [B, F] likewise; [B, F] to a loss. */
yk_tensor random_picture_layer(random_model *m, yk_tensor x);
yk_tensor random_vector_layer(random_model *m, yk_tensor x);
yk_tensor random_head(random_model *m, yk_tensor x);

#endif
