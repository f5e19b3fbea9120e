#include "formats/npy.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static yk_status refuse(const file_array *array, const char *cause, yk_failure *failure) {
    return FAIL(failure, YK_ERROR_INPUT, "%s is a .npy file, but %s", array->input.path, cause);
}

static const char *skip_spaces(const char *at) {
    return at + strspn(at, " \t");
}

/* Where the value of a key starts; at an empty string if the key is absent. */
static const char *find_value(const char *header, const char *key) {
    const char *at = strstr(header, key);
    at = at ? at + strlen(key) : "";
    at = *at == '\'' || *at == '"' ? skip_spaces(at + 1) : "";
    return *at == ':' ? skip_spaces(at + 1) : "";
}

/* A value such as '<u2'. */
static bool parse_type(const char *value, file_array *array) {
    static const struct {
        const char *code;
        element_type type;
    } codes[] = {{"u1", ELEMENT_U8},  {"u2", ELEMENT_U16}, {"u4", ELEMENT_U32}, {"u8", ELEMENT_U64},
                 {"i1", ELEMENT_I8},  {"i2", ELEMENT_I16}, {"i4", ELEMENT_I32}, {"i8", ELEMENT_I64},
                 {"f2", ELEMENT_F16}, {"f4", ELEMENT_F32}, {"f8", ELEMENT_F64}};
    if (strlen(value) < 5 || !strchr("'\"", value[0]) || !strchr("<>|=", value[1]) ||
        value[4] != value[0]) {
        return false;
    }
    array->big_endian = value[1] == '>';
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (strncmp(value + 2, codes[i].code, 2) == 0) {
            array->type = codes[i].type;
            return true;
        }
    }
    return false;
}

/* A value such as (3,) or (2, 5). Python 2 wrote an L after each number. */
static bool parse_shape(const char *value, yk_shape *shape) {
    *shape = (yk_shape){0};
    if (*value != '(') {
        return false;
    }
    const char *at = skip_spaces(value + 1);
    while (*at >= '0' && *at <= '9' && shape->rank < YK_MAX_RANK) {
        char *end = NULL;
        shape->dims[shape->rank++] = strtoll(at, &end, 10);
        at = skip_spaces(end + (*end == 'L'));
        if (*at != ',') {
            break;
        }
        at = skip_spaces(at + 1);
    }
    return *at == ')' && shape_valid(*shape);
}

/* The two orders differ only if several axes are longer than 1. */
static bool order_matters(yk_shape shape) {
    int long_axes = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        long_axes += shape.dims[axis] > 1;
    }
    return long_axes > 1;
}

static yk_status parse_header(const char *header, file_array *array, yk_failure *failure) {
    if (!parse_type(find_value(header, "descr"), array)) {
        return refuse(array,
                      "its elements are not plain numbers; save one array of integers, such as "
                      "np.concatenate(rows).astype(\"u4\")",
                      failure);
    }
    if (!parse_shape(find_value(header, "shape"), &array->shape)) {
        return refuse(array, "its shape is empty or impossible", failure);
    }
    if (order_matters(array->shape) &&
        strncmp(find_value(header, "fortran_order"), "False", 5) != 0) {
        return refuse(array, "it is in Fortran's order; save np.ascontiguousarray of it", failure);
    }
    return YK_OK;
}

yk_status npy_read_header(file_array *array, yk_failure *failure) {
    const input_file *input = &array->input;
    uint8_t start[12] = {0};
    TRY(input_file_read(input, 0, start, (size_t)MIN(sizeof start, input->bytes), failure));
    uint8_t version = start[6];
    uint64_t first = version == 1 ? 10 : 12;
    uint32_t length = 0;
    memcpy(&length, start + 8, (size_t)first - 8);
    if (first + length > input->bytes) {
        return refuse(array, "it is truncated; copy or download it again", failure);
    }
    if (version < 1 || version > 3 || length > NPY_MAX_HEADER_BYTES) {
        phrase cause = phrase_format("its header has version %d and %" PRIu32
                                     " bytes; the limits are versions 1 to 3, and %d bytes",
                                     version, length, NPY_MAX_HEADER_BYTES);
        return refuse(array, cause.text, failure);
    }
    char header[NPY_MAX_HEADER_BYTES + 1] = "";
    TRY(input_file_read(input, first, header, length, failure));
    TRY(parse_header(header, array, failure));
    array->offset = first + length;
    uint64_t end =
        array->offset + (uint64_t)shape_elements(array->shape) * element_size(array->type);
    if (end != input->bytes) {
        return refuse(array,
                      end > input->bytes ? "it is truncated; copy or download it again"
                                         : "more follows its first array; save one array to a file",
                      failure);
    }
    return YK_OK;
}
