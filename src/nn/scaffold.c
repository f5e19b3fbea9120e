#include "nn/scaffold.h"

#include "base/shape.h"

#include <inttypes.h>

bool layer_begin(const char *call, yk_tensor x, const char *name, int min_rank, int max_rank,
                 const char *expected) {
    yk_context *yk = yk_tensor_context(x);
    yk_shape shape = yk_tensor_shape(yk_accept(x, call));
    if (shape.rank >= min_rank && shape.rank <= max_rank && name && *name) {
        yk_scope_begin(yk, name);
        return yk_tensor_shape(x).rank >= 0;
    }
    yk_failure words;
    if (name && *name) {
        failure_set(&words, YK_OK, "%s \"%s\": the input %s is not %s", call, name,
                    shape_phrase(shape).text, expected);
    } else {
        failure_set(&words, YK_OK, "%s: the name is missing", call);
    }
    yk_refuse(yk, words.message);
    return false;
}

yk_tensor layer_end(yk_tensor y) {
    yk_scope_end(yk_tensor_context(y));
    return y;
}

yk_tensor layer_failed(yk_tensor x) {
    return yk_refuse(yk_tensor_context(x), NULL);
}

void layer_check_weight(const char *call, yk_tensor x, yk_shape needed, int64_t width,
                        const char *unit) {
    yk_context *yk = yk_tensor_context(x);
    const yk_parameter_info *known = yk_parameter_find(yk, "weight");
    if (known && !shape_equal(known->shape, needed)) {
        yk_failure words;
        failure_set(&words, YK_OK,
                    "%s: the input %s has %" PRId64
                    " %s, and the layer needs the weight %s, but the "
                    "one %s%s is %s",
                    call, shape_phrase(yk_tensor_shape(x)).text, width, unit,
                    shape_phrase(needed).text, known->source ? "loaded from " : "that exists",
                    known->source ? known->source : "", shape_phrase(known->shape).text);
        yk_refuse(yk, words.message);
    }
}

yk_tensor layer_per_channel(yk_tensor values, int rank) {
    yk_shape shape = {rank - 1, {-1, 1, 1, 1, 1}};
    return yk_reshape(values, shape);
}
