#include "data/transform.h"

#include "base/numbers.h"
#include "base/options.h"
#include "base/random.h"
#include "base/shape.h"
#include "data/resample.h"
#include "formats/picture.h"
#include "formats/recipe.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_sized(const yk_transform *t) {
    return t->resize || t->height || t->width;
}

/* A deviation of 1 changes nothing, but keeps a recipe's normalisation out. */
static bool states_normalisation(const yk_transform *t) {
    bool any = false;
    for (int channel = 0; channel < 3; channel++) {
        any = any || t->mean[channel] != 0 || t->deviation[channel] != 0;
    }
    return any;
}

static bool normalises(const yk_transform *t) {
    bool any = false;
    for (int channel = 0; channel < 3; channel++) {
        any = any || t->mean[channel] != 0 || option_number(t->deviation[channel], 1) != 1;
    }
    return any;
}

static bool does_anything(const yk_transform *t) {
    return t->channels || is_sized(t) || t->random_crop || t->flip || normalises(t);
}

static void inherit(yk_transform *t, const yk_recipe *like, bool picture_files) {
    yk_transform old = *like->transform;
    /* A model that learnt from arrays as they were needs pictures of their shape. */
    if (picture_files && like->sample_shape.rank == 3) {
        const int64_t *dims = like->sample_shape.dims;
        old.channels = dims[0] == 1 || dims[0] == 3 ? (int32_t)dims[0] : 0;
        old.height = (int32_t)MIN(dims[1], INT32_MAX);
        old.width = (int32_t)MIN(dims[2], INT32_MAX);
    }
    t->channels = t->channels ? t->channels : old.channels;
    if (!is_sized(t)) {
        t->resize = old.resize;
        t->height = old.height;
        t->width = old.width;
    }
    if (!states_normalisation(t)) {
        memcpy(t->mean, old.mean, sizeof t->mean);
        memcpy(t->deviation, old.deviation, sizeof t->deviation);
    }
}

static void complete(yk_transform *t, const source_request *request, const data_source *source) {
    if (source_has_pictures(source) && !t->channels) {
        t->channels = 3;
    }
    if (source_has_pictures(source) && !is_sized(t)) {
        t->height = (int32_t)source->sample_shape.dims[1];
        t->width = (int32_t)source->sample_shape.dims[2];
    }
    int32_t side = t->height || t->width ? MAX(t->height, t->width) : t->resize;
    t->height = t->height ? t->height : side;
    t->width = t->width ? t->width : side;
    if (request->options.part == YK_PART_TEST) {
        t->random_crop = false;
        t->flip = false;
    }
}

static yk_status check_suits(const yk_transform *t, const char *path, yk_shape stored,
                             yk_failure *failure) {
    if (stored.rank != 3) {
        return does_anything(t) ? FAIL(failure, YK_ERROR_ARGUMENT,
                                       "%s: its samples are %s, and only samples [C, H, W] can be "
                                       "resized, cropped, flipped or normalised",
                                       path, shape_phrase(stored).text)
                                : YK_OK;
    }
    if ((t->channels || normalises(t)) && stored.dims[0] != 1 && stored.dims[0] != 3) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "%s: its samples are %s, and only 1 or 3 channels can be converted or "
                    "normalised",
                    path, shape_phrase(stored).text);
    }
    return YK_OK;
}

/* Only a folder of pictures names its classes, and only a published model's recipe has no shape.
 * Floats for such models have been prepared by someone, and would be normalised twice. */
static bool is_prepared(const data_source *source, const yk_recipe *like) {
    return (like->class_name_count > 0 || like->sample_shape.rank == 0) &&
           !source_has_pictures(source) && element_is_float(source->inputs.type);
}

/* The size that a picture is scaled to, before the window is cut from it. */
static yk_shape scaled_size(const transform *t, int64_t own_height, int64_t own_width) {
    int64_t height = t->chosen.resize ? t->chosen.resize : t->shape.dims[1];
    int64_t width = t->chosen.resize ? t->chosen.resize : t->shape.dims[2];
    return own_height * width > own_width * height
               ? YK_SHAPE(width * own_height / own_width, width)
               : YK_SHAPE(height, height * own_width / own_height);
}

static bool keeps_size(const transform *t, int64_t height, int64_t width) {
    return shape_equal(scaled_size(t, height, width), YK_SHAPE(height, width));
}

/* Picture files turn grey as bytes, but arrays do so as floats. */
static bool keeps_bytes(const transform *t, const data_source *source) {
    if (!source_has_pictures(source)) {
        const int64_t *dims = source->sample_shape.dims;
        return source_has_pixels(source) &&
               (!t->active || (t->shape.dims[0] >= dims[0] && keeps_size(t, dims[1], dims[2])));
    }
    bool keeps = true;
    for (int64_t i = 0; keeps && i < source->samples; i++) {
        keeps = keeps_size(t, source->picture_sizes[i].height, source->picture_sizes[i].width);
    }
    return keeps;
}

