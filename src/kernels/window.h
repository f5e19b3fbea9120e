#ifndef YOKE_KERNELS_WINDOW_H
#define YOKE_KERNELS_WINDOW_H

#include "kernels/builder.h"

/* The largest size, stride, padding or dilation. It keeps the kernels' 32-bit arithmetic on
 * positions from wrapping. */
#define WINDOW_MAX_SIZE 32767

/* A window that slides over a plane. Each pair is height, then width. */
typedef struct window {
    uint32_t input[2];
    uint32_t output[2];
    uint32_t size[2];
    uint32_t stride[2];
    uint32_t padding[2];
    uint32_t dilation[2];
} window;

/* Defines the constants WINDOW_HEIGHT and WINDOW_WIDTH, and STRIDE, PADDING and DILATION with the
 * endings _Y and _X. */
void window_define(builder *b, const window *w);

#endif
