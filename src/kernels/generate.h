/* Writes the functions through which a kernel runs its fused work.
 *
 * A kernel sees the work's axes as a few coordinates: `coordinate_of` gives each axis's, and a
 * coordinate counts through its axes in row-major order. For a result [part, N, C, H, W],
 * {0, 1, 2, 3, 3} gives finish(part, n, c, pixel, value). Coordinates must be in range. */
#ifndef YOKE_KERNELS_GENERATE_H
#define YOKE_KERNELS_GENERATE_H

#include "kernels/builder.h"
#include "kernels/fused.h"

/* Whether four neighbours along the last coordinate, from a multiple of 4, are always in range and
 * evenly spaced in every view. */
bool generate_can_vectorize(const fused *work, const int *coordinate_of, int coordinates);

/* Whether that holds for eight neighbours too, and some 16-bit view then moves 128 bits at once. */
bool generate_suits_eights(const fused *work, const int *coordinate_of, int coordinates);

/* Whether eight neighbours are always in range, and are an aligned run in the view with this
 * number. The operands come first, and then the outputs. */
bool generate_has_eights(const fused *work, const int *coordinate_of, int coordinates, int index);

/* Defines finish(coordinates..., float value), which stores the results. With `vectors`, which
 * generate_can_vectorize must allow, it defines finish4(coordinates..., float4 values) instead,
 * for four neighbours along the last coordinate. Without `vectors`, the value is an int if the
 * kernel's own result is i32. */
void generate_finish(builder *b, const fused *work, const int *coordinate_of, int coordinates,
                     bool vectors);

/* Likewise defines finish8(coordinates..., eight_lanes values). If the work has a column reduction,
 * this stores the first result and returns the others, as column_terms. */
void generate_finish_eight(builder *b, const fused *work, const int *coordinate_of,
                           int coordinates);

/* Defines four_lanes evaluate(coordinates...), whose `lane0` has the results as its components.
 * With `vectors`, the other three lanes have those of the neighbours. */
void generate_evaluate(builder *b, const fused *work, const int *coordinate_of, int coordinates,
                       bool vectors);

/* As generate_finish and generate_evaluate, for a kernel with several such functions. */
void generate_named_finish(builder *b, const char *name, const fused *work,
                           const int *coordinate_of, int coordinates, bool vectors);
void generate_named_evaluate(builder *b, const char *name, const fused *work,
                             const int *coordinate_of, int coordinates, bool vectors);

/* For shaders/reductions/rows.kernel: defines four_lanes name(coordinates..., float value,
 * row_registers row), which gives the results as evaluate does. With `stores`, it stores them if
 * row.stores is set. */
void generate_stage(builder *b, const char *name, const fused *work, const int *coordinate_of,
                    int coordinates, bool vectors, bool stores);

#endif
