/* Checks that the tests of the ResNets and of GPT-2 share. */
#ifndef YOKE_TESTS_NETWORKS_H
#define YOKE_TESTS_NETWORKS_H

#include "support/runs.h"

/* Reads x in the open step. The recorded entry may have only its first rows. */
void assert_output_matches(const run *r, const char *entry, yk_tensor x);

/* The context has PyTorch's parameters, and each was drawn from the same distribution. */
void assert_initialized_as_pytorch(const run *r, yk_context *yk);

#endif
