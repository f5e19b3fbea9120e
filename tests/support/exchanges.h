/* Checks of the exchange of gradients in bf16, on one host or over ranks. */
#ifndef YOKE_TESTS_EXCHANGES_H
#define YOKE_TESTS_EXCHANGES_H

#include <yoke/yoke.h>

enum { EXCHANGED = 10 * 8192 + 3 }; /* enough for a shard on each of ten devices; one is odd */

/* A row of EXCHANGED for each device, of sizes far beyond f16's range. The caller frees them. */
float *exchanged_terms(const yk_context *yk);

/* Takes a step of SGD that adds the sum of the rows to "w", which starts at 0. Asserts that
 * replicas are identical, and gives "w", which the caller frees. */
float *exchange_terms(yk_context *yk, const float *terms);

/* Asserts that such a sum is within what rounding to bf16 `hops` times allows, and beyond f32's. */
void assert_rounded_on_the_way(yk_context *yk, int hops);

#endif
