/* The results of the open step that yk_verify compares, and the two ways to compute them. */
#ifndef YOKE_RUNTIME_PROBES_H
#define YOKE_RUNTIME_PROBES_H

#include "state/parameters.h"

typedef enum probe_kind { PROBE_GRADIENT, PROBE_BUFFER, PROBE_FETCH } probe_kind;

typedef struct probe {
    probe_kind kind;
    const parameter *owner; /* NULL for a fetch */
    int fetch;              /* which of the step's */
    int source;             /* the step's own node */
    int node;               /* the same as f32 */
    size_t count;
    float *together; /* from all devices */
    float *alone;    /* from one */
    stored target;   /* stands in for the parameter */
} probe;

typedef LIST(probe) probe_list;

/* Call probes_free after a failure too. */
yk_status probes_collect(yk_context *yk, probe_list *probes, yk_failure *failure);
void probes_free(yk_context *yk, probe_list *probes);

/* With `afresh`, what the step's reads have kept is computed again. */
yk_status probes_run_together(yk_context *yk, probe_list *probes, bool afresh, yk_failure *failure);

/* Call after that: it takes as many micro-batches, which may be what makes the step fit. The
 * context has several devices. */
yk_status probes_run_alone(yk_context *yk, const probe_list *probes, yk_failure *failure);

/* Has later runs compute in `values`, and send their gradients in `exchange`. */
void probes_set_precision(yk_context *yk, yk_dtype values, yk_dtype exchange);

#endif
