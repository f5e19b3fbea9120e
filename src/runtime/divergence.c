#include "runtime/divergence.h"

#include "base/shape.h"
#include "runtime/context.h"
#include "runtime/indices.h"
#include "runtime/loading.h"

#include <math.h>

static yk_status scan_piece(void *user, int64_t first, int64_t count, void *data,
                            yk_failure *failure) {
    (void)first, (void)failure;
    const float *elements = data;
    bool finite = true;
    for (int64_t i = 0; i < count; i++) {
        finite &= isfinite(elements[i]) != 0;
    }
    *(bool *)user &= finite;
    return YK_OK;
}

typedef struct half_scan {
    uint16_t exponent; /* its bits, which are all set only in what is not finite */
    bool finite;
} half_scan;

static yk_status scan_halves(void *user, int64_t first, int64_t count, void *data,
                             yk_failure *failure) {
    (void)first, (void)failure;
    half_scan *state = user;
    const uint16_t *elements = data;
    int finite = 1;
    for (int64_t i = 0; i < count; i++) {
        finite &= (elements[i] & state->exponent) != state->exponent;
    }
    state->finite &= finite;
    return YK_OK;
}

/* NF4 holds only finite values. */
static yk_status scan(yk_context *yk, stored *s, bool *finite) {
    if (dtype_is_half(s->type) && s->ranges) {
        half_scan state = {s->type == YK_F16 ? 0x7C00 : 0x7F80, *finite};
        TRY(stored_read_pieces(yk->manager, s, scan_halves, &state, &yk->error));
        *finite = state.finite;
    }
    return s->type == YK_F32 && s->ranges
               ? stored_read_pieces(yk->manager, s, scan_piece, finite, &yk->error)
               : YK_OK;
}

static yk_status scan_state(yk_context *yk, const parameter *p, bool *finite) {
    for (optimizer_state *c = p->optimizer_states; c; c = c->next) {
        for (int i = 0; optimizer_state_has_content(p, c) && i < OPTIMIZER_STATE_VALUES; i++) {
            TRY(scan(yk, &c->values[i], finite));
        }
    }
    return YK_OK;
}

yk_status divergence_find_not_finite(yk_context *yk, const char **name, bool *in_state) {
    TRY(context_between_steps(yk, "reading a parameter"));
    *name = NULL;
    for (int i = 0; i < yk->parameters.all.count && !*name; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        bool finite = true;
        TRY(scan(yk, &p->value, &finite));
        *in_state = finite;
        TRY(scan_state(yk, p, &finite));
        *name = finite ? NULL : p->info.name;
    }
    return YK_OK;
}

yk_status divergence_try_step(yk_context *yk) {
    graph *g = &yk->graph;
    step_settle_earlier(yk);
    indices_check(yk);
    const demand fetches = {PROGRAM_STEP, yk->fetches.items, yk->fetches.count};
    yk_failure failure;
    if (!graph_failed(g) && execute(yk, &fetches, &failure) != YK_OK) {
        graph_fail(g, &failure);
    }
    ranks_conclude(yk, "trying a step", g->failure.status, &g->failure);
    yk_status status = graph_failed(g) ? context_report(yk, &g->failure) : YK_OK;
    step_abandon(yk);
    return status;
}
