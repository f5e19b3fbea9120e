#include "base/options.h"
#include "nn/scaffold.h"

yk_tensor yk_embedding(yk_tensor indices, const char *name, int64_t rows, int64_t width,
                       const yk_embedding_options *options) {
    yk_embedding_options o;
    OPTIONS_READ(o, options);
    if (!layer_begin(__func__, indices, name, 0, YK_MAX_RANK - 1, "of up to 5 axes")) {
        return layer_failed(indices);
    }
    const yk_parameter_options *normal =
        YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_NORMAL);
    yk_tensor weight = yk_parameter(yk_tensor_context(indices), "weight", YK_SHAPE(rows, width),
                                    o.weight ? o.weight : normal);
    return layer_end(yk_lookup(weight, indices));
}
