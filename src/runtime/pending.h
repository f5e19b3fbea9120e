/* The step that has ended, but whose verdict (see verdict.h) the host has not taken in yet.
 *
 * The host commits a step as if all had gone well, so that it can record the next one. Confirming
 * the step later takes back the counts of an update that overflowed, or all that a refused step
 * changed. yk_step_end confirms its step at once, and yk_step_end_deferred leaves that to the next
 * call that ends a step or needs the state. */
#ifndef YOKE_RUNTIME_PENDING_H
#define YOKE_RUNTIME_PENDING_H

#include "runtime/indices.h"
#include "runtime/precision/loss_scaling.h"
#include "state/parameters.h"

typedef struct pending_step {
    bool exists;
    uint32_t doubts;          /* the bits that its verdict may have */
    computed_indices indices; /* that it has fetched, for the words of a refusal */

    /* What it has changed beside the parameters' own records. */
    loss_scaling earlier_scaling;
    uint64_t earlier_training_steps;
    uint64_t samples[YK_MAX_DEVICES];

    yk_failure refusal; /* of a deferred step, until a call has reported it */
    uint64_t finished_steps;
} pending_step;

/* The bits that the pending step's verdict may have; 0 if there is no such step. */
uint32_t pending_doubts(const yk_context *yk);

/* Waits for the pending step's verdict if `bits` are among its doubts, and gives those of them that
 * it has. This changes no state, so one rank may ask alone. */
uint32_t pending_peek(const yk_context *yk, uint32_t bits);

/* Makes the open step the pending one, and applies its effects on the host. No step may be pending.
 */
void pending_commit(yk_context *yk);

/* Takes in the verdict of the pending step, if there is one, whose fetches must have been written.
 * The open step's numbers are corrected, and a refusal is held until it is reported. */
void pending_confirm(yk_context *yk);

/* Waits for the pending step's fetches, and then confirms it. It fails only if a device has. */
yk_status pending_settle(yk_context *yk, yk_failure *failure);

/* Gives the refusal that is held, if there is one, and forgets it. */
yk_status pending_take_refusal(yk_context *yk, yk_failure *failure);

void pending_free(pending_step *p);

#endif
