/* The first stage of planning. It changes what is computed, but not yet where: it repeats the nodes
 * that are cheaper to compute again than to keep, chooses each value's order in memory, and fuses
 * the nodes into tasks. */
#ifndef YOKE_PLAN_REWRITE_REWRITE_H
#define YOKE_PLAN_REWRITE_REWRITE_H

#include "kernels/fused.h"
#include "plan/program.h"
#include "plan/workspace.h"

/* The nodes that feed an expression's operands. */
typedef struct recipe {
    expression expression;
    int operands[EXPRESSION_MAX_OPERANDS];
} recipe;

/* What rewriting has learnt of a node. Axes, loops and nodes are NONE where there is none. */
typedef struct note {
    int source;           /* the node of the given program that it is, or repeats */
    bool is_intermediate; /* it only helps to compute its source, and has another value */

    int class_axis; /* if it is transient; see classes.c */
    int class_loop; /* if it is transient, or reads what is */
    int pass;       /* over the classes, in which it is computed */
    int split_axis; /* see plan/division.h */
    int split_loop;
    int by_product; /* the node whose result its kernel stores as well */
    bool is_by_product;
} note;

/* A reduction or a kernel, with the element-wise work that is fused before and after it; or such
 * work alone. */
typedef struct task {
    int node;      /* that it computes */
    int anchor;    /* the reduction or the kernel, or NONE */
    recipe source; /* a reduction's terms */
    recipe result;
} task;

typedef LIST(task) task_list;

typedef struct rewritten_program {
    const machine *machine; /* that it is meant for */
    program program;
    int source_count;         /* of the given program's nodes */
    const note *notes;        /* for each node */
    const axis_order *orders; /* for each node, on the devices that take orders */
    task_list tasks;          /* each after those that it reads */
} rewritten_program;

/* The result lives in the workspace, and points to the machine and to the program's layouts. */
rewritten_program rewrite_program(workspace *space, const machine *m, const program *given);

/* The order in which a device holds the complete pieces that it makes of a node. */
axis_order rewritten_order(const rewritten_program *r, int id, int device);

/* Into how many tiles of classes each device cuts a transient node. */
int rewritten_class_tiles(const rewritten_program *r, int id);

#endif
