/* A plain double-precision reference for resampling, which shares no code with the kernel. */
#ifndef YOKE_TOOLS_CHECK_RESAMPLING_H
#define YOKE_TOOLS_CHECK_RESAMPLING_H

#include "kernels/resample.h"

#include <yoke/windows.h>

/* For one plane, in the mode RESAMPLE_BLEND or RESAMPLE_MAXIMA: adds the result to y, and the
 * gradient that dy gives to dx. */
void reference_resampling(const resample_problem *problem, const float *x, const float *dy,
                          double *y, double *dx);

/* The public op that the problem describes. Any divisor but RESAMPLE_BY_WINDOW selects ceil_mode.
 */
yk_tensor resample_op(yk_tensor x, const resample_problem *problem);

#endif
