#ifndef YOKE_KERNELS_WINDOW_H
#define YOKE_KERNELS_WINDOW_H

#include <stdint.h>

/* Keeps the kernels' 32-bit arithmetic on positions from wrapping. */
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

#endif
