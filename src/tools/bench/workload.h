/* A matmul or a convolution behind one face: its tensors, its kernel and its reference. */
#ifndef YOKE_TOOLS_BENCH_WORKLOAD_H
#define YOKE_TOOLS_BENCH_WORKLOAD_H

#include "tools/check/reference.h"

typedef struct workload {
    bool convolves;
    matmul_problem matmul;
    bool transposed[2]; /* the matmul's operands lie column by column */
    convolution_problem convolution;
} workload;

/* These are the tensors' storage numbers as well. */
enum { WORKLOAD_FIRST, WORKLOAD_SECOND, WORKLOAD_RESULT };

typedef struct extents {
    int rank;
    uint32_t of[KERNEL_MAX_AXES];
} extents;

size_t extents_elements(const extents *e);

/* Where the view has the element that is number `index` in row-major order. */
size_t extents_address(const extents *e, const view *v, size_t index);

/* Works out the window's output, which the caller leaves out. A stride or dilation of 0 is 1. */
workload workload_of_convolution(convolution_problem problem);

extents workload_extents(const workload *w, int tensor);

/* The result's, after an axis of parts. */
extents workload_part_extents(const workload *w, uint32_t parts);

/* The order in which the target's kernel is fastest with a tensor, less any padding. A matmul's
 * operand is transposed if the workload says so. */
axis_order workload_order(const workload *w, const kernel_target *target, int tensor);

/* A tensor in that order, without gaps. */
view workload_view(const workload *w, const kernel_target *target, int tensor, yk_dtype type);

/* Multiplications and additions, those with padding included. */
double workload_operations(const workload *w);

uint32_t workload_parts(const workload *w, const kernel_target *target);
bool workload_launch(const workload *w, const kernel_target *target, const view *operands,
                     const fused *result, launch *built);

/* The operands are row-major, whatever their views. */
reference_sum workload_reference(const workload *w, const float *first, const float *second,
                                 size_t index);

#endif
