/* A block of a value together with its place in a storage. */
#ifndef YOKE_PLAN_PIECE_H
#define YOKE_PLAN_PIECE_H

#include "kernels/fused.h"
#include "plan/layout.h"

/* Some of a value, and where it lies. */
typedef struct piece {
    block block;
    view view; /* a stride for each axis of the tensor */
} piece;

/* The part `b` of a piece that contains it. */
piece piece_within(const piece *whole, const box *b);

/* Whether the axes from `first` on are in row-major order, without gaps. */
bool piece_is_dense(const piece *x, int first);

/* The order of its strides. */
axis_order piece_order(const piece *x);

/* As view_aligned_run. */
uint32_t piece_aligned_run(const piece *x, int axis);

/* The box with its axes in their places. */
box box_in_order(const box *b, const axis_order *order);

/* Writes the extents of a box that fits one storage, as kernels take them. */
void box_narrow_extents(const box *b, uint32_t *extent);

#endif
