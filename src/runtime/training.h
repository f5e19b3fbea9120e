/* What a context holds for training beside its parameters, and its part in the life of a step. */
#ifndef YOKE_RUNTIME_TRAINING_H
#define YOKE_RUNTIME_TRAINING_H

#include "base/name_rules.h"
#include "runtime/precision/loss_scaling.h"
#include "state/kept.h"
#include "state/parameters.h"

#include <yoke/optimizer.h>

typedef struct optimizer_link {
    yk_optimizer *optimizer;
    update_tally *tally; /* the optimizer's own */
} optimizer_link;

typedef LIST(optimizer_link) optimizer_list;

typedef struct training_state {
    optimizer_list optimizers; /* in the order of their creation */
    name_rules frozen;
    loss_scaling scaling;
    kept_list kept;
    bool half_loaded; /* a checkpoint failed after it had begun to replace the state */
} training_state;

const training_state *training_of(const yk_context *yk);

/* False for lack of memory. */
bool training_add_optimizer(yk_context *yk, yk_optimizer *optimizer, update_tally *tally);

bool parameter_is_frozen(const yk_context *yk, const parameter *p);

/* Finds a term of `filter` that matches no parameter, buffers aside, that `within` picks. */
bool training_find_idle_term(const yk_context *yk, const char *filter, const char *within,
                             phrase *idle);

/* Whether the open step computes gradients. One that only assigns to buffers does not. */
bool training_step_trains(const yk_context *yk);

/* For when all calls of a step are recorded: makes the last checks, and records what keeps
 * gradients and tensors for later steps. */
void training_finish_recording(yk_context *yk);

/* Whether training_confirm could undo the open step. It cannot if the step creates or frees
 * anything, or chooses where a parameter lives. */
bool training_can_be_taken_back(const yk_context *yk);

/* Counts the open step as if it had succeeded without an overflow; see pending.h. */
void training_commit(yk_context *yk);

/* The verdict's bits for the optimizers that overflowed in the pending step. */
uint32_t training_find_overflows(const yk_context *yk);

/* Takes back the counts of the updates that the pending step skipped. Gives whether an optimizer
 * overflowed, and leaves the loss scale to the caller. */
bool training_confirm(yk_context *yk, bool refused);

yk_status training_check_loaded(const yk_context *yk, yk_failure *failure);

void training_free(yk_context *yk);

#endif
