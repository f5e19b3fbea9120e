#include "data/source.h"

#include "base/shape.h"

#include <stdlib.h>
#include <string.h>
#include <yoke/ops.h>

data_source source_blank(yk_shape shape) {
    yk_shape sample = {shape.rank - 1};
    memcpy(sample.dims, shape.dims + 1, (size_t)sample.rank * sizeof *sample.dims);
    bool tokens = sample.rank == 1;
    return (data_source){.samples = shape.dims[0],
                         .sample_shape = sample,
                         .input_type = tokens ? YK_I32 : YK_F32,
                         .label_shape = tokens ? sample : (yk_shape){0},
                         .largest.value = -1,
                         .blank = true,
                         .inputs.type = tokens ? ELEMENT_U16 : ELEMENT_U8};
}

void source_close(data_source *source) {
    array_close(&source->inputs);
    array_close(&source->labels);
    array_close(&source->lengths);
    free(source->starts);
    names_free(&source->pictures);
    free(source->picture_labels.items);
    free(source->picture_sizes);
    names_free(&source->class_names);
    free(source->rows);
    text_free(&source->part_name);
    text_free(&source->test_part_name);
    names_free(&source->left_out);
}

void source_notify(const source_request *request, text *message) {
    if (request->options.on_notice && !message->failed) {
        request->options.on_notice(request->options.user, message->data);
    }
    text_free(message);
}

void source_drop_pictures(data_source *source, const bool *dropped) {
    int remaining = 0;
    for (int i = 0; i < source->pictures.count; i++) {
        if (dropped[i]) {
            free(source->pictures.items[i]);
            continue;
        }
        source->pictures.items[remaining] = source->pictures.items[i];
        source->picture_labels.items[remaining++] = source->picture_labels.items[i];
    }
    source->pictures.count = remaining;
    source->picture_labels.count = remaining;
}

bool source_has_pictures(const data_source *source) {
    return source->pictures.count > 0;
}

bool source_has_pixels(const data_source *source) {
    return source_has_pictures(source) ||
           (source->input_type == YK_F32 && source->inputs.type == ELEMENT_U8);
}

uint64_t source_row(const data_source *source, int64_t sample) {
    return (uint64_t)(source->rows ? source->rows[sample] : sample);
}

/* Reads [H, W, C] as [C, H, W]. */
static yk_status read_transposed(const data_source *source, uint64_t first, yk_dtype type,
                                 void *planes, yk_failure *failure) {
    size_t count = (size_t)shape_elements(source->sample_shape);
    size_t channels = (size_t)source->sample_shape.dims[0];
    void *stored = malloc(count * dtype_size(type));
    yk_status status = stored ? array_read(&source->inputs, first, count, type, stored, failure)
                              : FAIL_HOST_MEMORY(failure);
    for (size_t channel = 0, to = 0; status == YK_OK && channel < channels; channel++) {
        for (size_t from = channel; from < count; from += channels, to++) {
            if (type == YK_U8) {
                ((uint8_t *)planes)[to] = ((const uint8_t *)stored)[from];
            } else {
                ((float *)planes)[to] = ((const float *)stored)[from];
            }
        }
    }
    free(stored);
    return status;
}

yk_status source_read_inputs(const data_source *source, int64_t sample, yk_dtype type, void *inputs,
                             yk_failure *failure) {
    size_t count = (size_t)shape_elements(source->sample_shape);
    if (source->blank) {
        memset(inputs, 0, count * dtype_size(type));
        return YK_OK;
    }
    if (source->starts) {
        return source_read_padded(source, &source->inputs, sample, (int64_t)count, inputs, failure);
    }
    uint64_t first = source_row(source, sample) * count;
    TRY(source->channels_last ? read_transposed(source, first, type, inputs, failure)
                              : array_read(&source->inputs, first, count, type, inputs, failure));
    if (type == YK_F32 && source_has_pixels(source)) {
        for (size_t i = 0; i < count; i++) {
            ((float *)inputs)[i] /= 255;
        }
    }
    return YK_OK;
}

yk_status source_read_labels(const data_source *source, int64_t sample, int32_t *labels,
                             yk_failure *failure) {
    if (source_has_pictures(source)) {
        *labels = source->picture_labels.items[sample];
        return YK_OK;
    }
    size_t count = (size_t)shape_elements(source->label_shape);
    if (source->blank) {
        memset(labels, 0, count * sizeof *labels);
        return YK_OK;
    }
    if (source->starts) {
        return source_read_padded(source, &source->labels, sample, (int64_t)count, labels, failure);
    }
    uint64_t first = source_row(source, sample) * count;
    if (source->labels_shifted) {
        first++;
        labels[--count] = YK_IGNORED_LABEL;
    }
    return array_read(&source->labels, first, count, YK_I32, labels, failure);
}
