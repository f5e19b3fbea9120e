/* The open step: recording its effects on stored values, and planning it without running it. A call
 * that records fails the step if host memory runs out. */
#ifndef YOKE_RUNTIME_STEP_H
#define YOKE_RUNTIME_STEP_H

#include "runtime/execute.h"

/* The node that stands for a stored value in the open step. */
int step_leaf(yk_context *yk, stored *s);

#define STEP_UPDATE_MAX_VALUES 3

/* Has the step replace a few stored values of one shape and one set of owners. Only the first
 * may have replicas. */
void step_update(yk_context *yk, int count, stored *const *targets, const int *values);

/* Has the step's end write a node's value to `data`. */
void step_fetch(yk_context *yk, int id, void *data);

/* The fetches and updates that the step has recorded so far. It is valid until the next is added.
 */
demand step_demand(const yk_context *yk, program_mode mode);

/* Makes the executor's program the one that the step's end would run now. `to_run` also checks
 * indices and settles the shares. Failures are reported, under the name of the public `call`. */
yk_status step_preview(yk_context *yk, const char *call, bool to_run);

/* Builds the plan that the step's end would run now, which the caller destroys. It fails as
 * step_preview does. */
yk_status step_plan(yk_context *yk, const char *call, plan **built);

/* Runs the recorded updates and closes the step without counting it, so that no counter or random
 * stream moves. The parameters that it created stay if it succeeds. Failures are reported. */
yk_status step_end_uncounted(yk_context *yk);

/* Waits for the verdict on a deferred step, so that the open step can run in parts. If that step
 * was refused, the open step fails with its refusal. */
void step_settle_earlier(yk_context *yk);

/* Closes the open step, if there is one, without running it. */
void step_abandon(yk_context *yk);

#endif
