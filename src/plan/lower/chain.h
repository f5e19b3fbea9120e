/* Joins a reduction and the kernels that follow it row by row into one (see kernels/rows.h). This
 * works on the kernels of each tile as they are emitted, so any cut that divides a row, and any
 * exchange in between, simply leaves them apart. */
#ifndef YOKE_PLAN_LOWER_CHAIN_H
#define YOKE_PLAN_LOWER_CHAIN_H

#include "kernels/rows.h"
#include "plan/lower/lowerer.h"

/* Emits a stage together with the chain whose result it reads. False if it cannot join one. */
bool chain_extend(lowerer *state, int device, const row_stage *stage, double work);

/* Lets later stages join the reduction that was emitted last. */
void chain_begin(lowerer *state, int device, const row_stage *stage);

/* For each action that is emitted. Once another has used its results, a chain cannot move on. */
void chain_note_action(lowerer *state, const command *c);

/* Whether an earlier kernel that nothing has used yet may run here instead. */
bool chain_can_move(const lowerer *state, int earlier);

/* Emits a kernel that does an earlier one's work too, and drops that one. Gives the new command. */
command *chain_replace(lowerer *state, int earlier, launch *l, double work, uint64_t bytes);

#endif
