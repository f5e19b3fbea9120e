/* Small models whose gradients are known, for the tests of optimizers and checkpoints. */
#ifndef YOKE_TESTS_TRAINING_H
#define YOKE_TESTS_TRAINING_H

#include "support/contexts.h"
#include "support/testing.h"

/* The test's state is a context on two devices. */
#define ON_TWO(test) cmocka_unit_test_setup_teardown(test, open_two, close_context)
int open_two(void **state);
int close_context(void **state);

yk_optimizer *create_optimizer(yk_context *yk, const yk_optimizer_options *options);
yk_optimizer *sgd(yk_context *yk, double rate, const char *filter);

/* A parameter [1] that starts at 1. */
yk_tensor unit_weight(yk_context *yk, const char *name);

/* Its gradient for such a weight is `slope`, from a batch of two. */
yk_tensor linear_loss(yk_tensor w, float slope);

/* Its gradient for w is the sum of the rows. */
yk_tensor rows_loss(yk_tensor w, const float *rows, int64_t count);

void assert_value(yk_context *yk, const char *name, double expected);
void assert_values(yk_context *yk, const char *name, const float *expected, size_t count);

/* Ends the step, which must fail with these words, and begins another. */
void assert_refused(yk_context *yk, const char *words);

#endif
