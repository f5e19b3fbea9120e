#include "plan/lower/signs.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "kernels/map.h"
#include "plan/lower/traffic.h"

typedef struct sign_source {
    fused work;
    int action;
    int storage; /* of the signs, or -1 until they are wanted */
} sign_source;

void signs_note_map(lowerer *state, const fused *work) {
    int index = state->result.actions.count - 1;
    const action *a = &state->result.actions.items[index];
    const view *output = &work->outputs[0];
    bool fills_storage = fused_elements(work) * dtype_size(output->type) ==
                         state->result.storages.items[output->storage].bytes;
    if (a->role == ROLE_BATCH && fills_storage &&
        a->command.launch->binding_count < KERNEL_USUAL_BINDINGS &&
        map_can_store_signs(&state->machine->devices[a->device].target, work)) {
        sign_source *known = ARENA_NEW(state->scratch, sign_source, 1);
        *known = (sign_source){*work, index, -1};
        state->writers.items[output->storage].signs = known;
    }
}

/* Builds the source's kernel anew, where it stands, with the signs as a second result. */
static void store_signs(lowerer *state, sign_source *source) {
    int device = state->result.actions.items[source->action].device;
    uint64_t bytes = traffic_bytes(VIEW_SIGNS, fused_elements(&source->work));
    source->storage = emit_storage(state, device, AREA_SCRATCH, ROUND_UP(bytes, 16));
    view signs = source->work.outputs[0];
    signs.storage = source->storage;
    signs.type = VIEW_SIGNS;
    fused_result(&source->work, source->work.expression.results[0], &signs);
    launch l;
    bool built = map_launch(&state->machine->devices[device].target, &source->work, &l);
    command *c = &state->result.actions.items[source->action].command;
    launch_pool_adopt(&state->launches, c, built, &l);
    c->bytes += bytes;
    state->writers.items[source->storage].action = source->action;
}

static bool needs_only_signs(const expression *e, int number) {
    bool only = true;
    for (int i = 0; i < e->result_count; i++) {
        only &= e->results[i] != number;
    }
    for (const term *user = e->terms + number + 1; user < e->terms + e->term_count; user++) {
        for (int i = 0; user->kind == TERM_FORMULA && i < TERM_MAX_INPUTS; i++) {
            only &= user->inputs[i] != number || !term_uses_input(user, i) ||
                    user->sign_inputs >> i & 1;
        }
    }
    return only;
}

void signs_substitute(lowerer *state, fused *work) {
    const expression *e = &work->expression;
    for (int number = 0; number < e->term_count; number++) {
        view *operand = &work->operands[e->terms[number].operand];
        sign_source *source = e->terms[number].kind == TERM_LOAD
                                  ? state->writers.items[operand->storage].signs
                                  : NULL;
        if (source && needs_only_signs(e, number)) {
            if (source->storage < 0) {
                store_signs(state, source);
            }
            operand->storage = source->storage;
            operand->type = VIEW_SIGNS;
        }
    }
}
