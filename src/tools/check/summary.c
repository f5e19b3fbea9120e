#include "tools/check/summary.h"

#include "base/shape.h"

#include <math.h>
#include <yoke/ops.h>

grouping grouping_along(yk_shape shape, int axis) {
    if (axis == YK_ALL_AXES) {
        return (grouping){(size_t)shape_elements(shape), 1, 1};
    }
    return (grouping){(size_t)shape.dims[axis], (size_t)shape_span(shape, axis + 1, shape.rank), 1};
}

size_t grouping_find(grouping g, size_t index) {
    return index / (g.length * g.inner) * (g.inner / g.run) + index % g.inner / g.run;
}

static void take(summary *s, double value) {
    if (value > s->greatest) {
        s->greatest = value;
        s->winner = s->count;
    }
    s->least = fmin(s->least, value);
    s->sum += value;
    s->squares += value * value;
    s->mean = s->sum / ++s->count;
}

size_t summarize(const double *x, size_t count, grouping g, summary *groups) {
    size_t group_count = grouping_find(g, count - 1) + 1;
    for (size_t i = 0; i < group_count; i++) {
        groups[i] = (summary){.least = INFINITY, .greatest = -INFINITY};
    }
    for (size_t i = 0; i < count; i++) {
        take(&groups[grouping_find(g, i)], x[i]);
    }
    for (size_t i = 0; i < count; i++) {
        summary *s = &groups[grouping_find(g, i)];
        s->deviations += (x[i] - s->mean) * (x[i] - s->mean);
        s->log_sum_exp += exp(x[i] - s->greatest);
    }
    for (size_t i = 0; i < group_count; i++) {
        groups[i].log_sum_exp = groups[i].greatest + log(groups[i].log_sum_exp);
    }
    return group_count;
}
