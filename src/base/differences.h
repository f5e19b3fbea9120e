/* Finite differences, for checking gradients. The function under test may be a reference on the
 * host, or an op that runs on the devices. */
#ifndef YOKE_BASE_DIFFERENCES_H
#define YOKE_BASE_DIFFERENCES_H

#include <stdbool.h>
#include <stddef.h>

/* A function with `count` results. The slopes are those of the results' weighted sum. The results
 * are subtracted before they are summed, so those that do not move add no rounding error. */
typedef struct sampled_function {
    /* Writes the results for the arguments' current values. */
    void (*evaluate)(void *user, double *results);
    void *user;
    size_t count;
    const double *weights;
    double *scratch; /* has room for twice the results */
} sampled_function;

/* The central difference, for a function in double precision. `argument` is one of the values that
 * the function reads. It is moved by `step` to each side, and then restored. */
double differences_central(const sampled_function *f, double *argument, double step);

typedef struct side_slopes {
    double left;
    double right;
    double doubt; /* how much the rounding of the results may have changed them */
} side_slopes;

/* The slope on each side, for a function in f32. `at_rest` has the results for the unmoved
 * arguments. */
side_slopes differences_on_each_side(const sampled_function *f, const double *at_rest,
                                     double *argument, double step);

/* A true gradient lies between the two slopes, even beside a kink. This allows it to lie outside
 * by `slack` plus the doubt. It is false for a NaN. */
bool side_slopes_admit(side_slopes slopes, double gradient, double slack);

#endif
