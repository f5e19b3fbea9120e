/* Making a step fit in memory, where the user's options leave that open. Every choice follows from
 * plans and from the devices' capacities, so all ranks and all runs choose alike. */
#ifndef YOKE_RUNTIME_PLACEMENT_FITTING_H
#define YOKE_RUNTIME_PLACEMENT_FITTING_H

#include "base/text.h"
#include "plan/place/savings.h"
#include "runtime/execute.h"

#include <jansson.h>

#define FITTING_FILTER_BYTES 512

/* What has been added to the options so far. It holds for later steps too. */
typedef struct fitted {
    arrangement arrangement;
    int micro_batches[2];                 /* of steps that do not train, and of those that do */
    char recompute[FITTING_FILTER_BYTES]; /* a filter, or empty */
} fitted;

typedef struct fitting_state {
    fitted chosen;
    fitted earlier; /* before the step `step` chose */
    uint32_t step;
    uint32_t failed_step; /* in which nothing fitted, */
    double closest_load;  /* and the least load of all that were tried */
} fitting_state;

/* Call on a newly extracted program, before its parameters move. If its frozen weights may be too
 * large to replicate, this chooses, and extracts the program again. */
yk_status fitting_anticipate(yk_context *yk, const demand *d, yk_failure *failure);

/* For a demand whose plan does not fit, or could not be made for lack of memory. It says whether it
 * has changed the placement. In either case the executor's program must be prepared again. */
yk_status fitting_choose(yk_context *yk, const demand *d, bool *changed, yk_failure *failure);

/* Takes back what the open step has chosen. */
void fitting_abandon(yk_context *yk);

/* Appends what was chosen for the executor's program, as in "a pipeline, and 4 micro-batches". */
void fitting_describe(const yk_context *yk, text *words);

/* If the open step fits in no placement, this appends a sentence, without its full stop, on how
 * close the best came, and gives true. */
bool fitting_describe_failure(const yk_context *yk, text *words);

/* For checkpoints. NULL for lack of memory. What is absent or damaged is read as no choice. */
json_t *fitting_export(const yk_context *yk);
void fitting_import(yk_context *yk, const json_t *saved);

#endif
