/* What convolution and pooling share: a window that slides over the last two axes. */
#ifndef YOKE_OPS_SLIDING_H
#define YOKE_OPS_SLIDING_H

#include "base/box.h"
#include "graph/graph.h"
#include "kernels/window.h"

#include <yoke/windows.h>

/* The attributes of their nodes. */
enum { SLIDE_STRIDE, SLIDE_PADDING, SLIDE_DILATION, SLIDE_HEIGHT, SLIDE_WIDTH };

typedef enum slide_kind { SLIDE_POOL, SLIDE_CONVOLVE, SLIDE_TRANSPOSED } slide_kind;

/* False, and the step fails, unless x is [B, C, H, W]. */
bool sliding_check_input(graph *g, int x);

/* Sets the attributes and the shape of a node that slides a window over its first input, and keeps
 * the channels. Gives the number of groups; or 0, and the step fails, if the window or the options
 * do not suit the input. */
int32_t sliding_prepare(graph *g, node_spec *spec, slide_kind kind, int64_t height, int64_t width,
                        const yk_window_options *given);

/* A node with the same window as `like`. */
int sliding_add(graph *g, const op *o, const node *like, yk_shape shape, int first, int second);

/* A pooling or resampling call's result, in the type of its input x. */
int sliding_result(graph *g, int id, int x);

window sliding_window(const node *n, const box *input, const box *output);

#endif
