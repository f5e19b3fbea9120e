/* The passes of rewrite_program, in their order. Only this folder uses them. */
#ifndef YOKE_PLAN_REWRITE_PASSES_H
#define YOKE_PLAN_REWRITE_PASSES_H

#include "plan/rewrite/rewrite.h"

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
