/* Checks of labels and indices. The host checks those that it can compute itself, before anything
 * runs. The devices check the others within the step, and gate its updates; see verdict.h. Kernels
 * treat an index out of range as picking nothing, so such a step can run without harm. */
#ifndef YOKE_RUNTIME_INDICES_H
#define YOKE_RUNTIME_INDICES_H

#include "graph/graph.h"

/* Indices that the devices compute. The step fetches them, so that a refusal can name the fault. */
typedef struct computed_index {
    label_check check;
    yk_shape shape;
    int32_t *values;
} computed_index;

typedef LIST(computed_index) computed_indices;

/* Does the open step's checks that are not done yet, with a read for each that needs the devices.
 * A bad value fails the step. */
void indices_check(yk_context *yk);

/* The first of these does only the checks that need no device, and the second lists the others. */
void indices_check_on_host(yk_context *yk);
void indices_list_computed(yk_context *yk, computed_indices *all);

/* A node that is 0 only if all of the indices are in range. */
int indices_count_faults(graph *g, const computed_index *checked);

/* Names the first fault among indices that have been fetched. */
void indices_explain(const computed_indices *all, yk_failure *failure);

/* Empties the list, and keeps its own memory. */
void indices_forget(computed_indices *all);

#endif
