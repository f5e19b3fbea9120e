#include "plan/lower/epilogues.h"

#include "base/shape.h"
#include "plan/lower/chain.h"
#include "plan/lower/traffic.h"

#include <stdlib.h>
#include <string.h>

#define MAX_SUMS 2

typedef struct open_product {
    op_piece part;
    view operands[NODE_MAX_INPUTS];
    fused result;
    int action;
} open_product;

void epilogue_open(lowerer *state, const op_piece *part, const view *operands,
                   const fused *result) {
    int device = state->result.actions.items[state->result.actions.count - 1].device;
    if (part->node->op->kernel->is_product &&
        axis_orders_suit(&state->machine->devices[device].target)) {
        open_product *known = ARENA_NEW(state->scratch, open_product, 1);
        *known =
            (open_product){*part, .result = *result, .action = state->result.actions.count - 1};
        memcpy(known->operands, operands, (size_t)part->node->input_count * sizeof *operands);
        state->writers.items[result->outputs[0].storage].product = known;
    }
}

static const open_product *find_product(const lowerer *state, const fused *source) {
    for (int i = 0; i < source->expression.operand_count; i++) {
        int id = source->operands[i].storage;
        const open_product *found = id < 0 ? NULL : state->writers.items[id].product;
        if (found && chain_can_move(state, found->action)) {
            return found;
        }
    }
    return NULL;
}

static bool same_elements(const fused *work, const view *a, const view *b) {
    bool same = a->storage == b->storage && a->offset == b->offset;
    for (int axis = 0; axis < work->rank; axis++) {
        same &= work->extent[axis] == 1 || a->stride[axis] == b->stride[axis];
    }
    return same;
}

/* Gives the term of `work` for one of the source's that has an operand, or -1. */
static int add_operand(fused *work, term given, const view *operand) {
    expression *e = &work->expression;
    if (operand->storage == work->outputs[0].storage) {
        return same_elements(work, operand, &work->outputs[0]) ? e->results[0] : -1;
    }
    if (e->operand_count == EXPRESSION_MAX_OPERANDS) {
        return -1;
    }
    given.operand = e->operand_count++;
    work->operands[given.operand] = *operand;
    return expression_add(e, given);
}

/* Makes the source's results further results of the product's work. */
static bool append_source(fused *work, const fused *source, const view *output) {
    const expression *added = &source->expression;
    if (work->rank != source->rank + 1 ||
        memcmp(work->extent + 1, source->extent, (size_t)source->rank * sizeof *source->extent) !=
            0 ||
        work->expression.term_count + added->term_count > EXPRESSION_MAX_TERMS) {
        return false;
    }
    int numbers[EXPRESSION_MAX_TERMS] = {0};
    for (int i = 0; i < added->term_count; i++) {
        term next = added->terms[i];
        for (int k = 0; k < TERM_MAX_INPUTS; k++) {
            next.inputs[k] = numbers[next.inputs[k]];
        }
        view operand = view_with_lead(&source->operands[next.operand], 0);
        numbers[i] = next.kind == TERM_FORMULA ? expression_add(&work->expression, next)
                                               : add_operand(work, next, &operand);
        if (numbers[i] < 0) {
            return false;
        }
    }
    for (int i = 0; i < added->result_count; i++) {
        fused_result(work, numbers[added->results[i]], output);
    }
    return true;
}

static bool build_anew(const lowerer *state, const open_product *product, const fused *work,
                       launch *built) {
    const kernel_target *target =
        &state->machine->devices[state->result.actions.items[product->action].device].target;
    return product->part.node->op->kernel->launch(target, &product->part, product->operands, work,
                                                  built);
}

/* The new kernel keeps the product's name. It reads what `added` does, and stores `stored` bytes
 * more. */
