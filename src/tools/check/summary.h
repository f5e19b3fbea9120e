/* Statistics of groups of a tensor's elements, in double precision, for the references of
 * reductions, norms and losses. */
#ifndef YOKE_TOOLS_CHECK_SUMMARY_H
#define YOKE_TOOLS_CHECK_SUMMARY_H

#include <yoke/types.h>

#define SUMMARY_MAX_GROUPS 512

/* The tensor is [outer, length, inner], of which the last `outer` may be short. A group has the
 * whole length, and `run` neighbours along `inner`. */
typedef struct grouping {
    size_t length;
    size_t inner;
    size_t run;
} grouping;

typedef struct summary {
    double count;
    double sum;
    double mean;
    double squares;
    double deviations; /* squared, from the mean */
    double least;
    double greatest;
    double winner; /* the first position of the greatest */
    double log_sum_exp;
} summary;

/* A group for each line along an axis, or one for YK_ALL_AXES. */
grouping grouping_along(yk_shape shape, int axis);

size_t grouping_find(grouping g, size_t index);

/* Gives the count of groups. */
size_t summarize(const double *x, size_t count, grouping g, summary *groups);

#endif
