#include "ops/sliding.h"

#include "base/numbers.h"
#include "base/options.h"
#include "base/shape.h"
#include "ops/build.h"

#include <inttypes.h>
#include <string.h>

enum { FIRST_SIDE = 2, MAX_SIDES = 3, HALF_WORD = 16 };

static const slide_axis unmoving = {.size = 1, .stride = 1, .dilation = 1, .input = 1, .result = 1};

bool sliding_check_input(graph *g, int x) {
    yk_shape input = graph_shape(g, x);
    if (input.rank <= FIRST_SIDE || input.rank > FIRST_SIDE + MAX_SIDES) {
        graph_refuse(g, "the input %s is not [B, C, W], [B, C, H, W] or [B, C, D, H, W]",
                     shape_phrase(input).text);
    }
    return !graph_failed(g);
}

static bool pools(slide_kind kind) {
    return kind == SLIDE_MAXIMUM || kind == SLIDE_AVERAGE;
}

/* Refuses the options that do not apply to the op, or to its input. */
static bool check_fields(graph *g, yk_shape input, slide_kind kind, const yk_window_options *o) {
    for (int i = input.rank - FIRST_SIDE; i < MAX_SIDES; i++) {
        if (o->strides[i] || o->paddings[i] || o->dilations[i] || o->output_paddings[i] ||
            o->sizes[i]) {
            graph_refuse(g, "entry %d of an option is set, but the input %s has no axis %d", i,
                         shape_phrase(input).text, FIRST_SIDE + i);
            return false;
        }
    }
    if (o->groups < 0 || (pools(kind) && o->groups > 1)) {
        graph_refuse(g, "it cannot have %d groups", o->groups);
    } else if (!pools(kind) && (o->sizes[0] || o->sizes[1] || o->sizes[2])) {
        graph_refuse(g, "only pooling has `sizes`; a convolution's window is that of its weight");
    } else if (!pools(kind) && o->ceil_mode) {
        graph_refuse(g, "only pooling has `ceil_mode`");
    } else if (kind != SLIDE_AVERAGE && o->exclude_padding) {
        graph_refuse(g, "only average pooling has `exclude_padding`");
    }
    return !graph_failed(g);
}

static int32_t first_given(int32_t entry, int32_t single, int32_t fallback) {
    return entry ? entry : single ? single : fallback;
}

static slide_axis read_axis(slide_kind kind, int64_t size, const yk_window_options *o, int i) {
    size = o->sizes[i] ? o->sizes[i] : size;
    return (slide_axis){
        .size = size,
        .stride = first_given(o->strides[i], o->stride, pools(kind) ? (int32_t)size : 1),
        .padding = first_given(o->paddings[i], o->padding, 0),
        .dilation = first_given(o->dilations[i], o->dilation, 1),
        .output_padding = first_given(o->output_paddings[i], o->output_padding, 0),
    };
}

static bool in_range(int64_t value, int64_t least) {
    return value >= least && value <= WINDOW_MAX_SIZE;
}

static bool check_axis(graph *g, slide_kind kind, const slide_axis *a, int axis) {
    if (!in_range(a->size, 1) || !in_range(a->stride, 1) || !in_range(a->dilation, 1) ||
        !in_range(a->padding, 0)) {
        graph_refuse(g,
                     "along axis %d, the window %" PRId64
                     ", the stride %d and the dilation %d must be "
                     "from 1 to %d, and the padding %d from 0",
                     axis, a->size, a->stride, a->dilation, WINDOW_MAX_SIZE, a->padding);
    } else if (kind != SLIDE_TRANSPOSED && a->output_padding != 0) {
        graph_refuse(g, "only a transposed convolution has an output padding");
    } else if (a->output_padding < 0 || a->output_padding >= MAX(a->stride, a->dilation)) {
        graph_refuse(g,
                     "the output padding %d must be 0 or more, and below the stride %d or the "
                     "dilation %d, along axis %d",
                     a->output_padding, a->stride, a->dilation, axis);
    } else if (pools(kind) && a->padding > a->size / 2) {
        graph_refuse(g, "the padding %d is more than half of the window %" PRId64 " along axis %d",
                     a->padding, a->size, axis);
    } else if (kind == SLIDE_AVERAGE && a->dilation != 1) {
        graph_refuse(g, "the dilation is %d, and average pooling has none", a->dilation);
    }
    return !graph_failed(g);
}

int64_t sliding_span(const slide_axis *axis) {
    return (axis->size - 1) * axis->dilation + 1;
}

/* Below 1 if nothing is left. */
static int64_t result_extent(slide_kind kind, const slide_axis *a, bool ceil_mode) {
    int64_t padding = 2 * (int64_t)a->padding;
    if (kind == SLIDE_TRANSPOSED) {
        return (a->input - 1) * a->stride + sliding_span(a) + a->output_padding - padding;
    }
    int64_t overhang = ceil_mode ? a->stride - 1 : 0;
    int64_t count = (a->input + padding + overhang - sliding_span(a) + a->stride) / a->stride;
    bool starts_past_input = (count - 1) * a->stride >= a->input + a->padding;
    return ceil_mode && starts_past_input ? count - 1 : count;
}

