#include "formats/safetensors.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* Wide types go first, which keeps every tensor aligned for readers that map the file. */
static int compare_values(const void *left, const void *right) {
    const safetensors_value *a = left;
    const safetensors_value *b = right;
    if (element_size(a->type) != element_size(b->type)) {
        return element_size(a->type) > element_size(b->type) ? -1 : 1;
    }
    return strcmp(a->name, b->name);
}

static json_t *shape_json(yk_shape shape) {
    json_t *extents = json_array();
    for (int axis = 0; axis < shape.rank; axis++) {
        if (json_array_append_new(extents, json_integer(shape.dims[axis])) != 0) {
            json_decref(extents);
            return NULL;
        }
    }
    return extents;
}

static yk_status describe_values(json_t *header, const char *path, const safetensors_value *values,
                                 size_t count, yk_failure *failure) {
    json_int_t begin = 0;
    for (const safetensors_value *value = values; value < values + count; value++) {
        element_type type = value->type;
        json_int_t end = begin + shape_elements(value->shape) * (json_int_t)element_size(type);
        json_t *entry = json_pack("{s:s, s:o, s:[II]}", "dtype", element_name(type), "shape",
                                  shape_json(value->shape), "data_offsets", begin, end);
        if (!entry) {
            return FAIL_HOST_MEMORY(failure);
        }
        bool taken = json_object_get(header, value->name) != NULL;
        if (json_object_set_new(header, value->name, entry) != 0 || taken) {
            return FAIL(failure, YK_ERROR_ARGUMENT, "cannot write %s: the name \"%s\" is %s", path,
                        value->name, taken ? "taken" : "not UTF-8");
        }
        begin = end;
    }
    return YK_OK;
}

static yk_status describe_metadata(json_t *header, const char *path,
                                   const safetensors_contents *contents, yk_failure *failure) {
    json_t *metadata = json_object_get(header, "__metadata__");
    for (size_t i = 0; i < contents->metadata_count; i++) {
        yk_text_pair pair = contents->metadata[i];
        if (json_object_set_new(metadata, pair.key, json_string(pair.value)) != 0) {
            return FAIL(failure, YK_ERROR_ARGUMENT,
                        "cannot write %s: the metadata \"%s\" must be UTF-8 text", path,
                        pair.key ? pair.key : "");
        }
    }
    return YK_OK;
}

static yk_status write_padded(output_file *file, const char *path, const char *json,
                              yk_failure *failure) {
    size_t length = strlen(json);
    uint64_t padded = ROUND_UP(length, 8);
    if (padded > SAFETENSORS_MAX_HEADER_BYTES) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "cannot write %s: its names and metadata take %zu bytes, and the format's "
                    "limit is %d",
                    path, length, SAFETENSORS_MAX_HEADER_BYTES);
    }
    TRY(output_file_write(file, &padded, sizeof padded, failure));
    TRY(output_file_write(file, json, length, failure));
    return output_file_write(file, "       ", (size_t)padded - length, failure);
}

yk_status safetensors_write_header(output_file *file, const char *path,
                                   const safetensors_contents *contents, yk_failure *failure) {
    /* Hugging Face's loaders look for this mark of PyTorch's layouts. */
    json_t *header = json_pack("{s:{s:s}}", "__metadata__", "format", "pt");
    yk_status status =
        header ? describe_metadata(header, path, contents, failure) : FAIL_HOST_MEMORY(failure);
    if (status == YK_OK) {
        status = describe_values(header, path, contents->values, contents->count, failure);
    }
    if (status == YK_OK) {
        char *json = json_dumps(header, JSON_COMPACT);
        status = json ? write_padded(file, path, json, failure) : FAIL_HOST_MEMORY(failure);
        free(json);
    }
    json_decref(header);
    return status;
}

static yk_status write_value(output_file *file, const safetensors_contents *contents,
                             const safetensors_value *value, void *piece, yk_failure *failure) {
    size_t size = element_size(value->type);
    uint64_t total = (uint64_t)shape_elements(value->shape);
    for (uint64_t first = 0; first < total; first += SAFETENSORS_PIECE_BYTES / size) {
        size_t count = (size_t)MIN(total - first, SAFETENSORS_PIECE_BYTES / size);
        TRY(contents->source(contents->user, value, first, count, piece, failure));
        TRY(output_file_write(file, piece, count * size, failure));
    }
    return YK_OK;
}

yk_status safetensors_save(const char *path, const safetensors_contents *contents,
                           yk_failure *failure) {
    if (contents->count > 1) {
        qsort(contents->values, contents->count, sizeof *contents->values, compare_values);
    }
    output_file *file = NULL;
    TRY(output_file_open(path, &file, failure));
    void *piece = malloc(SAFETENSORS_PIECE_BYTES);
    yk_status status =
        piece ? safetensors_write_header(file, path, contents, failure) : FAIL_HOST_MEMORY(failure);
    for (size_t i = 0; i < contents->count && status == YK_OK; i++) {
        status = write_value(file, contents, &contents->values[i], piece, failure);
    }
    free(piece);
    return output_file_close(file, status, failure);
}
