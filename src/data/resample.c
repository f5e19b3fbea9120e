#include "data/resample.h"

#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* One new pixel is a weighted sum of `count` old ones from `first` on. */
typedef struct taps {
    int64_t first;
    int64_t count;
    float *weights;
} taps;

typedef struct axis_filter {
    int64_t count;
    taps *pixels;
    float *weights;
    int64_t first; /* the old pixels that any of them reads */
    int64_t end;
} axis_filter;

static void weigh(taps *pixel, double centre, double reach, int64_t extent) {
    pixel->first = MAX((int64_t)(centre - reach + 0.5), 0);
    pixel->count = MIN((int64_t)(centre + reach + 0.5), extent) - pixel->first;
    double sum = 0;
    for (int64_t i = 0; i < pixel->count; i++) {
        double distance = fabs((double)(pixel->first + i) + 0.5 - centre) / reach;
        pixel->weights[i] = (float)MAX(1 - distance, 0);
        sum += pixel->weights[i];
    }
    for (int64_t i = 0; i < pixel->count; i++) {
        pixel->weights[i] = (float)(pixel->weights[i] / sum);
    }
}

static bool filter_create(axis_filter *filter, int64_t extent, resample_span span) {
    double scale = (double)extent / (double)span.scaled;
    double reach = MAX(scale, 1);
    int64_t most = 2 * (int64_t)ceil(reach) + 1;
    *filter = (axis_filter){span.count, calloc((size_t)span.count, sizeof(taps)),
                            malloc((size_t)(span.count * most) * sizeof(float)), extent, 0};
    if (!filter->pixels || !filter->weights) {
        return false;
    }
    for (int64_t i = 0; i < span.count; i++) {
        taps *pixel = &filter->pixels[span.mirrored ? span.count - 1 - i : i];
        int64_t place = span.first + i;
        if (place >= 0 && place < span.scaled) {
            pixel->weights = filter->weights + i * most;
            weigh(pixel, ((double)place + 0.5) * scale, reach, extent);
            filter->first = MIN(filter->first, pixel->first);
            filter->end = MAX(filter->end, pixel->first + pixel->count);
        }
    }
    filter->first = MIN(filter->first, filter->end);
    return true;
}

static void filter_free(axis_filter *filter) {
    free(filter->pixels);
    free(filter->weights);
}

static void load_row(const pixel_view *from, ptrdiff_t start, const axis_filter *across,
                     float *line) {
    for (int64_t x = across->first; x < across->end; x++) {
        ptrdiff_t index = start + x * from->column_step;
        line[x] = from->bytes ? (float)from->bytes[index] / 255 : from->floats[index];
    }
}

static void filter_across(const float *line, const axis_filter *across, float *result) {
    for (int64_t x = 0; x < across->count; x++) {
        const taps *pixel = &across->pixels[x];
        float sum = 0;
        for (int64_t i = 0; i < pixel->count; i++) {
            sum += pixel->weights[i] * line[pixel->first + i];
        }
        result[x] = sum;
    }
}

static void filter_down(const float *rows, const axis_filter *down, int64_t width, float *result) {
    memset(result, 0, (size_t)(down->count * width) * sizeof *result);
    for (int64_t y = 0; y < down->count; y++) {
        const taps *pixel = &down->pixels[y];
        for (int64_t i = 0; i < pixel->count; i++) {
            const float *row = rows + (pixel->first + i - down->first) * width;
            for (int64_t x = 0; x < width; x++) {
                result[y * width + x] += pixel->weights[i] * row[x];
            }
        }
    }
}

static bool filter_planes(const pixel_view *from, int64_t channels, const axis_filter *down,
                          const axis_filter *across, float *result) {
    int64_t width = across->count;
    float *line = calloc((size_t)(from->width + (down->end - down->first) * width), sizeof *line);
    if (!line) {
        return false;
    }
    float *rows = line + from->width;
    for (int64_t channel = 0; channel < channels; channel++) {
        for (int64_t y = down->first; y < down->end; y++) {
            load_row(from, channel * from->channel_step + y * from->row_step, across, line);
            filter_across(line, across, rows + (y - down->first) * width);
        }
        filter_down(rows, down, width, result + channel * down->count * width);
    }
    free(line);
    return true;
}

yk_status resample(const pixel_view *from, int64_t channels, resample_span rows,
                   resample_span columns, float *result, yk_failure *failure) {
    axis_filter down = {0};
    axis_filter across = {0};
    bool done = filter_create(&down, from->height, rows) &&
                filter_create(&across, from->width, columns) &&
                filter_planes(from, channels, &down, &across, result);
    filter_free(&down);
    filter_free(&across);
    return done ? YK_OK : FAIL_HOST_MEMORY(failure);
}

/* `row` is the first byte of a row of `from`. */
static void copy_row(const pixel_view *from, const uint8_t *row, resample_span columns,
                     uint8_t *result) {
    int64_t first = MAX(-columns.first, 0);
    int64_t end = MIN(from->width - columns.first, columns.count);
    if (first < end && from->column_step == 1 && !columns.mirrored) {
        memcpy(result + first, row + columns.first + first, (size_t)(end - first));
        return;
    }
    for (int64_t x = first; x < end; x++) {
        result[columns.mirrored ? columns.count - 1 - x : x] =
            row[(columns.first + x) * from->column_step];
    }
}

void resample_unscaled(const pixel_view *from, int64_t channels, resample_span rows,
                       resample_span columns, uint8_t *result) {
    memset(result, 0, (size_t)(channels * rows.count * columns.count));
    int64_t end = MIN(from->height - rows.first, rows.count);
    for (int64_t channel = 0; channel < channels; channel++) {
        const uint8_t *plane = from->bytes + channel * from->channel_step;
        for (int64_t y = MAX(-rows.first, 0); y < end; y++) {
            copy_row(from, plane + (rows.first + y) * from->row_step, columns,
                     result + (channel * rows.count + y) * columns.count);
        }
    }
}
