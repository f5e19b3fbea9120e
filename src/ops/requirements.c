/* Conditions that the devices check. A condition becomes an index that is in range only if it
 * holds, so the step's verdict covers it; see runtime/indices.h. */
#include "ops/build.h"

#include <stdlib.h>
#include <string.h>

static const op op_is_zero = {"require", OP_ELEMENTWISE, "$0 == 0 ? 1.0f : 0.0f",
                              .stops_gradient = true};

/* A deferred step's refusal is reported after the step's own memory has been reused. */
static const char *keep_message(graph *g, const char *message) {
    for (int i = 0; i < g->messages.count; i++) {
        if (strcmp(g->messages.items[i], message) == 0) {
            return g->messages.items[i];
        }
    }
    char *copy = strdup(message);
    if (copy && LIST_TRY_ADD(g->messages, copy)) {
        return copy;
    }
    free(copy);
    return NULL;
}

void yk_require(yk_tensor condition, const char *message) {
    int id;
    graph *g = call_with(__func__, 1, &condition, &id);
    if (!g) {
        return;
    }
    int faults = build_sum_to(g, FORMULA(g, &op_is_zero, id), YK_SCALAR_SHAPE);
    label_check check = {build_cast(g, faults, YK_I32), 1,
                         keep_message(g, message ? message : "a condition does not hold"), true};
    if (!check.call || !LIST_TRY_ADD(g->label_checks, check)) {
        graph_fail_memory(g);
    }
}