yk_status transform_choose(const source_request *request, const data_source *source,
                           transform *result, yk_failure *failure) {
    yk_transform *t = &result->chosen;
    OPTIONS_READ(*t, request->options.transform);
    yk_shape stored = source->sample_shape;
    const yk_recipe *like = request->options.like;
    if (like && stored.rank == 3 && !is_prepared(source, like)) {
        inherit(t, like, source_has_pictures(source));
    }
    phrase fault = recipe_transform_fault(t);
    if (*fault.text) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "cannot prepare %s: %s", request->path, fault.text);
    }
    complete(t, request, source);
    TRY(check_suits(t, request->path, stored, failure));
    result->active = does_anything(t);
    result->shape = result->active ? YK_SHAPE(t->channels ? t->channels : stored.dims[0],
                                              t->height ? t->height : stored.dims[1],
                                              t->width ? t->width : stored.dims[2])
                                   : stored;
    result->type = keeps_bytes(result, source) ? YK_U8 : source->input_type;
    return YK_OK;
}

yk_transform transform_without_chance(const transform *t) {
    yk_transform fixed = t->chosen;
    fixed.padding = 0;
    fixed.random_crop = false;
    fixed.flip = false;
    return fixed;
}

/* The longer side is rounded down, and the centre to even, as in torchvision. */
static resample_span place_window(const yk_transform *t, int64_t scaled, int64_t count,
                                  uint64_t chance) {
    int64_t slack = scaled + 2 * (int64_t)t->padding - count;
    int64_t first = t->random_crop ? (int64_t)(chance % (uint64_t)(slack + 1)) - t->padding
                                   : llrint((double)(scaled - count) / 2);
    return (resample_span){scaled, first, count};
}

bool transform_normalisation(const transform *t, float mean[3], float deviation[3]) {
    for (int channel = 0; channel < 3; channel++) {
        mean[channel] = t->chosen.mean[channel];
        deviation[channel] = (float)option_number(t->chosen.deviation[channel], 1);
    }
    return normalises(&t->chosen);
}

static void normalise(const transform *t, float *result) {
    float mean[3];
    float deviation[3];
    int64_t channels = transform_normalisation(t, mean, deviation) ? t->shape.dims[0] : 0;
    int64_t plane = shape_span(t->shape, 1, 3);
    for (int64_t channel = 0; channel < MIN(channels, 3); channel++) {
        for (int64_t i = channel * plane; i < (channel + 1) * plane; i++) {
            result[i] = (result[i] - mean[channel]) / deviation[channel];
        }
    }
}

static yk_status apply(const transform *t, const pixel_view *from, uint64_t key, void *result,
                       yk_failure *failure) {
    const yk_transform *chosen = &t->chosen;
    yk_shape scaled = scaled_size(t, from->height, from->width);
    resample_span rows =
        place_window(chosen, scaled.dims[0], t->shape.dims[1], random_bits(key, 0));
    resample_span columns =
        place_window(chosen, scaled.dims[1], t->shape.dims[2], random_bits(key, 1));
    columns.mirrored = chosen->flip && random_bits(key, 2) % 2;
    if (t->type == YK_U8) {
        resample_unscaled(from, t->shape.dims[0], rows, columns, result);
        return YK_OK;
    }
    TRY(resample(from, t->shape.dims[0], rows, columns, result, failure));
    normalise(t, result);
    return YK_OK;
}

/* Leaves the brightness of ITU-R 601 in the red bytes, rounded as Pillow does. */
static void grey_bytes(uint8_t *pixels, int64_t count) {
    for (uint8_t *rgb = pixels; rgb < pixels + 3 * count; rgb += 3) {
        rgb[0] = (uint8_t)((rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 32768) >> 16);
    }
}

static void grey_planes(float *planes, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        planes[i] =
            0.299F * planes[i] + 0.587F * planes[count + i] + 0.114F * planes[2 * count + i];
    }
}

static yk_status read_picture(const transform *t, const char *path, uint64_t key, void *result,
                              yk_failure *failure) {
    picture p;
    TRY(picture_read(path, &p, failure));
    if (t->type == YK_U8 && !keeps_size(t, p.height, p.width)) {
        free(p.pixels);
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s: its size has changed since the data was opened; open the data again",
                    path);
    }
    if (t->shape.dims[0] == 1) {
        grey_bytes(p.pixels, (int64_t)p.height * p.width);
    }
    pixel_view view = {p.pixels + p.origin, NULL, p.height, p.width, 1, p.row_step, p.column_step};
    yk_status status = apply(t, &view, key, result, failure);
    free(p.pixels);
    return status;
}

static yk_status read_planes(const transform *t, const data_source *source, int64_t sample,
                             uint64_t key, void *result, yk_failure *failure) {
    const int64_t *dims = source->sample_shape.dims;
    int64_t plane = dims[1] * dims[2];
    void *planes = malloc((size_t)(dims[0] * plane) * dtype_size(t->type));
    yk_status status = planes ? source_read_inputs(source, sample, t->type, planes, failure)
                              : FAIL_HOST_MEMORY(failure);
    if (status == YK_OK) {
        if (t->shape.dims[0] < dims[0]) {
            grey_planes(planes, plane);
        }
        bool bytes = t->type == YK_U8;
        pixel_view view = {bytes ? planes : NULL,
                           bytes ? NULL : planes,
                           dims[1],
                           dims[2],
                           dims[0] > 1 ? plane : 0,
                           dims[2],
                           1};
        status = apply(t, &view, key, result, failure);
    }
    free(planes);
    return status;
}

yk_status transform_read(const transform *t, const data_source *source, int64_t sample,
                         uint64_t key, void *inputs, yk_failure *failure) {
    if (source_has_pictures(source)) {
        return read_picture(t, source->pictures.items[sample], key, inputs, failure);
    }
    return t->active ? read_planes(t, source, sample, key, inputs, failure)
                     : source_read_inputs(source, sample, t->type, inputs, failure);
}
