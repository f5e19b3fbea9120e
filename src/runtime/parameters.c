/* The context's table of parameters: adding to it, moving it, and listing it for the caller. */
#include "base/shape.h"
#include "runtime/context.h"
#include "runtime/precision/copies.h"
#include "state/rearranging.h"

yk_status context_add_parameter(yk_context *yk, const char *full_name, yk_dtype type,
                                yk_storage how, yk_shape shape, parameter **result,
                                yk_failure *failure) {
    uint64_t bytes = dtype_bytes(storage_dtype(how, type), (uint64_t)shape_elements(shape));
    TRY(placement_make_room(yk, bytes, failure));
    int where = placement_guess(yk, full_name, shape, bytes);
    return parameter_create(&yk->parameters, &yk->machine, full_name, type, how, shape, where,
                            result, failure);
}

/* Only state that has content is moved, and a deferred step's verdict decides which has. */
yk_status context_move_parameters(yk_context *yk, yk_failure *failure) {
    TRY(pending_settle(yk, failure));
    copies_drop(yk);
    return parameters_rearrange(&yk->parameters, yk->manager, &yk->machine, failure);
}

size_t yk_parameter_count(const yk_context *yk) {
    return yk ? (size_t)yk->parameters.all.count : 0;
}

const yk_parameter_info *yk_parameter_at(const yk_context *yk, size_t index) {
    return index < yk_parameter_count(yk) ? &parameter_at(&yk->parameters, (int)index)->info : NULL;
}

const yk_parameter_info *yk_parameter_find(const yk_context *yk, const char *name) {
    text full = {0};
    text_add(&full, "%s%s", yk && yk->graph.open ? yk->graph.scope : "", name ? name : "");
    const parameter *p = yk ? parameter_find(&yk->parameters, text_string(&full)) : NULL;
    text_free(&full);
    return p ? &p->info : NULL;
}
