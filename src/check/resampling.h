/* A plain double-precision reference for resampling, which shares no code with the kernel. */
#ifndef YOKE_CHECK_RESAMPLING_H
#define YOKE_CHECK_RESAMPLING_H

#include "kernels/resample.h"

/* For one plane, in the mode RESAMPLE_BLEND or RESAMPLE_MAXIMA: adds the result to y, and the
 * gradient that dy gives to dx. */
void reference_resampling(const resample_problem *problem, const float *x, const float *dy,
                          double *y, double *dx);

#endif
