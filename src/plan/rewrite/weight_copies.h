/* In a 16-bit run, a weight that products read has a 16-bit copy on the devices, which outlives the
 * step. These passes make a program use such copies; runtime/precision/copies.c owns them. */
#ifndef YOKE_PLAN_REWRITE_WEIGHT_COPIES_H
#define YOKE_PLAN_REWRITE_WEIGHT_COPIES_H

#include "plan/plan.h"

/* For each stored leaf, sets `casts` to a node that rounds the whole leaf to `type` for a product,
 * or to -1. */
void weight_copies_find_casts(const program *p, yk_dtype type, int *casts);

/* What a program does with a stored value. */
typedef struct weight_use {
    bool updated;
    bool rounded; /* it is cast to the run's type */
    bool exposed; /* something reads it in f32, other than element-wise work for an update */
} weight_use;

/* One for each stored leaf. */
weight_use *weight_copies_find_uses(const program *p, yk_dtype type, arena *memory);

typedef struct weight_copy {
    const layout *layout; /* NULL for a leaf without a copy */
    bool stale; /* the program must gather it from the owners of its weight before it reads it */
} weight_copy;

/* Starts as {0}, and can be given to weight_copies_rewrite again, which reuses its memory. */
typedef struct copied_program {
    program program;   /* its layouts share their blocks with those that were given */
    LIST(int) sources; /* for each node, the source's node that it is, or that it is a copy of */
    LIST(int) places;  /* for each node of the source, the node that has its value */
} copied_program;

/* `copies` has an entry for each stored leaf of `source`. Each copy becomes the leaf after its
 * weight, and replaces the weight's casts to `type`. An update of the weight writes it too, unless
 * only the owners hold that weight. False for lack of memory. */
bool weight_copies_rewrite(const program *source, yk_dtype type, const weight_copy *copies,
                           copied_program *result);

void copied_program_free(copied_program *p);

/* Appends three nodes that fill a copy from its weight, which is the node `weight` of `source`: the
 * leaves of the weight and of the copy, and an update. False for lack of memory. */
bool weight_copies_add_refresh(program *refresh, const program *source, int weight, yk_dtype type,
                               const layout *copy);

#endif
