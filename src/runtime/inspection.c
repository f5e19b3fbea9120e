#include "runtime/inspection.h"

#include "runtime/context.h"

#include <jansson.h>
#include <stdlib.h>

void inspection_forget_differences(inspection *seen) {
    while (seen->differences.count > 0) {
        free((char *)seen->differences.items[--seen->differences.count].name);
    }
}

void inspection_forget_captions(inspection *seen) {
    json_decref(seen->captions);
    json_decref(seen->caption_places);
    seen->captions = seen->caption_places = NULL;
}

void inspection_free(inspection *seen) {
    text_free(&seen->explanation);
    inspection_forget_differences(seen);
    free(seen->differences.items);
    inspection_forget_captions(seen);
}

inspection *inspection_of(yk_context *yk) {
    return &yk->inspection;
}

bool inspection_awaits_timing(const yk_context *yk) {
    const placement_state *placing = &yk->placement;
    return !yk->shares.settled || (placing->options.kind == YK_PLACE_AUTO && !placing->timed);
}

void inspection_describe_fitting(const yk_context *yk, text *chosen, text *refusal) {
    fitting_describe(yk, chosen);
    fitting_describe_failure(yk, refusal);
}

static uint64_t bytes_on(const stored *s, int device) {
    uint64_t total = 0;
    for (int b = 0; b < s->layout.blocks.count; b++) {
        total += s->layout.blocks.items[b].device == device ? stored_block_bytes(s, b) : 0;
    }
    return total;
}

stored_bytes inspection_count_stored(const yk_context *yk, int device) {
    stored_bytes total = {0};
    for (int i = 0; i < yk->executor.stored.count; i++) {
        total.state += bytes_on(yk->executor.stored.items[i].stored, device);
    }
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const stored *value = &parameter_at(&yk->parameters, i)->value;
        bool in_program = extract_find_stored(yk, value) >= 0;
        total.parameters += bytes_on(value, device);
        total.state -= in_program ? bytes_on(value, device) : 0;
    }
    return total;
}

const yk_difference *yk_difference_at(const yk_context *yk, size_t index) {
    bool exists = yk && index < (size_t)yk->inspection.differences.count;
    return exists ? &yk->inspection.differences.items[index] : NULL;
}
