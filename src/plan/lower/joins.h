/* Lowers a concatenation. On a GPU, a part that nothing else uses is computed in its place in the
 * whole, so that no kernel copies it. */
#ifndef YOKE_PLAN_LOWER_JOINS_H
#define YOKE_PLAN_LOWER_JOINS_H

#include "plan/lower/emit.h"

/* Gives, for each node, its user if it has exactly one use; else a negative number. */
const int *find_only_users(const program *p, arena *memory);

/* A new piece for a node to be computed into: within a concatenation if it can be, and else as
 * emit_piece_of gives it. */
piece joins_place_result(lowerer *state, int id, const block *where);

/* Gives a tile of a concatenation, after copying whatever is not in its place yet. */
piece joins_lower_tile(lowerer *state, int id, const block *tile);

#endif
