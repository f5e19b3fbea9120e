/* The input of planning: one computation on the whole batch, as a list of nodes. */
#ifndef YOKE_PLAN_PROGRAM_H
#define YOKE_PLAN_PROGRAM_H

#include "graph/node.h"
#include "plan/layout.h"

/* In place of the number of a node, a task, a term or a storage. */
#define NONE (-1)

typedef enum program_mode {
    PROGRAM_STEP,
    PROGRAM_READ,    /* what it computes is kept, in slots */
    PROGRAM_DRY_RUN, /* as a step, but its updates are thrown away */
} program_mode;

/* The nodes that some results need, inputs first. Leaves are numbered in their order, by kind. */
typedef struct program {
    program_mode mode;
    LIST(node) nodes;
    LIST(layout) layouts; /* of the stored leaves. Their blocks are the first slots, in order. */
    LIST(int) fetches;
    LIST(int) wanted; /* nodes that a read must keep, and so cannot fuse away */
    int scalar_count;
    int micro_batches;
} program;

const node *program_node(const program *p, int id);

/* The node behind any views. */
int program_base(const program *p, int id);

/* The number of micro-batches that the program really runs in. */
int program_micro_batches(const program *p);

/* An int for each node, which starts as NONE. */
int *program_new_marks(const program *p, arena *memory);

#endif
