#include "ops/sliding.h"

#include "base/numbers.h"
#include "base/options.h"
#include "base/shape.h"
#include "ops/build.h"

#include <inttypes.h>
#include <string.h>

bool sliding_check_input(graph *g, int x) {
    yk_shape input = graph_shape(g, x);
    if (input.rank != 4) {
        graph_refuse(g, "the input %s is not [B, C, H, W]", shape_phrase(input).text);
    }
    return !graph_failed(g);
}

static bool in_range(int64_t value, int64_t least) {
    return value >= least && value <= WINDOW_MAX_SIZE;
}

static bool check_options(graph *g, slide_kind kind, int64_t height, int64_t width,
                          const yk_window_options *o) {
    if (!in_range(height, 1) || !in_range(width, 1) || !in_range(o->stride, 1) ||
        !in_range(o->dilation, 1) || !in_range(o->padding, 0)) {
        graph_refuse(g,
                     "the window %" PRId64 "x%" PRId64
                     ", the stride %d and the dilation %d must be "
                     "from 1 to %d, and the padding %d from 0",
                     height, width, o->stride, o->dilation, WINDOW_MAX_SIZE, o->padding);
    } else if (o->groups < 1 || (kind == SLIDE_POOL && o->groups > 1)) {
        graph_refuse(g, "it cannot have %d groups", o->groups);
    } else if (kind != SLIDE_TRANSPOSED && o->output_padding != 0) {
        graph_refuse(g, "only a transposed convolution has an output padding");
    } else if (o->output_padding < 0 || o->output_padding >= MAX(o->stride, o->dilation)) {
        graph_refuse(g,
                     "the output padding %d must be 0 or more, and below the stride %d or the "
                     "dilation %d",
                     o->output_padding, o->stride, o->dilation);
    } else if (kind == SLIDE_POOL && o->padding > height / 2) {
        graph_refuse(g, "the padding %d is more than half of the window %" PRId64, o->padding,
                     height);
    }
    return !graph_failed(g);
}

/* Below 1 if nothing is left. */
static int64_t result_extent(slide_kind kind, int64_t extent, int64_t span,
                             const yk_window_options *o) {
    int64_t padding = 2 * (int64_t)o->padding;
    if (kind == SLIDE_TRANSPOSED) {
        return (extent - 1) * o->stride + span + o->output_padding - padding;
    }
    return (extent + padding - span + o->stride) / o->stride;
}

int32_t sliding_prepare(graph *g, node_spec *spec, slide_kind kind, int64_t height, int64_t width,
                        const yk_window_options *given) {
    yk_window_options o;
    OPTIONS_READ(o, given);
    int32_t default_stride = kind == SLIDE_POOL ? (int32_t)height : 1;
    o.stride = o.stride ? o.stride : default_stride;
    o.dilation = o.dilation ? o.dilation : 1;
    o.groups = o.groups ? o.groups : 1;
    if (!sliding_check_input(g, spec->inputs[0]) || !check_options(g, kind, height, width, &o)) {
        return 0;
    }
    yk_shape input = graph_shape(g, spec->inputs[0]);
    spec->shape = input;
    for (int axis = 2; axis < 4; axis++) {
        int64_t span = ((axis == 2 ? height : width) - 1) * o.dilation + 1;
        spec->shape.dims[axis] = result_extent(kind, input.dims[axis], span, &o);
        if (spec->shape.dims[axis] < 1) {
            graph_refuse(
                g, "a window that spans %" PRId64 " does not fit the input %s with padding %d",
                span, shape_phrase(input).text, o.padding);
            return 0;
        }
    }
    spec->attributes.words[SLIDE_STRIDE] = o.stride;
    spec->attributes.words[SLIDE_PADDING] = o.padding;
    spec->attributes.words[SLIDE_DILATION] = o.dilation;
    spec->attributes.words[SLIDE_HEIGHT] = (int32_t)height;
    spec->attributes.words[SLIDE_WIDTH] = (int32_t)width;
    return o.groups;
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
        w.size[side] = (uint32_t)n->attributes.words[SLIDE_HEIGHT + side];
        w.stride[side] = (uint32_t)n->attributes.words[SLIDE_STRIDE];
        w.padding[side] = (uint32_t)n->attributes.words[SLIDE_PADDING];
        w.dilation[side] = (uint32_t)n->attributes.words[SLIDE_DILATION];
    }
    return w;
}
