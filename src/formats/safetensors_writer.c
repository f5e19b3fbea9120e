#include "formats/safetensors.h"

#include "base/files.h"
#include "base/numbers.h"
#include "base/shape.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static element_type stored_type(const safetensors_value *value) {
    return value->type == YK_I32 ? ELEMENT_I64 : ELEMENT_F32;
}

/* Wide types go first, which keeps every tensor aligned for readers that map the file. */
static int compare_values(const void *left, const void *right) {
    const safetensors_value *a = left;
    const safetensors_value *b = right;
    if (a->type != b->type) {
        return a->type == YK_I32 ? -1 : 1;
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
        element_type type = stored_type(value);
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

static yk_status write_padded(output_file *file, const char *json, yk_failure *failure) {
    size_t length = strlen(json);
    uint64_t padded = ROUND_UP(length, 8);
    TRY(output_file_write(file, &padded, sizeof padded, failure));
    TRY(output_file_write(file, json, length, failure));
    return output_file_write(file, "       ", (size_t)padded - length, failure);
}

static yk_status write_header(output_file *file, const char *path, const safetensors_value *values,
                              size_t count, yk_failure *failure) {
    /* Hugging Face's loaders look for this mark of PyTorch's layouts. */
    json_t *header = json_pack("{s:{s:s}}", "__metadata__", "format", "pt");
    yk_status status =
        header ? describe_values(header, path, values, count, failure) : FAIL_HOST_MEMORY(failure);
    if (status == YK_OK) {
        char *json = json_dumps(header, JSON_COMPACT);
        status = json ? write_padded(file, json, failure) : FAIL_HOST_MEMORY(failure);
        free(json);
    }
    json_decref(header);
    return status;
}

static yk_status write_widened(output_file *file, const int32_t *integers, size_t count,
                               yk_failure *failure) {
    int64_t wide[1024];
    for (size_t done = 0; done < count; done += COUNT_OF(wide)) {
        size_t piece = MIN(count - done, COUNT_OF(wide));
        for (size_t i = 0; i < piece; i++) {
            wide[i] = integers[done + i];
        }
        TRY(output_file_write(file, wide, piece * sizeof *wide, failure));
    }
    return YK_OK;
}

static yk_status write_value(output_file *file, const safetensors_value *value,
                             safetensors_source *source, void *user, yk_failure *failure) {
    size_t count = (size_t)shape_elements(value->shape);
    size_t bytes = count * dtype_size(value->type);
    void *data = malloc(bytes);
    yk_status status =
        data ? source(user, value->name, data, bytes, failure) : FAIL_HOST_MEMORY(failure);
    if (status == YK_OK) {
        status = value->type == YK_I32 ? write_widened(file, data, count, failure)
                                       : output_file_write(file, data, bytes, failure);
    }
    free(data);
    return status;
}

yk_status safetensors_save(const char *path, safetensors_value *values, size_t count,
                           safetensors_source *source, void *user, yk_failure *failure) {
    qsort(values, count, sizeof *values, compare_values);
    output_file *file = NULL;
    TRY(output_file_open(path, &file, failure));
    yk_status status = write_header(file, path, values, count, failure);
    for (size_t i = 0; i < count && status == YK_OK; i++) {
        status = write_value(file, &values[i], source, user, failure);
    }
    return output_file_close(file, status, failure);
}
