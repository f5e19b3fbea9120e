#include "io/lora_merge.h"

#include "base/names.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "formats/lora_settings.h"
#include "graph/graph.h"
#include "runtime/loading.h"
#include "runtime/parts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const yk_parameter_info *lora_matrix_of(const yk_context *yk, const char *weight,
                                        const char *ending) {
    if (!name_has_ending(weight, ".weight")) {
        return NULL;
    }
    char name[GRAPH_MAX_NAME];
    int length = snprintf(name, sizeof name, "%.*s%s", (int)(strlen(weight) - strlen(".weight")),
                          weight, ending);
    const parameter *p =
        length < GRAPH_MAX_NAME ? parameter_find(context_parameters(yk), name) : NULL;
    return p ? &p->info : NULL;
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
    const float *down; /* [rank, columns] */
    float *up;         /* [the piece's rows, rank] */
    float *sums;       /* [columns] */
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

void lora_merger_free(lora_merger *m) {
    free(m->down);
    m->down = NULL;
    m->down_of = NULL;
}

/* Every piece of a weight needs the whole of A, so it is read only for the first. */
static yk_status hold_down(lora_merger *m, const yk_parameter_info *down, yk_failure *failure) {
    if (m->down_of == down) {
        return YK_OK;
    }
    lora_merger_free(m);
    int64_t count = shape_elements(down->shape);
    m->down = malloc((size_t)count * sizeof *m->down);
    if (!m->down) {
        return FAIL_HOST_MEMORY(failure);
    }
    yk_status status = loading_read(m->yk, down->name, 0, count, m->down);
    m->down_of = status == YK_OK ? down : NULL;
    return status == YK_OK ? YK_OK : FAIL(failure, status, "%s", yk_error(m->yk));
}

yk_status lora_merge_piece(lora_merger *m, const char *name, int64_t first, int64_t count,
                           float *values, yk_failure *failure) {
    yk_context *yk = m->yk;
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
    TRY(hold_down(m, down, failure));
    factors f = {down->shape.dims[0], shape.dims[1], first / shape.dims[1], m->down};
    int64_t rows = (first + count - 1) / f.columns - f.first_row + 1;
    f.up = calloc((size_t)(rows * f.rank + f.columns), sizeof(float));
    if (!f.up) {
        return FAIL_HOST_MEMORY(failure);
    }
    f.sums = f.up + rows * f.rank;
    yk_status status = loading_read(yk, up->name, f.first_row * f.rank, rows * f.rank, f.up);
    if (status == YK_OK) {
        add_product(&f, (float)m->scale, first, count, values);
    }
    free(f.up);
    return status == YK_OK ? YK_OK : FAIL(failure, status, "%s", yk_error(yk));
}
