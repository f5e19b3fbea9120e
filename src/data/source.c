#include "data/source.h"

#include "base/shape.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

void source_close(data_source *source) {
    if (source->state) {
        source->release(source->state);
    }
    free(source->labels);
    text_free(&source->labels_path);
}

static yk_status check_inputs(source_array inputs, yk_failure *failure) {
    if (!element_is_float(inputs.type) && inputs.type != ELEMENT_U8) {
        return FAIL(failure, YK_ERROR_INPUT, "%s: the inputs are %s; store them as floats or U8",
                    inputs.path, element_name(inputs.type));
    }
    if (inputs.shape.rank < 2 || !shape_valid(inputs.shape)) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s: the inputs are %s, but must be [N, C, H, W] or [N, D], and not empty",
                    inputs.path, shape_phrase(inputs.shape).text);
    }
    return YK_OK;
}

static yk_status check_labels(source_array labels, source_array inputs, yk_failure *failure) {
    if (element_is_float(labels.type) || labels.shape.rank != 1) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s: the labels are %s %s, but must be integers, one for each sample",
                    labels.path, element_name(labels.type), shape_phrase(labels.shape).text);
    }
    if (labels.shape.dims[0] != inputs.shape.dims[0]) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s has %" PRId64 " labels, but %s has %" PRId64
                    " samples; each sample needs one label",
                    labels.path, labels.shape.dims[0],
                    inputs.path == labels.path ? "it" : inputs.path, inputs.shape.dims[0]);
    }
    return YK_OK;
}

yk_status source_take_arrays(data_source *source, source_array inputs, source_array labels,
                             yk_failure *failure) {
    TRY(check_inputs(inputs, failure));
    TRY(check_labels(labels, inputs, failure));
    source->shape = inputs.shape;
    source->labels = calloc((size_t)labels.shape.dims[0], sizeof *source->labels);
    text_add(&source->labels_path, "%s", labels.path);
    return source->labels && !source->labels_path.failed ? YK_OK : FAIL_HOST_MEMORY(failure);
}

static yk_status check_samples(const data_source *source, const char *path, float *row,
                               size_t count, yk_failure *failure) {
    for (int64_t sample = 0; sample < source->shape.dims[0]; sample++) {
        TRY(source->read(source->state, sample, row, failure));
        for (size_t i = 0; i < count; i++) {
            if (!isfinite(row[i])) {
                return FAIL(failure, YK_ERROR_INPUT,
                            "%s: sample %" PRId64 " has an input that is not finite (%g, at "
                            "element %zu); repair or remove that sample",
                            path, sample, (double)row[i], i);
            }
        }
    }
    return YK_OK;
}

yk_status source_check_finite(const data_source *source, source_array inputs, yk_failure *failure) {
    if (!element_is_float(inputs.type)) {
        return YK_OK;
    }
    size_t count = (size_t)shape_span(inputs.shape, 1, inputs.shape.rank);
    float *row = malloc(count * sizeof *row);
    yk_status status =
        row ? check_samples(source, inputs.path, row, count, failure) : FAIL_HOST_MEMORY(failure);
    free(row);
    return status;
}

void source_scale(element_type type, float *inputs, size_t count) {
    if (type == ELEMENT_U8) {
        for (size_t i = 0; i < count; i++) {
            inputs[i] /= 255;
        }
    }
}
