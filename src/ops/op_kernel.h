/* How the planner turns a piece of a node's work into a kernel. */
#ifndef YOKE_OPS_OP_KERNEL_H
#define YOKE_OPS_OP_KERNEL_H

#include "base/box.h"
#include "graph/node.h"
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

typedef struct op_kernel {
    reduce_kind merge; /* how results over parts of a summed axis combine */

    /* The rest is for OP_KERNEL. */
    bool dense_planes;                     /* the operands' last two axes must be dense */
    double (*work)(const op_piece *piece); /* multiply-adds */
    uint32_t (*parts)(const kernel_target *target, const op_piece *piece); /* NULL: one */
    bool (*launch)(const kernel_target *target, const op_piece *piece, const view *operands,
                   const fused *result, launch *built);
    /* An op with the same inputs, attributes and loops, whose result this kernel can store beside
     * its own; or NULL. That op's own kernel then runs only where this one did not, or had parts.
     */
    const op *by_product;
} op_kernel;

#endif
