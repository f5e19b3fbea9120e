/* How the planner turns a piece of a node's work into a kernel. */
#ifndef YOKE_OPS_OP_KERNEL_H
#define YOKE_OPS_OP_KERNEL_H

#include "base/box.h"
#include "graph/node.h"
#include "kernels/axis_order.h"
#include "kernels/reduce.h"

/* What an element of work that is bound by memory counts as, in multiply-adds. */
#define ELEMENT_WORK 32

/* The parts of its tensors that one kernel works on. */
typedef struct op_piece {
    const node *node;
    box inputs[NODE_MAX_INPUTS];
    box output;
    /* For `launch` alone: where to store the op's by-product for the same loops, or NULL. */
    const view *by_product;
} op_piece;

/* How a kernel wants one of its tensors to lie in memory. */
typedef struct tensor_need {
    enum {
        NEED_NOTHING,
        NEED_ALIGNED_ROWS, /* it takes any strides, and is faster if each row starts a run */
        NEED_DENSE_PLANES, /* the last two axes are row-major, without gaps */
        NEED_ORDER,        /* the order's innermost axis is dense, and aligned if it is padded */
    } kind;
    axis_order order;
} tensor_need;

/* In place of an operand's number: the result, and the parts that are merged into it. */
enum { OP_RESULT = -1, OP_PARTS = -2 };

typedef struct op_kernel {
    reduce_kind merge; /* how results over parts of a summed axis combine */

    /* The rest is for OP_KERNEL. */
    /* NULL if it takes any strides. A kernel stores a result in any order, if more slowly. */
    tensor_need (*need)(const kernel_target *target, const op_piece *piece, int tensor);
    bool is_product;       /* `launch` may be given further results, or a column_reduction */
    bool follows_operands; /* it is fastest if its result lies in the order of its operands */
    double (*work)(const op_piece *piece); /* multiply-adds */
    /* How many of an operand's elements it reads; NULL if that is all of them. */
    uint64_t (*elements_read)(const op_piece *piece, int operand);
    uint32_t (*parts)(const kernel_target *target, const op_piece *piece); /* NULL: one */
    bool (*launch)(const kernel_target *target, const op_piece *piece, const view *operands,
                   const fused *result, launch *built);
    /* An op with the same inputs, attributes and loops, whose result this kernel can store beside
     * its own; or NULL. That op's own kernel then runs only where this one did not, or had parts.
     */
    const op *by_product;
    bool (*has_by_product)(const kernel_target *target); /* NULL: on every target */
} op_kernel;

static inline tensor_need op_tensor_need(const kernel_target *target, const op_piece *part,
                                         int tensor) {
    const op_kernel *kernel = part->node->op->kernel;
    return kernel->need ? kernel->need(target, part, tensor) : (tensor_need){NEED_NOTHING};
}

#endif
