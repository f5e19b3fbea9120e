#include "io/lora_merge.h"

#include "base/names.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "formats/lora_settings.h"
#include "runtime/loading.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const yk_parameter_info *lora_matrix_of(const yk_context *yk, const char *weight,
                                        const char *ending) {
    if (!name_has_ending(weight, ".weight")) {
        return NULL;
    }
    size_t length = strlen(weight) - strlen(".weight");
    for (size_t i = 0; i < yk_parameter_count(yk); i++) {
        const yk_parameter_info *p = yk_parameter_at(yk, i);
        if (strncmp(p->name, weight, length) == 0 && strcmp(p->name + length, ending) == 0) {
            return p;
        }
    }
    return NULL;
}

yk_status lora_check_adapters(const yk_context *yk, const char *call, const yk_lora_options *given,
                              yk_lora_options *chosen, yk_failure *failure) {
    const char *fault = lora_settings_read(given, chosen);
    if (fault) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: %s", call, fault);
    }
    bool found = false;
    for (size_t i = 0; i < yk_parameter_count(yk); i++) {
        const yk_parameter_info *p = yk_parameter_at(yk, i);
        size_t length = lora_layer_length(p->name);
        int axis = strcmp(p->name + length, LORA_UP_ENDING) == 0;
        if (length > 0 &&
            (p->type != YK_F32 || p->shape.rank != 2 || p->shape.dims[axis] != chosen->rank)) {
            return FAIL(failure, YK_ERROR_ARGUMENT,
                        "%s: \"%s\" is %s, but the options have the rank %" PRId64
                        "; pass the options that the layers were called with",
                        call, p->name, shape_phrase(p->shape).text, chosen->rank);
        }
        found |= length > 0;
    }
    return found ? YK_OK
                 : FAIL(failure, YK_ERROR_ARGUMENT,
                        "%s: the model has no adapters; a step with yk_lora_linear creates them",
                        call);
}

/* The two matrices, as far as one piece needs them. */
typedef struct factors {
    int64_t rank;
    int64_t columns;
    int64_t first_row;
    float *down; /* [rank, columns] */
    float *up;   /* [the piece's rows, rank] */
    float *sums; /* [columns] */
} factors;

/* The product is summed before it meets the much larger weight, as in PEFT. */
static void add_product(const factors *f, float scale, int64_t first, int64_t count,
                        float *values) {
    for (int64_t at = first, length; at < first + count; at += length) {
        int64_t column = at % f->columns;
        length = MIN(f->columns - column, first + count - at);
        const float *up = f->up + (at / f->columns - f->first_row) * f->rank;
        memset(f->sums, 0, (size_t)length * sizeof *f->sums);
        for (int64_t k = 0; k < f->rank; k++) {
            const float *down = f->down + k * f->columns + column;
            const float factor = up[k];
            for (int64_t i = 0; i < length; i++) {
                f->sums[i] += factor * down[i];
            }
        }
        for (int64_t i = 0; i < length; i++) {
            values[at - first + i] += scale * f->sums[i];
        }
    }
}

yk_status lora_merge_piece(yk_context *yk, const char *name, double scale, int64_t first,
                           int64_t count, float *values, yk_failure *failure) {
    const yk_parameter_info *down = lora_matrix_of(yk, name, LORA_DOWN_ENDING);
    const yk_parameter_info *up = lora_matrix_of(yk, name, LORA_UP_ENDING);
    if (!down && !up) {
        return YK_OK;
    }
    yk_shape shape = yk_parameter_find(yk, name)->shape;
    if (!down || !up || !shape_equal(shape, YK_SHAPE(up->shape.dims[0], down->shape.dims[1]))) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "the adapter of \"%s\" %s lacks a matrix or has another shape, and cannot be "
                    "merged",
                    name, shape_phrase(shape).text);
    }
    factors f = {down->shape.dims[0], shape.dims[1], first / shape.dims[1]};
    int64_t rows = (first + count - 1) / f.columns - f.first_row + 1;
    f.down = calloc((size_t)(f.rank * (f.columns + rows) + f.columns), sizeof(float));
    if (!f.down) {
        return FAIL_HOST_MEMORY(failure);
    }
    f.up = f.down + f.rank * f.columns;
    f.sums = f.up + rows * f.rank;
    yk_status status = loading_read(yk, down->name, 0, f.rank * f.columns, f.down);
    status = status == YK_OK ? loading_read(yk, up->name, f.first_row * f.rank, rows * f.rank, f.up)
                             : status;
    if (status == YK_OK) {
        add_product(&f, (float)scale, first, count, values);
    }
    free(f.down);
    return status == YK_OK ? YK_OK : FAIL(failure, status, "%s", yk_error(yk));
}
