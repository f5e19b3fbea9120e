/* Kernels for OpenCL's CPU drivers, where a workgroup is one work-item and loops are vectorised.
 * Their fused work takes a run of neighbours along the last coordinate at a time. generate.h
 * describes the coordinates. */
#ifndef YOKE_KERNELS_WIDE_H
#define YOKE_KERNELS_WIDE_H

#include "kernels/builder.h"
#include "kernels/fused.h"

/* Elements that are evaluated at a time, and stay in the first cache: the shaders' RUN. */
#define WIDE_RUN 1024

/* Elements that repay a work-item. */
#define WIDE_MIN_WORK 16384

/* Not so a driver with a loop limit, such as Rusticl on llvmpipe. */
bool wide_suits(const kernel_target *target);

/* As builder_begin, with shaders/cpu/wide.kernel. */
void wide_begin(builder *b, const kernel_target *target);

/* Defines `float16 load16_name(uint i)` for an operand that builder_input has defined. */
void wide_input(builder *b, const char *name, const view *input);

/* Defines name(coordinates..., uint count, __local const float *values), which stores the results
 * of `count` neighbours. */
void wide_finish(builder *b, const char *name, const fused *work, const int *coordinate_of,
                 int coordinates);

/* Defines name(coordinates..., uint count, __local float *values), which puts result r of
 * neighbour j in values[r * RUN + j]. */
void wide_evaluate(builder *b, const char *name, const fused *work, const int *coordinate_of,
                   int coordinates);

#endif
