/* What convolution and pooling share: a window that slides over [B, C, H, W]. */
#ifndef YOKE_OPS_SLIDING_H
#define YOKE_OPS_SLIDING_H

#include "base/box.h"
#include "graph/graph.h"
#include "kernels/window.h"

#include <yoke/ops.h>

/* The attributes of their nodes. */
enum { SLIDE_STRIDE, SLIDE_PADDING, SLIDE_DILATION, SLIDE_HEIGHT, SLIDE_WIDTH };

/* Sets the attributes and the shape of a node that slides a window over its first input, and keeps
 * the channels. False, and the step fails, if the window or the options do not suit it. */
bool sliding_prepare(graph *g, node_spec *spec, int64_t height, int64_t width,
                     const yk_window_options *given, int32_t default_stride);

/* A node with the same window as `like`. */
int sliding_add(graph *g, const op *o, const node *like, yk_shape shape, int first, int second);

window sliding_window(const node *n, const box *input, const box *output);

#endif
