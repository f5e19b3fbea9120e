/* The runtime's share of a checkpoint: what a run needs, beside its tensors and optimizers, to go
 * on bit for bit. Failures are the context's. */
#ifndef YOKE_RUNTIME_RESUMING_H
#define YOKE_RUNTIME_RESUMING_H

#include "state/kept.h"
#include "state/parameters.h"

typedef struct run_position {
    uint64_t seed;
    uint64_t random_step;
    double loss_scale;
    int64_t good_steps;
    uint64_t devices;    /* a hash of those that the shares were timed on */
    int64_t share_count; /* 0 if they were not */
    double shares[YK_MAX_DEVICES];
} run_position;

run_position resuming_position(const yk_context *yk);

/* The placement, the kernels' settings and the weights' types in their files as JSON text, which
 * the caller frees. NULL if they cannot be written. */
char *resuming_choices(const yk_context *yk);

/* A load calls the rest in this order. From resuming_begin until resuming_end, the context counts
 * as half loaded, and refuses to step or to save. */

/* Drops the kept tensors, the gathered gradients and the optimizers' state, and goes to a position.
 */
yk_status resuming_begin(yk_context *yk, const run_position *position);

/* Notes that a parameter comes from the checkpoint `path`, and whether the saved run had used it.
 */
void resuming_note_source(yk_context *yk, parameter *p, const char *path, bool used);

/* As kept_create, on the context's devices. */
yk_status resuming_add_kept(yk_context *yk, const char *name, const kept_form *form,
                            stored **value);

/* Call once the tensors are written. Choices that were made for other devices are ignored. */
yk_status resuming_adopt_choices(yk_context *yk, const char *choices);

void resuming_end(yk_context *yk);

#endif
