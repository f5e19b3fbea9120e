/* Appending storages and commands to the lowered program. */
#ifndef YOKE_PLAN_LOWER_EMIT_H
#define YOKE_PLAN_LOWER_EMIT_H

#include "plan/lower/lowerer.h"

int emit_storage(lowerer *state, int device, area where, uint64_t bytes);

/* A new dense piece, in scratch memory. */
piece emit_piece(lowerer *state, int device, const box *b, yk_dtype type);

/* As emit_piece, in another order than row-major. */
piece emit_piece_in(lowerer *state, int device, const box *b, yk_dtype type,
                    const axis_order *order);

/* A new piece of a node, in the order that was chosen for it. Partial results are row-major, as
 * their merges are. */
piece emit_piece_of(lowerer *state, int id, const block *where);

/* Begins fused work over a box, after `lead` further axes of extent 1. */
void emit_begin_fused(fused *work, const box *b, int lead);

/* Takes over a launch for a new action. `built` is what its builder returned. */
void emit_kernel(lowerer *state, int device, bool built, launch *l, double work, uint64_t bytes);

/* Offers the kernel that was emitted last to a bundle, if it suits one; see bundle_member. Work on
 * the batch does not, since each size of batch would make other bundles to compile. */
bool emit_note_small(lowerer *state, const reduce_problem *problem, const fused *source,
                     const fused *work);

/* It runs through the elements in the order of the first output. */
void emit_map(lowerer *state, int device, const fused *given);

/* Copies between two pieces of one extent, on any devices. */
void emit_copy(lowerer *state, const piece *from, const piece *to);

/* The piece itself if it is on the device already, else a copy there. */
piece emit_move(lowerer *state, const piece *from, int device);

/* The piece itself if it is dense from axis `first` on, else a dense copy. */
piece emit_dense(lowerer *state, const piece *from, int first);

/* Gives the outbox storage that the piece is copied to. */
int emit_download(lowerer *state, const piece *from);

/* Copies a staging storage to a dense piece. */
void emit_upload(lowerer *state, int staging, const piece *dense);

/* As emit_copy from another device to a dense piece, through a storage of AREA_BUNDLE that is as
 * large as the target's. */
void emit_bundled(lowerer *state, const piece *from, const piece *to, int bundle);

/* scalars.c: where a scalar node lies on a device, which gets its page on first use. */
piece emit_scalar(lowerer *state, const node *n, int device);

/* inputs.c: uploads a box of a host tensor. */
piece emit_input(lowerer *state, int device, int which, yk_shape shape, yk_dtype type,
                 const box *b);

#endif
