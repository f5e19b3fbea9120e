/* What is checked when data is opened, so that a fault shows before the training starts. */
#include "data/source.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "data/prefetch.h"
#include "formats/picture.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <yoke/ops.h>

#define MAX_SAMPLE_ELEMENTS (INT64_C(1) << 28)

enum {
    PIECE = 4096,
    MAX_OWN_SIDE = 512, /* larger pictures are photographs, which nobody trains on unscaled */
    USUAL_SIDE = 224,
};

static yk_shape without_first_axis(yk_shape shape) {
    yk_shape rest = {shape.rank - 1};
    for (int axis = 1; axis < shape.rank; axis++) {
        rest.dims[axis - 1] = shape.dims[axis];
    }
    return rest;
}

/* Bytes [N, D] are pixels, unless each has a label. */
static bool holds_tokens(const data_source *source) {
    const file_array *inputs = &source->inputs;
    return !element_is_float(inputs->type) && inputs->shape.rank == 2 &&
           (inputs->type != ELEMENT_U8 || source->labels.shape.rank == 2);
}

static yk_status check_inputs(const file_array *inputs, bool tokens, yk_failure *failure) {
    const char *path = inputs->input.path;
    if (inputs->shape.rank < 2 || !shape_valid(inputs->shape)) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s: the inputs are %s, but must be [N, C, H, W], [N, D] or tokens [N, T], and "
                    "not empty",
                    path, shape_phrase(inputs->shape).text);
    }
    if (!tokens && !element_is_float(inputs->type) && inputs->type != ELEMENT_U8) {
        return FAIL(failure, YK_ERROR_INPUT, "%s: the inputs are %s; store them as floats or U8",
                    path, element_name(inputs->type));
    }
    if (shape_span(inputs->shape, 1, inputs->shape.rank) > MAX_SAMPLE_ELEMENTS) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s: the inputs are %s, and the limit is %" PRId64 " elements in a sample",
                    path, shape_phrase(inputs->shape).text, MAX_SAMPLE_ELEMENTS);
    }
    return YK_OK;
}

static yk_status check_labels(const file_array *labels, const file_array *inputs, bool tokens,
                              yk_failure *failure) {
    bool for_each_token =
        tokens && labels->shape.rank == 2 && labels->shape.dims[1] == inputs->shape.dims[1];
    if (element_is_float(labels->type) || (labels->shape.rank != 1 && !for_each_token)) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s: the labels are %s %s, but must be integers, one for each sample%s",
                    labels->input.path, element_name(labels->type),
                    shape_phrase(labels->shape).text, tokens ? " or for each token" : "");
    }
    if (labels->shape.dims[0] != inputs->shape.dims[0]) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s has %" PRId64 " labels, but %s has %" PRId64
                    " samples; each sample needs one label",
                    labels->input.path, labels->shape.dims[0],
                    input_is_same(inputs->input.path, labels->input.path) ? "it"
                                                                          : inputs->input.path,
                    inputs->shape.dims[0]);
    }
    return YK_OK;
}

static yk_status scan_floats(const file_array *array, yk_failure *failure) {
    int64_t total = shape_elements(array->shape);
    int64_t width = total / array->shape.dims[0];
    float values[PIECE];
    for (int64_t first = 0; first < total; first += PIECE) {
        int64_t count = MIN(total - first, PIECE);
        TRY(array_read(array, (uint64_t)first, (size_t)count, YK_F32, values, failure));
        for (int64_t i = 0; i < count; i++) {
            if (!isfinite(values[i])) {
                return FAIL(failure, YK_ERROR_INPUT,
                            "%s: sample %" PRId64 " has an input that is not finite (%g, at "
                            "element %" PRId64 "); repair or remove that sample",
                            array->input.path, (first + i) / width, (double)values[i],
                            (first + i) % width);
            }
        }
    }
    return YK_OK;
}

