#include "ops/sliding.h"

#include "base/options.h"
#include "base/shape.h"

#include <inttypes.h>
#include <string.h>

/* Keeps the kernels' 32-bit arithmetic on positions from wrapping. */
#define MAX_OPTION 32767

bool sliding_prepare(graph *g, node_spec *spec, int64_t height, int64_t width,
                     const yk_window_options *given, int32_t default_stride) {
    yk_window_options options;
    OPTIONS_READ(options, given);
    int32_t stride = options.stride ? options.stride : default_stride;
    int32_t dilation = options.dilation ? options.dilation : 1;
    yk_shape input = graph_shape(g, spec->inputs[0]);
    if (input.rank != 4) {
        graph_refuse(g, "the input %s is not [B, C, H, W]", shape_phrase(input).text);
        return false;
    }
    if (height < 1 || height > MAX_OPTION || width < 1 || width > MAX_OPTION || stride < 1 ||
        stride > MAX_OPTION || dilation < 1 || dilation > MAX_OPTION || options.padding < 0 ||
        options.padding > MAX_OPTION) {
        graph_refuse(g,
                     "the window %" PRId64 "x%" PRId64
                     ", the stride %d and the dilation %d must be "
                     "from 1 to %d, and the padding %d from 0",
                     height, width, stride, dilation, MAX_OPTION, options.padding);
        return false;
    }
    spec->shape = input;
    for (int axis = 2; axis < 4; axis++) {
        int64_t span = ((axis == 2 ? height : width) - 1) * dilation + 1;
        int64_t room = input.dims[axis] + 2 * (int64_t)options.padding - span;
        if (room < 0) {
            graph_refuse(
                g, "a window that spans %" PRId64 " does not fit the input %s with padding %d",
                span, shape_phrase(input).text, options.padding);
            return false;
        }
        spec->shape.dims[axis] = room / stride + 1;
    }
    spec->attributes[SLIDE_STRIDE] = stride;
    spec->attributes[SLIDE_PADDING] = options.padding;
    spec->attributes[SLIDE_DILATION] = dilation;
    spec->attributes[SLIDE_HEIGHT] = (int32_t)height;
    spec->attributes[SLIDE_WIDTH] = (int32_t)width;
    return true;
}

int sliding_add(graph *g, const op *o, const node *like, yk_shape shape, int first, int second) {
    node_spec spec = {o, YK_F32, shape, {first, second}};
    memcpy(spec.attributes, like->attributes, sizeof spec.attributes);
    return graph_add(g, spec);
}

window sliding_window(const node *n, const box *input, const box *output) {
    window w;
    for (int side = 0; side < 2; side++) {
        w.input[side] = (uint32_t)input->extent[2 + side];
        w.output[side] = (uint32_t)output->extent[2 + side];
        w.size[side] = (uint32_t)n->attributes[SLIDE_HEIGHT + side];
        w.stride[side] = (uint32_t)n->attributes[SLIDE_STRIDE];
        w.padding[side] = (uint32_t)n->attributes[SLIDE_PADDING];
        w.dilation[side] = (uint32_t)n->attributes[SLIDE_DILATION];
    }
    return w;
}
