/* Seeded random models, for property tests. */
#ifndef YOKE_TESTS_RANDOM_GRAPHS_H
#define YOKE_TESTS_RANDOM_GRAPHS_H

#include <yoke/yoke.h>

typedef struct dice {
    uint64_t seed;
    uint64_t throws;
} dice;

/* From `low` to `high`, both included. */
int dice_throw(dice *d, int low, int high);

/* Records the loss of a model and a batch that depend on the seed alone. Its layers are in the
 * scopes "layer0", "layer1", ... and "head". With an even seed, batch norm has groups. */
yk_tensor random_loss(yk_context *yk, uint64_t seed);

/* The variable YOKE_TEST_ROUNDS, else `usual`. */
int random_rounds(int usual);

#endif
