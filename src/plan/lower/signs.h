/* A ReLU's gradient asks of the ReLU's result only which elements are positive. On a GPU, the
 * kernel that stores the result therefore stores a bit for each element too, and backward reads
 * those. */
#ifndef YOKE_PLAN_LOWER_SIGNS_H
#define YOKE_PLAN_LOWER_SIGNS_H

#include "plan/lower/emit.h"

/* After the kernel of this element-wise work has been emitted. */
void signs_note_map(lowerer *state, const fused *work);

/* Makes the work read signs in place of each operand of which it needs no more, where the kernel
 * that wrote that operand can store them. */
void signs_substitute(lowerer *state, fused *work);

#endif
