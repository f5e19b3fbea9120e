/* The same training, with SGD, momentum and clipping, in a context under test and on one device. */
#ifndef YOKE_TESTS_TWINS_H
#define YOKE_TESTS_TWINS_H

#include "base/text.h"

#include <yoke/yoke.h>

typedef struct twin {
    yk_context *yk;
    yk_optimizer *sgd;
    text notices;
    bool reads; /* the loss, before backward */
} twin;

typedef yk_context *context_opener(int devices, const yk_options *options);
typedef yk_tensor loss_builder(yk_context *yk, int variant, int64_t rows);

void twin_open(twin *r, int devices, yk_options options, const yk_placement_options *placement);
void twin_open_by(context_opener *opener, twin *r, int devices, yk_options options,
                  const yk_placement_options *placement);
void twin_close(twin *r);
yk_status twin_step(twin *r, loss_builder *build, int variant, int64_t rows, float *value);

/* Asserts equal losses, and identical replicas. */
void twins_step(twin *tried, twin *plain, loss_builder *build, int variant, int64_t rows);

/* Within 1e-3 of how far training moved each tensor, plus rounding. Closes both. */
void assert_same_training(twin *tried, twin *plain, loss_builder *build, int variant);

#endif
