/* Appending storages and commands to the plan that is being built. */
#ifndef YOKE_PLAN_LOWER_EMIT_H
#define YOKE_PLAN_LOWER_EMIT_H

#include "plan/planner.h"

int emit_storage(planner *p, int device, area where, uint64_t bytes);

/* A new dense piece, in scratch memory. */
piece emit_piece(planner *p, int device, const box *b, yk_dtype type);

/* As emit_piece, in another order than row-major. */
piece emit_piece_in(planner *p, int device, const box *b, yk_dtype type, const axis_order *order);

/* A new piece of a node, in the order that was chosen for it. Partial results are row-major, as
 * their merges are. */
piece emit_piece_of(planner *p, int id, const block *where);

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

/* Begins fused work over a box, after `lead` further axes of extent 1. */
void emit_begin_fused(fused *work, const box *b, int lead);

/* These take over a launch, for a command or for a new action. `built` is what its builder
 * returned. */
void emit_adopt_launch(planner *p, command *c, bool built, launch *l);
void emit_kernel(planner *p, int device, bool built, launch *l, double work, uint64_t bytes);

/* Offers the kernel that was emitted last to a bundle, if it suits one; see bundle_member. Work on
 * the batch does not, since each size of batch would make other bundles to compile. */
bool emit_note_small(planner *p, const reduce_problem *problem, const fused *source,
                     const fused *work);

/* It runs through the elements in the order of the first output. */
void emit_map(planner *p, int device, const fused *given);

/* Copies between two pieces of one extent, on any devices. */
void emit_copy(planner *p, const piece *from, const piece *to);

/* The piece itself if it is on the device already, else a copy there. */
piece emit_move(planner *p, const piece *from, int device);

/* The piece itself if it is dense from axis `first` on, else a dense copy. */
piece emit_dense(planner *p, const piece *from, int first);

/* Gives the outbox storage that the piece is copied to. */
int emit_download(planner *p, const piece *from);

/* Copies a staging storage to a dense piece. */
void emit_upload(planner *p, int staging, const piece *dense);

/* As emit_copy from another device to a dense piece, through a storage of AREA_BUNDLE that is as
 * large as the target's. */
void emit_bundled(planner *p, const piece *from, const piece *to, int bundle);

/* inputs.c: uploads a box of a host tensor. */
piece emit_input(planner *p, int device, int which, yk_shape shape, yk_dtype type, const box *b);

#endif
