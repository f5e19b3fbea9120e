#include "base/differences.h"

#include <float.h>
#include <math.h>

static void evaluate_at(const sampled_function *f, double *argument, double value,
                        double *results) {
    double original = *argument;
    *argument = value;
    f->evaluate(f->user, results);
    *argument = original;
}

static double slope_between(const sampled_function *f, const double *from, const double *to,
                            double distance) {
    double change = 0;
    for (size_t i = 0; i < f->count; i++) {
        change += (to[i] - from[i]) * f->weights[i];
    }
    return change / distance;
}

double differences_central(const sampled_function *f, double *argument, double step) {
    double *below = f->scratch;
    double *above = f->scratch + f->count;
    evaluate_at(f, argument, *argument - step, below);
    evaluate_at(f, argument, *argument + step, above);
    return slope_between(f, below, above, 2 * step);
}

/* Adds to `doubt` a rounding error for each result that has moved. */
static double slope_to_one_side(const sampled_function *f, const double *at_rest, double *argument,
                                double offset, double *doubt) {
    double *results = f->scratch;
    double moved = (float)(*argument + offset);
    double distance = moved - *argument;
    evaluate_at(f, argument, moved, results);
    for (size_t i = 0; i < f->count; i++) {
        if (isfinite(results[i]) && results[i] != at_rest[i]) {
            *doubt += 2 * FLT_EPSILON * fabs(at_rest[i] * f->weights[i] / distance);
        }
    }
    return slope_between(f, at_rest, results, distance);
}

side_slopes differences_on_each_side(const sampled_function *f, const double *at_rest,
                                     double *argument, double step) {
    side_slopes slopes = {0};
    slopes.left = slope_to_one_side(f, at_rest, argument, -step, &slopes.doubt);
    slopes.right = slope_to_one_side(f, at_rest, argument, step, &slopes.doubt);
    return slopes;
}

bool side_slopes_admit(side_slopes slopes, double gradient, double slack) {
    double margin = slack + slopes.doubt;
    return gradient >= fmin(slopes.left, slopes.right) - margin &&
           gradient <= fmax(slopes.left, slopes.right) + margin;
}
