/* What the kernels with cooperative matrices share: shaders/common/matrix.kernel. */
#ifndef YOKE_KERNELS_MATRIX_H
#define YOKE_KERNELS_MATRIX_H

#include "kernels/builder.h"

/* The setting of either matrix knob that keeps its kernels out. The default has them on GPUs, and
 * the later settings on any device. */
#define MATRIX_OFF 1

#define MATRIX_CHUNK 8 /* elements that move together */
#define MATRIX_CHUNK_BYTES 16
#define MATRIX_MAX_SUBGROUPS 8

/* Whether the target has matrices, and this knob lets kernels use them. */
bool matrix_is_used(const kernel_target *target, kernel_knob knob);

/* Of a tile in shared memory with so many lines of 16-bit elements. */
uint32_t matrix_tile_bytes(uint32_t lines, uint32_t width);

/* Defines the target's matrices, includes matrix.kernel, and pins the launch's subgroups. */
void matrix_add(builder *b);

#endif
