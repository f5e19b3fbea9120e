/* Plain double-precision references, which share no code with the kernels. Each gives one element,
 * so that large results can be sampled. */
#ifndef YOKE_TOOLS_CHECK_REFERENCE_H
#define YOKE_TOOLS_CHECK_REFERENCE_H

#include "kernels/convolution.h"
#include "kernels/matmul.h"

/* The levels of NF4, from appendix E of "QLoRA: Efficient Finetuning of Quantized LLMs". */
extern const double reference_nf4_levels[16];

typedef struct reference_sum {
    double value;
    double squares; /* of its terms */
    uint64_t terms;
} reference_sum;

/* a [batch..., m, k] and b [batch..., k, n] are row-major, and `index` counts through the result in
 * that order. */
reference_sum reference_matmul(const matmul_problem *problem, const float *a, const float *b,
                               size_t index);

/* Likewise, with the operands in the order of convolution_direction. */
reference_sum reference_convolution(const convolution_problem *problem, const float *first,
                                    const float *second, size_t index);

/* How far f32 rounding may move a sum whose terms have random signs, in any order of summation. */
double reference_tolerance(reference_sum sum);

#endif
