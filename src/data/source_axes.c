/* What the shapes of two arrays say: pictures or tokens, and where the channels are. */
#include "data/source.h"

#include "base/shape.h"

#include <inttypes.h>

#define MAX_SAMPLE_ELEMENTS (INT64_C(1) << 28)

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
                    "not empty; tokens on one axis need the tensor \"lengths\"",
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

/* A column [N, 1] is a label for each sample, unless each sample is one token. */
static void flatten_column(file_array *labels, const file_array *inputs) {
    bool single_tokens =
        inputs->shape.rank == 2 && inputs->shape.dims[1] == 1 && !element_is_float(inputs->type);
    if (labels->shape.rank == 2 && labels->shape.dims[1] == 1 && !single_tokens) {
        labels->shape = YK_SHAPE(labels->shape.dims[0]);
    }
}

static yk_shape channels_first(yk_shape sample) {
    return YK_SHAPE(sample.dims[2], sample.dims[0], sample.dims[1]);
}

static bool is_grey_or_colour(int64_t channels) {
    return channels == 1 || channels == 3;
}

/* The default where the shape could be either. */
static yk_channel_axis guess_channel_axis(yk_shape sample, const yk_recipe *like) {
    enum { MOST_COLOURS = 4 };
    const int64_t *dims = sample.dims;
    if (like && shape_equal(like->sample_shape, sample)) {
        return YK_CHANNELS_FIRST;
    }
    if (like && shape_equal(like->sample_shape, channels_first(sample))) {
        return YK_CHANNELS_LAST;
    }
    if (is_grey_or_colour(dims[0]) || dims[1] == dims[2]) {
        return YK_CHANNELS_FIRST;
    }
    if (is_grey_or_colour(dims[2])) {
        return YK_CHANNELS_LAST;
    }
    bool might_be_last = dims[2] < dims[0] && (dims[2] <= MOST_COLOURS || dims[0] == dims[1]);
    return might_be_last ? YK_CHANNELS_DEFAULT : YK_CHANNELS_FIRST;
}

static yk_status find_channels(const source_request *request, data_source *source) {
    const yk_dataset_options *options = &request->options;
    yk_channel_axis axis = options->channel_axis;
    if (axis == YK_CHANNELS_DEFAULT) {
        axis = options->as_release_1 ? YK_CHANNELS_FIRST
                                     : guess_channel_axis(source->sample_shape, options->like);
    }
    if (axis == YK_CHANNELS_DEFAULT) {
        return FAIL(request->failure, YK_ERROR_INPUT,
                    "%s: the inputs are %s, which could be [N, C, H, W] or [N, H, W, C]; say which "
                    "with --channel-axis first or --channel-axis last",
                    source->inputs.input.path, shape_phrase(source->inputs.shape).text);
    }
    source->channels_last = axis == YK_CHANNELS_LAST;
    if (source->channels_last) {
        source->sample_shape = channels_first(source->sample_shape);
    }
    return YK_OK;
}

yk_status source_read_axes(const source_request *request, data_source *source) {
    if (source->starts) {
        source->input_type = YK_I32;
        return YK_OK;
    }
    flatten_column(&source->labels, &source->inputs);
    bool tokens = holds_tokens(source);
    TRY(check_inputs(&source->inputs, tokens, request->failure));
    TRY(check_labels(&source->labels, &source->inputs, tokens, request->failure));
    source->samples = source->inputs.shape.dims[0];
    source->sample_shape = shape_last(source->inputs.shape, source->inputs.shape.rank - 1);
    source->input_type = tokens ? YK_I32 : YK_F32;
    source->label_shape = shape_last(source->labels.shape, source->labels.shape.rank - 1);
    return source->sample_shape.rank == 3 ? find_channels(request, source) : YK_OK;
}
