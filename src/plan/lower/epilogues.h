/* Lets a GPU's product do later work on its result in its epilogue, so that the result need not be
 * read again. Fusing has already given it the work that is the result's only user. This adds a
 * second result, such as an activation whose input backward needs too. Or it adds a reduction over
 * the rows: a batch norm's moments, the sums of its gradient, or a bias's gradient.
 *
 * Lowering remembers each product. When it then meets such work, and nothing has used the product
 * yet, it builds the product anew in that work's place. */
#ifndef YOKE_PLAN_LOWER_EPILOGUES_H
#define YOKE_PLAN_LOWER_EPILOGUES_H

#include "ops/op_kernel.h"
#include "plan/lower/merge.h"

/* After a product's kernel, in one part, has been emitted with these arguments. */
void epilogue_open(lowerer *state, const op_piece *part, const view *operands, const fused *result);

/* Tries to have a product do the work of emit_map. */
bool epilogue_add_map(lowerer *state, const fused *map);

/* Tries to have a product reduce `source` over the axes in `reduced`, and to leave the parts in a
 * stack of row-major layers over `output`. */
bool epilogue_add_reduction(lowerer *state, reduce_kind kind, uint32_t reduced, const fused *source,
                            const box *output, stack *parts);

#endif
