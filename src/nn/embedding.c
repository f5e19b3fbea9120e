#include "nn/scaffold.h"

yk_tensor yk_embedding(yk_tensor indices, const char *name, int64_t rows, int64_t width) {
    if (!layer_begin(__func__, indices, name, 0, YK_MAX_RANK - 1, "of up to 5 axes")) {
        return layer_failed(indices);
    }
    yk_tensor weight =
        yk_parameter(yk_tensor_context(indices), "weight", YK_SHAPE(rows, width),
                     YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_NORMAL, .spread = 1));
    return layer_end(yk_lookup(weight, indices));
}
