/* A kernel that is only fused element-wise work. */
#ifndef YOKE_KERNELS_MAP_H
#define YOKE_KERNELS_MAP_H

#include "kernels/fused.h"

/* Below this, vectors gain nothing, and would cost a compilation for each remainder of a batch. */
#define MAP_MIN_VECTOR_ELEMENTS 4096

/* The workgroup size for kernels whose invocations do not cooperate. */
uint32_t map_group_size(const kernel_target *target);

/* Whether the work could have the signs of its one result as a second; see VIEW_SIGNS. */
bool map_can_store_signs(const kernel_target *target, const fused *work);

/* False for lack of memory. */
bool map_launch(const kernel_target *target, const fused *work, launch *built);

#endif
