/* Scaling a plane of pixels with a triangle filter that widens as the plane shrinks, which is what
 * Pillow and torchvision call antialiased bilinear. */
#ifndef YOKE_DATA_RESAMPLE_H
#define YOKE_DATA_RESAMPLE_H

#include "base/failure.h"

#include <stddef.h>

/* The element at (c, y, x) has the index c * channel_step + y * row_step + x * column_step. */
typedef struct pixel_view {
    const uint8_t *bytes; /* of which 255 is white; or NULL, and there are floats */
    const float *floats;
    int64_t height;
    int64_t width;
    ptrdiff_t channel_step;
    ptrdiff_t row_step;
    ptrdiff_t column_step;
} pixel_view;

/* One axis is scaled to `scaled` pixels, of which `count` from `first` on are wanted. Those that
 * lie outside are black. */
typedef struct resample_span {
    int64_t scaled;
    int64_t first;
    int64_t count;
    bool mirrored;
} resample_span;

/* Writes [channels, rows.count, columns.count], and computes no more than that. Fails only for lack
 * of memory. */
yk_status resample(const pixel_view *from, int64_t channels, resample_span rows,
                   resample_span columns, float *result, yk_failure *failure);

/* As resample, for bytes that keep their size and so stay bytes. */
void resample_unscaled(const pixel_view *from, int64_t channels, resample_span rows,
                       resample_span columns, uint8_t *result);

#endif
