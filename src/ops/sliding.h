/* What convolution and pooling share: a window that slides over the last axes. A node's window
 * always has two axes. One axis is a plane of one row, and three axes are composed from planes. */
#ifndef YOKE_OPS_SLIDING_H
#define YOKE_OPS_SLIDING_H

#include "base/box.h"
#include "graph/graph.h"
#include "kernels/window.h"

#include <yoke/windows.h>

/* The attributes of their nodes. The first four hold the height's value in their low half, and the
 * width's in their high half. The last two are for the ops that resample.kernel computes. */
enum { SLIDE_SIZE, SLIDE_STRIDE, SLIDE_PADDING, SLIDE_DILATION, SLIDE_FOOTPRINT, SLIDE_DIVISOR };

typedef enum slide_kind {
    SLIDE_MAXIMUM,
    SLIDE_AVERAGE,
    SLIDE_CONVOLVE,
    SLIDE_TRANSPOSED
} slide_kind;

/* How a window moves along one axis. */
typedef struct slide_axis {
    int64_t size;
    int32_t stride;
    int32_t padding;
    int32_t dilation;
    int32_t output_padding;
    int64_t input; /* these two are the axis's extents */
    int64_t result;
} slide_axis;

/* A call's window, without defaults. Along an axis that the input lacks, everything has extent 1.
 */
typedef struct slide {
    slide_axis depth;
    slide_axis height;
    slide_axis width;
    int32_t groups;
    bool ceil_mode;
    bool exclude_padding;
} slide;

/* False, and the step fails, unless x has one, two or three axes after [B, C]. */
bool sliding_check_input(graph *g, int x);

/* `sizes` has an entry for each of those axes. False, and the step fails, if the window or the
 * options do not suit the input. */
bool sliding_read(graph *g, int x, slide_kind kind, const int64_t *sizes,
                  const yk_window_options *given, slide *result);

/* The elements from a window's first to its last. */
int64_t sliding_span(const slide_axis *axis);

/* The result's shape, for an input of this shape. */
yk_shape sliding_shape(const slide *s, yk_shape input, int64_t channels);

/* Writes the first four attributes. */
void sliding_set_window(node_spec *spec, const slide_axis *height, const slide_axis *width);

/* Pools x with nodes that have the op and the last two attributes of `spec`. */
int sliding_pool(graph *g, node_spec spec, int x, const slide *s);

/* A node with the same window as `like`. */
int sliding_add(graph *g, const op *o, const node *like, yk_shape shape, int first, int second);

/* A pooling or resampling call's result, in the type of its input x. */
int sliding_result(graph *g, int id, int x);

window sliding_window(const node *n, const box *input, const box *output);

#endif
