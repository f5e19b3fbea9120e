/* The context's side of placement. It gathers what the rules of plan/place need, stores the places
 * that they choose, and tells the user what is worth knowing. */
#ifndef YOKE_RUNTIME_PLACEMENT_PLACEMENT_H
#define YOKE_RUNTIME_PLACEMENT_PLACEMENT_H

#include "plan/place/rules.h"
#include "runtime/execute.h"
#include "runtime/placement/fitting.h"
#include "state/parameters.h"

#include <jansson.h>
#include <yoke/placement.h>

typedef struct placement_state {
    yk_placement_options options; /* owns its strings */
    strategy strategy;
    fitting_state fitting;
    bool splits_for_memory; /* by the latest choice of places */
    bool timed;             /* YK_PLACE_AUTO has chosen */
    bool trying;            /* placements are being timed or measured, so notices wait */
    bool unmoved;           /* some layouts do not follow their places yet */
    bool checked;           /* the filters' terms */
    bool told_of_turns;
    bool told_of_waiting;
    bool told_of_read;
    bool told_of_stage;

    /* For each node of this step's graph, whether a read has found that it gives logits. */
    uint32_t classifiers_step;
    LIST(bool) classifiers;
} placement_state;

/* Gives the parameters of the program that was just extracted their places, and marks its nodes. */
yk_status placement_apply(yk_context *yk, yk_failure *failure);

/* As placement_apply, but the parameters do not move to their places yet. */
yk_status placement_decide(yk_context *yk, yk_failure *failure);

/* These three describe the program that was just extracted. */
bool placement_is_training(const yk_context *yk);
bool placement_has_open_places(const yk_context *yk);
uint64_t placement_count_bytes(const yk_context *yk, bool frozen);

/* Says once if a plan's micro-batches have to wait for each other. */
void placement_note_plan(yk_context *yk, const plan *p);

/* Has all places chosen anew, as after a change of the shares. */
void placement_unsettle(yk_context *yk);

/* For a step that does not run: the next one chooses again what this one has settled. */
void placement_abandon(yk_context *yk);

/* For a new parameter, which may be loaded before any step shows its use. */
int placement_guess(const yk_context *yk, const char *name, yk_shape shape, uint64_t bytes);

/* Call before a parameter is added. When a model that is being loaded grows too large for the
 * replicas that were guessed so far, this splits them. */
yk_status placement_make_room(yk_context *yk, uint64_t bytes, yk_failure *failure);

/* options.c */

/* Fails if a filter names something that the step does not have. */
yk_status placement_check_filters(yk_context *yk, yk_failure *failure);

void placement_free(placement_state *s);

/* placement_choice.c */

/* Call before each step that trains. With YK_PLACE_AUTO, this times the first. */
yk_status placement_choose(yk_context *yk, const demand *d, yk_failure *failure);

/* Appends the options and the shares, which the choices depend on. */
void placement_describe(const yk_context *yk, text *description);

/* For checkpoints: the choices so far, or NULL for lack of memory. They are restored, once the
 * parameters exist, only on the same devices and with the same options; anything else is ignored.
 */
json_t *placement_export(const yk_context *yk);
void placement_import(yk_context *yk, const json_t *saved);

/* memory_report.c: adds the largest tensors, and what to try, to the refusal of a plan that cannot
 * fit. */
void memory_report_explain(yk_context *yk, const plan *p, yk_failure *failure);

#endif
