/* A matmul, a convolution or an attention that runs alone on a runner, without the planner. The
 * check of a device's matrix kernels, yoke tune, yoke bench and the kernels' tests all launch their
 * kernels through this. */
#ifndef YOKE_DEVICES_WORKLOAD_H
#define YOKE_DEVICES_WORKLOAD_H

#include "devices/runner.h"
#include "kernels/attention.h"
#include "kernels/convolution.h"
#include "kernels/matmul.h"

typedef enum workload_kind {
    WORKLOAD_MATMUL,
    WORKLOAD_CONVOLUTION,
    WORKLOAD_ATTENTION
} workload_kind;

typedef struct workload {
    workload_kind kind;
    matmul_problem matmul;
    bool transposed[2]; /* the matmul's operands lie column by column */
    convolution_problem convolution;
    attention_problem attention; /* of one sample, with as many keys as queries, all equally wide */
} workload;

/* The tensors, whose numbers are those of their storages as well. Attention's first operand holds
 * the queries and then the values, and its second the keys and then the result's gradient. */
enum {
    WORKLOAD_FIRST,
    WORKLOAD_SECOND,
    WORKLOAD_RESULT,
    WORKLOAD_PARTS,      /* the result's, if the kernel cuts its sums */
    WORKLOAD_BY_PRODUCT, /* attention's; it has no elements if the mode has none */
    WORKLOAD_SAVED,      /* what attention's gradients read: the statistics, and then the deltas */
    WORKLOAD_STORAGES    /* the first storage that is free for the caller */
};

typedef struct extents {
    int rank;
    uint32_t of[KERNEL_MAX_AXES];
} extents;

size_t extents_elements(const extents *e);

/* Where the view has the element that is number `index` in row-major order. */
size_t extents_address(const extents *e, const view *v, size_t index);

/* Works out the window's output, which the caller leaves out. A stride or dilation of 0 is 1. */
workload workload_of_convolution(convolution_problem problem);

/* For any tensor but WORKLOAD_PARTS. */
extents workload_extents(const workload *w, int tensor);

size_t workload_elements(const workload *w, int tensor);

/* The result's, after an axis of parts. */
extents workload_part_extents(const workload *w, uint32_t parts);

/* The order in which the target's kernel is fastest with a tensor, less any padding. A matmul's
 * operand is transposed if the workload says so. */
axis_order workload_order(const workload *w, const kernel_target *target, int tensor);

/* A tensor in that order, without gaps. */
view workload_view(const workload *w, const kernel_target *target, int tensor, yk_dtype type);

/* Multiplications and additions, those with padding or hidden keys included. */
double workload_operations(const workload *w);

uint32_t workload_parts(const workload *w, const kernel_target *target);

/* For a caller that lays out the two operands and the result itself. False for lack of memory. */
bool workload_launch(const workload *w, const kernel_target *target, const view *operands,
                     const fused *result, launch *built);

/* Stores row-major values in the type and the order of a view that workload_view gave. */
yk_status workload_store(const workload *w, runner *r, const view *tensor, const float *values,
                         yk_failure *failure);

/* Fills all that a kernel with at most so many parts writes with NaN, so that an element that it
 * leaves out shows. `result` is the storage for the result, which is usually WORKLOAD_RESULT. */
yk_status workload_clear(const workload *w, runner *r, uint32_t parts, int result,
                         yk_failure *failure);

/* Appends the target's kernel for two stored operands to a sequence, and then the merging of its
 * parts, if it has any. The storages must have their sizes already. */
yk_status workload_build(const workload *w, const runner *r, const kernel_target *target,
                         const view *operands, int result, sequence *j, yk_failure *failure);

#endif
