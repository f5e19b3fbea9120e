#include "kernels/window.h"

void window_define(builder *b, const window *w) {
    builder_constant(b, "WINDOW_HEIGHT", w->size[0]);
    builder_constant(b, "WINDOW_WIDTH", w->size[1]);
    builder_constant(b, "STRIDE_Y", w->stride[0]);
    builder_constant(b, "STRIDE_X", w->stride[1]);
    builder_constant(b, "PADDING_Y", w->padding[0]);
    builder_constant(b, "PADDING_X", w->padding[1]);
    builder_constant(b, "DILATION_Y", w->dilation[0]);
    builder_constant(b, "DILATION_X", w->dilation[1]);
}