bool sliding_read(graph *g, int x, slide_kind kind, const int64_t *sizes,
                  const yk_window_options *given, slide *result) {
    yk_window_options o;
    OPTIONS_READ(o, given);
    yk_shape input = graph_shape(g, x);
    if (!sliding_check_input(g, x) || !check_fields(g, input, kind, &o)) {
        return false;
    }
    slide_axis sides[MAX_SIDES] = {unmoving, unmoving, unmoving};
    for (int axis = FIRST_SIDE; axis < input.rank; axis++) {
        slide_axis *a = &sides[MAX_SIDES - input.rank + axis];
        *a = read_axis(kind, sizes[axis - FIRST_SIDE], &o, axis - FIRST_SIDE);
        if (!check_axis(g, kind, a, axis)) {
            return false;
        }
        a->input = input.dims[axis];
        a->result = result_extent(kind, a, o.ceil_mode);
        if (a->result < 1) {
            graph_refuse(g,
                         "a window that spans %" PRId64
                         " does not fit the input %s with padding %d along axis %d",
                         sliding_span(a), shape_phrase(input).text, a->padding, axis);
            return false;
        }
    }
    *result =
        (slide){sides[0], sides[1], sides[2], MAX(o.groups, 1), o.ceil_mode, o.exclude_padding};
    return true;
}

yk_shape sliding_shape(const slide *s, yk_shape input, int64_t channels) {
    const int64_t sides[MAX_SIDES] = {s->depth.result, s->height.result, s->width.result};
    yk_shape shape = input;
    shape.dims[1] = channels;
    for (int axis = FIRST_SIDE; axis < shape.rank; axis++) {
        shape.dims[axis] = sides[MAX_SIDES - shape.rank + axis];
    }
    return shape;
}

static int32_t pack(int64_t height, int64_t width) {
    return (int32_t)(height | width << HALF_WORD);
}

static uint32_t unpack(const node *n, int attribute, int side) {
    return (uint16_t)(n->attributes.words[attribute] >> side * HALF_WORD);
}

void sliding_set_window(node_spec *spec, const slide_axis *height, const slide_axis *width) {
    int32_t *words = spec->attributes.words;
    words[SLIDE_SIZE] = pack(height->size, width->size);
    words[SLIDE_STRIDE] = pack(height->stride, width->stride);
    words[SLIDE_PADDING] = pack(height->padding, width->padding);
    words[SLIDE_DILATION] = pack(height->dilation, width->dilation);
}

/* Sees x as `channels` planes for each sample. */
static int pool_planes(graph *g, node_spec spec, int x, int64_t channels, const slide_axis *height,
                       const slide_axis *width) {
    int64_t samples = graph_node(g, x)->dims[0];
    spec.inputs[0] = build_reshape(g, x, YK_SHAPE(samples, channels, height->input, width->input));
    spec.shape = YK_SHAPE(samples, channels, height->result, width->result);
    sliding_set_window(&spec, height, width);
    return graph_add(g, spec);
}

/* A box's maximum or mean is that of its planes' maxima or means. With the depth last, the first of
 * several equal maxima still wins. */
int sliding_pool(graph *g, node_spec spec, int x, const slide *s) {
    yk_shape input = graph_shape(g, x);
    int64_t channels = input.dims[1];
    int pooled = pool_planes(g, spec, x, channels * s->depth.input, &s->height, &s->width);
    if (s->depth.size > 1 || s->depth.stride > 1) {
        slide_axis pixels = unmoving;
        pixels.input = pixels.result = s->height.result * s->width.result;
        pooled = pool_planes(g, spec, pooled, channels, &s->depth, &pixels);
    }
    return build_reshape(g, sliding_result(g, pooled, x), sliding_shape(s, input, channels));
}

int sliding_add(graph *g, const op *o, const node *like, yk_shape shape, int first, int second) {
    node_spec spec = {o, YK_F32, shape, {first, second}};
    spec.attributes = like->attributes;
    return graph_add(g, spec);
}

int sliding_result(graph *g, int id, int x) {
    return graph_node(g, x)->type == YK_I32 ? id : build_cast_like(g, id, x);
}

window sliding_window(const node *n, const box *input, const box *output) {
    window w;
    for (int side = 0; side < 2; side++) {
        w.input[side] = (uint32_t)input->extent[input->rank - 2 + side];
        w.output[side] = (uint32_t)output->extent[output->rank - 2 + side];
        w.size[side] = unpack(n, SLIDE_SIZE, side);
        w.stride[side] = unpack(n, SLIDE_STRIDE, side);
        w.padding[side] = unpack(n, SLIDE_PADDING, side);
        w.dilation[side] = unpack(n, SLIDE_DILATION, side);
    }
    return w;
}
