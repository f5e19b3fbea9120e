/* The passes of rewrite_program, in their order. Only this folder uses them. */
#ifndef YOKE_PLAN_REWRITE_PASSES_H
#define YOKE_PLAN_REWRITE_PASSES_H

#include "plan/rewrite/rewrite.h"

/* The node of the given program that a node of the expanded program computes, or helps to. */
typedef struct node_origin {
    int source;
    bool is_intermediate; /* as in a note */
} node_origin;

typedef struct expanded_program {
    program program;
    LIST(node_origin) origins; /* for each node; empty if the program is the given one */
} expanded_program;

/* long_attention.c: replaces each attention that is too long for some device by two passes. */
expanded_program expand_long_attention(const machine *m, const program *given, arena *memory);

/* classes.c: gives a note for each node, with its source and its part in the passes over classes.
 */
const note *find_class_passes(const machine *m, const program *p, arena *memory);

/* Whether a node reads this input of its own a tile of classes at a time. */
bool classes_walks_with(const program *p, const note *notes, int id, int input);

/* repeat.c: writes a new program to `result`, and gives the notes of its nodes. */
note *repeat_nodes(const program *source, const note *notes, arena *memory, program *result);

/* fuse.c: gives the tasks, and notes the by-products. */
task_list fuse_tasks(const machine *m, const program *p, note *notes, arena *memory);

#endif
