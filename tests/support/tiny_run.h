/* The smallest training that exchanges gradients and keeps optimizer state, for tests that run it
 * thousands of times. Nothing here asserts, so any thread may call it. */
#ifndef YOKE_TESTS_TINY_RUN_H
#define YOKE_TESTS_TINY_RUN_H

#include <yoke/yoke.h>

enum { TINY_FEATURES = 4, TINY_MAX_ROWS = 4096 };

typedef struct tiny_weights {
    float values[TINY_FEATURES];
} tiny_weights;

/* SGD with momentum. */
yk_status tiny_optimizer(yk_context *yk, yk_optimizer **optimizer);

/* Pulls the weights towards rows of which every element is a quarter of its column's number. */
yk_status tiny_step(yk_context *yk, yk_optimizer *optimizer, int64_t rows);

/* Begins and records such a step, which fetches its loss. */
void tiny_record(yk_context *yk, yk_optimizer *optimizer, int64_t rows, float *value);

yk_status tiny_read(yk_context *yk, tiny_weights *weights);

/* By arithmetic in double precision. The batch's size does not matter. */
tiny_weights tiny_expected(int steps);

#endif
