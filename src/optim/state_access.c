/* Reading and writing an optimizer's state for one parameter, between steps. */
#include "optim/optimizer.h"

#include "base/shape.h"
#include "runtime/reporting.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(sizeof(((yk_optimizer_state *)NULL)->values) ==
                   OPTIMIZER_STATE_VALUES * sizeof(float *),
               "callers see every value of the state");

static yk_status find_parameter(const char *call, const yk_optimizer *optimizer, const char *name,
                                const yk_optimizer_state *state, size_t count, parameter **found) {
    yk_context *yk = optimizer ? optimizer->context : NULL;
    TRY(yk ? context_between_steps(yk, call) : YK_ERROR_ARGUMENT);
    parameter *p = *found = name ? parameter_find(context_parameters(yk), name) : NULL;
    if (!p || p->buffer || p->info.type != YK_F32) {
        return FAIL(context_failure(yk), YK_ERROR_ARGUMENT, "%s: there is no parameter \"%s\"",
                    call, name ? name : "");
    }
    if (p->info.storage != YK_STORE_F32) {
        return FAIL(context_failure(yk), YK_ERROR_ARGUMENT,
                    "%s: \"%s\" is stored as %s, and so has no optimizer state", call, name,
                    storage_name(p->info.storage));
    }
    if (!state || count != (size_t)shape_elements(p->info.shape)) {
        return FAIL(context_failure(yk), YK_ERROR_ARGUMENT,
                    "%s: \"%s\" has %" PRId64 " elements, not %zu", call, name,
                    shape_elements(p->info.shape), state ? count : 0);
    }
    return YK_OK;
}

yk_status yk_optimizer_state_read(yk_optimizer *optimizer, const char *name,
                                  yk_optimizer_state *state, size_t count) {
    parameter *p;
    TRY(find_parameter(__func__, optimizer, name, state, count, &p));
    yk_context *yk = optimizer->context;
    optimizer_state *own = parameter_find_optimizer_state(p, optimizer);
    state->updates = own ? own->updates : 0;
    for (int i = 0; i < OPTIMIZER_STATE_VALUES; i++) {
        if (state->values[i] && own && own->updates > 0 && own->values[i].ranges) {
            TRY(stored_read(context_manager(yk), &own->values[i], 0, (int64_t)count,
                            state->values[i], context_failure(yk)));
        } else if (state->values[i]) {
            memset(state->values[i], 0, count * sizeof(float));
        }
    }
    return YK_OK;
}

yk_status yk_optimizer_state_write(yk_optimizer *optimizer, const char *name,
                                   const yk_optimizer_state *state, size_t count) {
    parameter *p;
    TRY(find_parameter(__func__, optimizer, name, state, count, &p));
    manager *m = context_manager(optimizer->context);
    yk_failure *failure = context_failure(optimizer->context);
    bool has_moments = state->values[1] || state->values[2];
    if (state->updates < 0 || (has_moments && optimizer->options.kind == YK_SGD)) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "%s: the updates must be 0 or more, and SGD has only the first value",
                    __func__);
    }
    optimizer_state *own = parameter_optimizer_state(m, p, optimizer);
    TRY(own ? YK_OK : FAIL_HOST_MEMORY(failure));
    own->updates = 0;
    for (int i = 0; i < OPTIMIZER_STATE_VALUES; i++) {
        stored_release(m, &own->values[i]);
    }
    for (int i = 0; state->updates > 0 && i < OPTIMIZER_STATE_VALUES; i++) {
        if (state->values[i]) {
            TRY(stored_write(m, &own->values[i], 0, (int64_t)count, state->values[i], failure));
        } else if (i < 2 && optimizer->options.kind != YK_SGD) {
            /* A checkpoint holds the values that have memory, and needs both of Adam's moments. */
            TRY(stored_prepare(m, &own->values[i], failure));
        }
    }
    own->updates = state->updates;
    return YK_OK;
}
