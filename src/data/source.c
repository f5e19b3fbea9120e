#include "data/source.h"

#include "base/shape.h"

#include <stdlib.h>
#include <string.h>
#include <yoke/ops.h>

static yk_status find_in_folder(const source_request *request, const folder_listing *folder,
                                data_source *source) {
    if (source_is_idx(folder)) {
        return source_find_idx(request, folder, source);
    }
    return source_is_tokens(folder) ? source_find_tokens(request, folder, source)
                                    : source_find_pictures(request, folder, source);
}

static yk_status find(const source_request *request, data_source *source) {
    if (!input_is_folder(request->path)) {
        return name_has_ending(request->path, ".bin") ? source_find_tokens(request, NULL, source)
                                                      : source_find_safetensors(request, source);
    }
    folder_listing folder;
    yk_status status = folder_list(request->path, &folder, request->failure);
    if (status == YK_OK) {
        status = find_in_folder(request, &folder, source);
    }
    folder_listing_free(&folder);
    return status;
}

yk_status source_open(const source_request *request, data_source *source) {
    TRY(find(request, source));
    return source_has_pictures(source) ? source_check_pictures(request, source)
                                       : source_check_arrays(source, request->failure);
}

yk_status source_open_pictures(const source_request *request, const char *const *paths,
                               size_t count, data_source *source) {
    for (size_t i = 0; i < count; i++) {
        TRY(names_add(&source->pictures, paths[i], request->failure));
        if (!LIST_TRY_ADD(source->picture_labels, YK_IGNORED_LABEL)) {
            return FAIL_HOST_MEMORY(request->failure);
        }
    }
    return source_check_pictures(request, source);
}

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
    names_free(&source->pictures);
    free(source->picture_labels.items);
    free(source->picture_sizes);
    names_free(&source->class_names);
}

bool source_has_pictures(const data_source *source) {
    return source->pictures.count > 0;
}

bool source_has_pixels(const data_source *source) {
    return source_has_pictures(source) ||
           (source->input_type == YK_F32 && source->inputs.type == ELEMENT_U8);
}

yk_status source_read_inputs(const data_source *source, int64_t sample, yk_dtype type, void *inputs,
                             yk_failure *failure) {
    size_t count = (size_t)shape_elements(source->sample_shape);
    if (source->blank) {
        memset(inputs, 0, count * dtype_size(type));
        return YK_OK;
    }
    TRY(array_read(&source->inputs, (uint64_t)sample * count, count, type, inputs, failure));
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
    return array_read(&source->labels, (uint64_t)sample * count, count, YK_I32, labels, failure);
}

const char *source_file_named(const folder_listing *folder, const char *name) {
    for (int i = 0; i < folder->files.count; i++) {
        if (strcmp(path_name(folder->files.items[i]), name) == 0) {
            return folder->files.items[i];
        }
    }
    return NULL;
}
