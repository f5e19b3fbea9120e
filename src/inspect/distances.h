/* How far apart the two results of a probe are, and how far f32 rounding could move them. */
#ifndef YOKE_INSPECT_DISTANCES_H
#define YOKE_INSPECT_DISTANCES_H

#include "runtime/probes.h"

typedef struct distance {
    double difference; /* the L2 norm, relative to that of the one-device result */
    double tolerance;  /* in f32 */
    double scale;      /* the root mean square to which the difference is relative */
    bool follows_backward;
    bool is_nearly_zero; /* it was measured against a floor, not against the result */
    bool overflowed;     /* gradients overflow at the loss scale, so the difference means nothing */
} distance;

/* Compares `together` with `alone`, and writes a distance for each probe. */
void distances_measure(yk_context *yk, const probe_list *probes, distance *distances);

#endif