static void replace_product(lowerer *state, const open_product *product, launch *built,
                            const fused *added, uint64_t stored) {
    traffic moved = {0};
    traffic_add_work(&moved, &product->result, true);
    uint64_t known = moved.bytes;
    traffic_add_work(&moved, added, false);
    command earlier = state->result.actions.items[product->action].command;
    uint64_t bytes = earlier.bytes + (moved.bytes - known) + stored;
    chain_replace(state, product->action, built, earlier.work, bytes)->cause = earlier.cause;
}

/* Only work on the batch may join. An update would replace what the product is reading. */
bool epilogue_add_map(lowerer *state, const fused *map) {
    const open_product *product = find_product(state, map);
    view output = view_with_lead(&map->outputs[0], 0);
    if (!product || state->current_role != ROLE_BATCH || map->expression.result_count > 1) {
        return false;
    }
    fused work = product->result;
    view alike = output;
    alike.storage = work.outputs[0].storage;
    alike.offset = work.outputs[0].offset;
    launch built;
    if (!append_source(&work, map, &output) || !same_elements(&work, &alike, &work.outputs[0]) ||
        !build_anew(state, product, &work, &built)) {
        return false;
    }
    replace_product(state, product, &built, map, fused_elements(map) * dtype_size(output.type));
    return true;
}

/* Gives a reduction's source the axes of a product's work, if each of its own is a run of those. A
 * batch norm in groups sees a device's one group as [1, samples, channels, pixels]. */
static bool take_axes(const fused *work, const fused *given, fused *source, uint32_t *reduced) {
    const uint32_t given_reduced = *reduced;
    *source = *given;
    source->rank = work->rank - 1;
    *reduced = 0;
    int from = -1;
    uint32_t left = 1; /* of that axis */
    for (int axis = 0; axis < source->rank; axis++) {
        uint32_t extent = source->extent[axis] = work->extent[axis + 1];
        while (extent > 1 && left == 1 && from + 1 < given->rank) {
            left = given->extent[++from];
        }
        if (left % extent != 0) {
            return false;
        }
        left /= extent;
        *reduced |= extent > 1 ? (given_reduced >> from & 1) << axis : 0;
        for (int i = 0; i < given->expression.operand_count; i++) {
            source->operands[i].stride[axis] =
                extent > 1 ? given->operands[i].stride[from] * left : 0;
        }
    }
    return fused_elements(source) == fused_elements(given);
}

/* A product stores the components of a part one after the other, and they lie along the first
 * reduced axis. */
static bool components_lead(const fused *source, uint32_t reduced) {
    bool lead = true;
    for (int axis = 0; axis < source->rank && !(reduced >> axis & 1); axis++) {
        lead &= source->extent[axis] == 1;
    }
    return lead;
}

bool epilogue_add_reduction(lowerer *state, reduce_kind kind, uint32_t reduced, const fused *given,
                            const box *output, stack *parts) {
    const open_product *product = find_product(state, given);
    bool suits = kind == REDUCE_MOMENTS ||
                 (kind == REDUCE_SUM && given->expression.result_count <= MAX_SUMS);
    if (!product || !suits || !components_lead(given, reduced) ||
        !dtype_is_half(product->result.outputs[0].type)) {
        return false;
    }
    fused work = product->result;
    fused source;
    if (!take_axes(&work, given, &source, &reduced) ||
        !append_source(&work, &source, &(view){.storage = -1})) {
        return false;
    }
    int device = state->result.actions.items[product->action].device;
    piece first = emit_piece(state, device, output, YK_F32);
    work.columns = &(column_reduction){kind == REDUCE_MOMENTS, reduced << 1, first.view.storage};
    launch built;
    if (!build_anew(state, product, &work, &built)) {
        return false;
    }
    stack_on(state, parts, &first, built.column_parts);
    uint64_t stack_bytes = state->result.storages.items[first.view.storage].bytes;
    if (stack_bytes > state->machine->max_buffer_bytes) {
        free(built.source);
        return false;
    }
    replace_product(state, product, &built, &source, stack_bytes);
    return true;
}
