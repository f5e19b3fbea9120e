/* Kernels that take each plane of x [N, C, H, W] to one of another size, y [N, C, H', W'], where
 * each element of y draws on a rectangle of x, its footprint. */
#ifndef YOKE_KERNELS_RESAMPLE_H
#define YOKE_KERNELS_RESAMPLE_H

#include "kernels/fused.h"
#include "kernels/window.h"

/* A winner is a position in a plane, held in a float. */
#define RESAMPLE_MAX_WINNER_PLANE (1 << 24)

/* The longest side of a plane, except under RESAMPLE_WINDOW. A float holds every position. */
#define RESAMPLE_MAX_SIDE (1 << 24)

typedef enum resample_footprint {
    RESAMPLE_WINDOW,   /* a rectangle that slides, without dilation */
    RESAMPLE_ADAPTIVE, /* the plane cut evenly, and rounded outwards */
    RESAMPLE_NEAREST,
    RESAMPLE_BILINEAR,
    RESAMPLE_BILINEAR_ALIGNED,
} resample_footprint;

typedef enum resample_mode {
    RESAMPLE_BLEND,   /* y from x: the mean, or the interpolation */
    RESAMPLE_SPREAD,  /* dx from dy: the transpose of that */
    RESAMPLE_MAXIMA,  /* y from x */
    RESAMPLE_WINNERS, /* from x and the maxima: the first position of each, negated */
    RESAMPLE_ROUTE,   /* dx from dy and the winners */
} resample_mode;

/* Which elements of a sliding window count for its mean. */
typedef enum resample_divisor {
    RESAMPLE_BY_WINDOW,
    RESAMPLE_BY_PADDED_INPUT, /* not those that hang over the end of the padding */
    RESAMPLE_BY_INPUT,
} resample_divisor;

/* Only RESAMPLE_WINDOW reads the divisor, and more of the window than its input and output. */
typedef struct resample_problem {
    resample_footprint footprint;
    resample_mode mode;
    window window;
    resample_divisor divisor;
} resample_problem;

/* Whether the result has the planes of x. */
bool resample_goes_back(resample_mode mode);

/* The most elements that one of the result looks at. */
uint64_t resample_terms(const resample_problem *problem);

/* As matmul_parts. Those of maxima and of winners merge by their maximum. */
uint32_t resample_parts(const resample_problem *problem);

/* The operands may have any strides. `result` has a part axis, then the four of its
 * tensor. False for lack of memory. */
bool resample_launch(const kernel_target *target, const resample_problem *problem,
                     const view *operands, const fused *result, launch *built);

#endif
