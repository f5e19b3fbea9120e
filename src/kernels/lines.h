/* What the kernels that work along the middle axis of tensors [outer, middle, inner] share. */
#ifndef YOKE_KERNELS_LINES_H
#define YOKE_KERNELS_LINES_H

#include "kernels/builder.h"
#include "kernels/fused.h"

/* Lets the macros of shaders/indexing/lines.kernel read an operand with three axes. */
void lines_add_operand(builder *b, const char *name, const view *operand);

/* Ends a kernel that has an invocation for each element of `grid`. `result` has a part axis, then
 * its tensor's three axes. False for lack of memory. */
bool lines_end(builder *b, const char *shader, const uint32_t grid[3], const fused *result,
               launch *built);

#endif