/* Of the first `samples` of the labels or the tokens. */
static yk_status scan_integers(data_source *source, const file_array *array, int64_t samples,
                               yk_failure *failure) {
    bool labels = array == &source->labels;
    int64_t width = shape_span(array->shape, 1, array->shape.rank);
    int32_t values[PIECE];
    for (int64_t first = 0; first < samples * width; first += PIECE) {
        int64_t count = MIN(samples * width - first, PIECE);
        TRY(array_read(array, (uint64_t)first, (size_t)count, YK_I32, values, failure));
        for (int64_t i = 0; i < count; i++) {
            if (values[i] > source->largest.value) {
                source->largest = (largest_value){values[i], (first + i) / width, array};
            } else if (values[i] < 0 && (!labels || values[i] != YK_IGNORED_LABEL)) {
                return FAIL(failure, YK_ERROR_INPUT,
                            "%s: sample %" PRId64 " has the %s %" PRId32
                            ", which is out of range; they count from 0, and a label of %d is "
                            "ignored",
                            array->input.path, (first + i) / width, labels ? "label" : "token",
                            values[i], YK_IGNORED_LABEL);
            }
        }
    }
    return YK_OK;
}

yk_status source_check_arrays(data_source *source, yk_failure *failure) {
    bool tokens = holds_tokens(source);
    TRY(check_inputs(&source->inputs, tokens, failure));
    TRY(check_labels(&source->labels, &source->inputs, tokens, failure));
    source->samples = source->inputs.shape.dims[0];
    source->sample_shape = without_first_axis(source->inputs.shape);
    source->input_type = tokens ? YK_I32 : YK_F32;
    source->label_shape = without_first_axis(source->labels.shape);
    source->largest.value = -1;
    TRY(scan_integers(source, &source->labels, source->samples, failure));
    if (source->largest.value < 0) {
        return FAIL(failure, YK_ERROR_INPUT, "%s: every label is %d, so every sample is ignored",
                    source->labels.input.path, YK_IGNORED_LABEL);
    }
    if (tokens) {
        return scan_integers(source, &source->inputs, source->labels_overlap ? 1 : source->samples,
                             failure);
    }
    return element_is_float(source->inputs.type) ? scan_floats(&source->inputs, failure) : YK_OK;
}

static yk_status measure_picture(const void *source, int64_t sample, void *measured,
                                 yk_failure *failure) {
    return picture_measure(((const data_source *)source)->pictures.items[sample], measured,
                           failure);
}

static void note_picture(void *user, int64_t sample, const void *record) {
    data_source *source = user;
    const picture *measured = record;
    source->picture_sizes[sample] = (picture_size){measured->height, measured->width};
    yk_shape shape = YK_SHAPE(3, measured->height, measured->width);
    bool keeps = MAX(measured->height, measured->width) <= MAX_OWN_SIDE &&
                 (sample == 0 || shape_equal(shape, source->sample_shape));
    source->sample_shape = keeps ? shape : YK_SHAPE(3, USUAL_SIDE, USUAL_SIDE);
    if (source->picture_labels.items[sample] > source->largest.value) {
        source->largest = (largest_value){source->picture_labels.items[sample], sample};
    }
}

yk_status source_check_pictures(const source_request *request, data_source *source) {
    source->samples = source->pictures.count;
    source->largest.value = -1;
    source->picture_sizes = calloc((size_t)source->samples, sizeof *source->picture_sizes);
    TRY(source->picture_sizes ? YK_OK : FAIL_HOST_MEMORY(request->failure));
    prefetch_job job = {.make = measure_picture,
                        .user = source,
                        .record_bytes = sizeof(picture),
                        .records = source->samples,
                        .run = 16,
                        .threads = request->options.threads};
    prefetcher *headers = NULL;
    TRY(prefetch_create(&job, &headers, request->failure));
    yk_status status =
        prefetch_take(headers, 0, source->samples, note_picture, source, request->failure);
    prefetch_free(headers);
    return status;
}
