/* Turns a convolution of volumes [B, C, D, H, W] into one of planes. The depth joins the batch, and
 * the window's depth joins the channels, so the weight only has to be reshaped. */
#ifndef YOKE_OPS_VOLUMES_H
#define YOKE_OPS_VOLUMES_H

#include "ops/sliding.h"

/* The planes that each position of the window meets: [B D', C KD, H, W]. */
int volume_unfold(graph *g, int x, const slide_axis *depth);

/* The transpose of that, from [B D, O KD, H', W'] to [B, O, D', H', W']. */
int volume_fold(graph *g, int planes, const slide_axis *depth);

/* These turn [B, C, D, H, W] into [B D, C, H, W], and back. */
int volume_to_planes(graph *g, int x);
int volume_from_planes(graph *g, int planes, int64_t depth);

#endif
