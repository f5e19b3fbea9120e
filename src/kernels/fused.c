#include "kernels/fused.h"

#include <string.h>

bool term_uses_input(const term *t, int input) {
    return strstr(t->formula, (char[]){'$', (char)('0' + input), '\0'}) != NULL;
}

int expression_add(expression *e, term added) {
    e->terms[e->term_count] = added;
    return e->term_count++;
}

int fused_load(fused *f, const view *operand) {
    int index = f->expression.operand_count++;
    f->operands[index] = *operand;
    return expression_add(&f->expression,
                          (term){.kind = TERM_LOAD, .type = operand->type, .operand = index});
}

void fused_result(fused *f, int result, const view *output) {
    int index = f->expression.result_count++;
    f->expression.results[index] = result;
    if (output) {
        f->outputs[index] = *output;
    }
}

void fused_begin(fused *f, int rank, const uint32_t *extent) {
    memset(f, 0, sizeof *f);
    f->rank = rank;
    memcpy(f->extent, extent, (size_t)rank * sizeof *extent);
}

void fused_plain_store(fused *f, int rank, const uint32_t *extent, const view *output) {
    fused_begin(f, rank, extent);
    fused_result(f, expression_add(&f->expression, (term){.kind = TERM_VALUE}), output);
}

uint64_t fused_elements(const fused *f) {
    uint64_t elements = 1;
    for (int axis = 0; axis < f->rank; axis++) {
        elements *= f->extent[axis];
    }
    return elements;
}

uint64_t fused_elements_of(const fused *f, const view *v) {
    uint64_t elements = 1;
    for (int axis = 0; axis < f->rank; axis++) {
        elements *= v->stride[axis] ? f->extent[axis] : 1;
    }
    return elements;
}

view view_dense(int storage, yk_dtype type, int rank, const uint32_t *extent) {
    view dense = {.storage = storage, .type = type};
    uint32_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        dense.stride[axis] = stride;
        stride *= extent[axis];
    }
    return dense;
}

size_t view_address(const view *v, int rank, const uint32_t *extent, size_t index) {
    size_t address = v->offset;
    for (int axis = rank - 1; axis >= 0; axis--) {
        address += index % extent[axis] * v->stride[axis];
        index /= extent[axis];
    }
    return address;
}

view view_with_lead(const view *v, uint32_t stride) {
    view result = *v;
    result.stride[0] = stride;
    memcpy(result.stride + 1, v->stride, sizeof v->stride - sizeof v->stride[0]);
    return result;
}
