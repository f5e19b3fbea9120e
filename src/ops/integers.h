/* Exact reductions of i32 tensors. `reduced` has a bit for each axis, and these keep an extent
 * of 1.
 */
#ifndef YOKE_OPS_INTEGERS_H
#define YOKE_OPS_INTEGERS_H

#include "ops/build.h"

int build_integer_max(graph *g, int x, int32_t reduced);
int build_integer_min(graph *g, int x, int32_t reduced);

/* Wraps round, modulo 2^32. The step fails if one of the axes has more than 2^24 elements. */
int build_integer_sum(graph *g, int x, int32_t reduced);

#endif
