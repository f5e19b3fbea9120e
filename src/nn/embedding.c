#include "base/options.h"
#include "base/shape.h"
#include "nn/scaffold.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* No initializer can leave a row out, so the values pass through the host. */
static yk_tensor create_with_zero_row(yk_context *yk, yk_shape shape, int64_t row) {
    size_t bytes = (size_t)shape_elements(shape) * sizeof(float);
    float *values = malloc(bytes);
    if (!values) {
        return yk_refuse(yk, "yk_embedding: the host lacks memory for the initial weight");
    }
    yk_read(yk_random_normal(yk, "weight", shape), values, bytes);
    memset(values + row * shape.dims[1], 0, (size_t)shape.dims[1] * sizeof(float));
    yk_tensor weight =
        yk_parameter(yk, "weight", shape,
                     YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_DATA, .data = values));
    free(values);
    return weight;
}

static yk_tensor default_weight(yk_context *yk, yk_shape shape) {
    return yk_parameter(yk, "weight", shape,
                        YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_NORMAL));
}

static yk_tensor without_gradient_at(yk_tensor vectors, yk_tensor indices, int32_t row) {
    yk_shape column = yk_tensor_shape(vectors);
    if (column.rank < 1) {
        return vectors; /* the step has failed */
    }
    column.dims[column.rank - 1] = 1;
    yk_tensor padding = yk_constant(yk_tensor_context(indices), &row, YK_I32, YK_SCALAR_SHAPE);
    return yk_where(yk_equal(yk_reshape(indices, column), padding), yk_detach(vectors), vectors);
}

yk_tensor yk_embedding(yk_tensor indices, const char *name, int64_t rows, int64_t width,
                       const yk_embedding_options *options) {
    yk_embedding_options o;
    OPTIONS_READ(o, options);
    if (!layer_begin(__func__, indices, name, 0, YK_MAX_RANK - 1, "of up to 5 axes")) {
        return layer_failed(indices);
    }
    yk_context *yk = yk_tensor_context(indices);
    yk_shape shape = YK_SHAPE(rows, width);
    bool pads = o.has_padding_index && shape_valid(shape);
    if (pads && (o.padding_index < -rows || o.padding_index >= rows)) {
        phrase fault = phrase_format("yk_embedding: the padding index %" PRId64
                                     " is not one of the %" PRId64 " rows",
                                     o.padding_index, rows);
        return layer_end(yk_refuse(yk, fault.text));
    }
    int64_t row = pads ? (o.padding_index + rows) % rows : 0;
    yk_tensor weight;
    if (o.weight) {
        weight = yk_parameter(yk, "weight", shape, o.weight);
    } else if (pads && !yk_parameter_find(yk, "weight")) {
        weight = create_with_zero_row(yk, shape, row);
    } else {
        weight = default_weight(yk, shape);
    }
    yk_tensor vectors = yk_lookup(weight, indices);
    return layer_end(pads ? without_gradient_at(vectors, indices, (int32_t)row) : vectors);
}
