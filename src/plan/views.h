/* The geometry of reshape, permute and slice. `n` is the view, and `input` what it views. */
#ifndef YOKE_PLAN_VIEWS_H
#define YOKE_PLAN_VIEWS_H

#include "graph/node.h"
#include "plan/piece.h"

/* A box of the input that holds all of box `b` of the view. */
box view_source_box(const node *n, const node *input, const box *b);

/* A box of a reshape or a permutation that holds all of box `b` of its input. */
box view_covering_box(const node *n, const node *input, const box *b);

/* Sets the view of `result` from the piece of its source box. False if strides cannot express it,
 * which they always can for a dense source. */
bool view_apply(const node *n, const node *input, const piece *source, piece *result);

/* The reverse, for a reshape or a permutation: sets the view of a box of the input from the piece
 * of its covering box. */
bool view_undo(const node *n, const node *input, const piece *source, piece *result);

/* The view's axis that holds each part of an axis of the input as the same part of its own, be it
 * finer or coarser; or -1. */
int view_follow_axis(const node *n, const node *input, int axis);

/* Turns a cut of the input into one through `b`. False if it is no plane there. */
bool view_map_cut(const node *n, const node *input, const box *b, cut *at);

#endif
