/* Reductions that other ops are made of. `reduced` has a bit for each axis, and these keep an
 * extent of 1. */
#ifndef YOKE_OPS_REDUCTIONS_H
#define YOKE_OPS_REDUCTIONS_H

#include "ops/build.h"

#define MAX_EXACT_POSITION (1 << 24) /* in f32 */

extern const op op_max;

/* The bits of one axis, or of YK_ALL_AXES. The step fails if there is no such axis. */
int32_t build_axis_bits(graph *g, int x, int axis);

/* The elements that go into each result. */
int64_t reduced_count(yk_shape shape, int32_t reduced);

int build_mean(graph *g, int x, int32_t reduced);

typedef struct moments {
    int mean;
    int squares; /* the sum of squared distances from the mean */
} moments;

/* The log-sum-exp is the sum of these two. Large terms would round the rest away, so subtract the
 * peak from them first. */
typedef struct log_sum {
    int peak;
    int rest;
} log_sum;

/* Each of these takes one pass and one exchange between devices, and needs an axis to reduce. */
moments build_moments(graph *g, int x, int32_t reduced);
log_sum build_log_sum(graph *g, int x, int32_t reduced);
void build_two_sums(graph *g, int a, int b, int32_t reduced, int sums[2]);

#endif
