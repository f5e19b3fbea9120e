/* Dynamic loss scaling: see yk_loss_scaling_options. */
#ifndef YOKE_RUNTIME_PRECISION_LOSS_SCALING_H
#define YOKE_RUNTIME_PRECISION_LOSS_SCALING_H

#include <yoke/types.h>

#define LOSS_SCALE_MIN 0x1p-14
#define LOSS_SCALE_MAX 0x1p40

typedef struct loss_scaling {
    double scale; /* 0 while scaling is off */
    int64_t growth_steps;
    int64_t good_steps; /* since the scale last changed */
    bool floor_reported;
} loss_scaling;

/* Scaling finds an overflow by the infinities and NaNs that reach the gradients, and Vulkan lets a
 * compiler assume that there are none. So while scaling is on, kernels ask to preserve them where
 * the device offers that. Call this when the machine is new, or scaling has changed. */
void loss_scaling_aim_kernels(yk_context *yk);

/* The node times the scale, and divided by it. While scaling is off, both give the node itself. */
int loss_scaling_apply(yk_context *yk, int id);
int loss_scaling_remove(yk_context *yk, int id);

/* After a step that made or skipped an update. */
void loss_scaling_advance(yk_context *yk, bool overflowed);

#endif
