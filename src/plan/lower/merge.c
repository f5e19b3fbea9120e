#include "plan/lower/merge.h"

#include "base/numbers.h"
#include "ops/op_kernel.h"
#include "plan/lower/chain.h"
#include "plan/lower/traffic.h"
#include "plan/lower/tree.h"

/* The host copies a part of this size sooner than a device starts one more upload. */
#define MAX_BUNDLED_BYTES (32 * KIB)

void stack_on(lowerer *state, stack *s, const piece *first, uint32_t count) {
    const box *b = &first->block.box;
    uint32_t layer = (uint32_t)box_elements(b);
    s->first = *first;
    s->count = count;
    state->result.storages.items[s->first.view.storage].bytes =
        ROUND_UP(sizeof(float) * layer * count, 16);
    view layers = view_with_lead(&s->first.view, layer);
    emit_begin_fused(&s->store, b, 1);
    s->store.extent[0] = count;
    fused_result(&s->store, expression_add(&s->store.expression, (term){.kind = TERM_VALUE}),
                 &layers);
}

void stack_begin(lowerer *state, stack *s, int device, const box *b, const axis_order *order,
                 uint32_t count) {
    piece first = emit_piece_in(state, device, b, YK_F32, order);
    stack_on(state, s, &first, count);
}

void stack_merge(lowerer *state, const stack *s, const merging *how, const fused *given) {
    /* The merge runs in the order of the layers, which is row-major if they have components. */
    axis_order order = piece_order(&s->first);
    box output = box_in_order(&s->first.block.box, &order);
    fused store = s->store;
    fused result = *given;
    fused_reorder(&store, 1, &order);
    fused_reorder(&result, 1, &order);
    uint32_t components = reduce_state_components(how->kind);
    reduce_problem problem = {
        .kind = how->kind,
        .merging = true,
        .rank = store.rank,
        .reduced = 1,
        .components = components,
        .component_axis = components > 1 ? how->component_axis : -1,
    };
    for (int axis = 0; axis < problem.rank; axis++) {
        bool is_component = components > 1 && axis == how->component_axis + 1;
        problem.extent[axis] = is_component ? 1 : store.extent[axis];
    }
    fused source;
    fused_begin(&source, problem.rank, problem.extent);
    view layers = store.outputs[0];
    for (uint32_t component = 0; component < problem.components; component++) {
        fused_result(&source, fused_load(&source, &layers), NULL);
        layers.offset += layers.stride[problem.component_axis + 1];
    }
    emit_reduction(state, (int)s->first.block.device, &problem, &source, &output, &result);
}

void emit_reduction(lowerer *state, int device, const reduce_problem *problem, const fused *source,
                    const box *output, const fused *result) {
    const kernel_target *target = &state->machine->devices[device].target;
    uint32_t parts = reduce_parts(target, problem);
    double work = ELEMENT_WORK * (double)fused_elements(source);
    row_stage stage = {problem, source, result};
    if (parts == 1 && chain_extend(state, device, &stage, work)) {
        return;
    }
    stack s;
    if (parts > 1) {
        stack_begin(state, &s, device, output, &(axis_order){0}, parts);
    }
    launch l;
    const fused *store = parts > 1 ? &s.store : result;
    bool built = reduce_launch(target, problem, source, store, &l);
    traffic moved = {0};
    traffic_add_work(&moved, source, false);
    traffic_add_work(&moved, store, true);
    emit_kernel(state, device, built, &l, work, moved.bytes);
    if (parts > 1) {
        merging how = {.kind = problem->kind, .component_axis = problem->component_axis};
        stack_merge(state, &s, &how, result);
    } else if (state->current_role != ROLE_SUPPORT ||
               !emit_note_small(state, problem, source, result)) {
        chain_begin(state, device, &stage);
    }
}

static piece add_pair(lowerer *state, const piece *first, const piece *second, int device,
                      yk_dtype type) {
    piece a = emit_move(state, first, device);
    piece b = emit_move(state, second, device);
    piece sum = emit_piece(state, device, &a.block.box, type);
    fused work;
    emit_begin_fused(&work, &a.block.box, 0);
    term add = {.formula = "$0 + $1"};
    add.inputs[0] = fused_load(&work, &a.view);
    add.inputs[1] = fused_load(&work, &b.view);
    fused_result(&work, expression_add(&work.expression, add), &sum.view);
    emit_map(state, device, &work);
    addition made = {{a, b}, sum};
    state->writers.items[sum.view.storage].addition =
        workspace_keep(state->space, &made, sizeof made);
    return sum;
}

static uint64_t layer_bytes(const piece *part) {
    return sizeof(float) * (uint64_t)box_elements(&part->block.box);
}

/* A small part of the device that has a storage to itself, or -1. A read may keep any part, and
 * gives it a slot of just its size. */
static int find_foundation(const lowerer *state, const piece *parts, int count, int device) {
    for (int i = 0; state->program->mode != PROGRAM_READ && i < count; i++) {
        const view *v = &parts[i].view;
        const storage *home = &state->result.storages.items[v->storage];
        uint64_t bytes = layer_bytes(&parts[i]);
        if (home->device == device && home->area == AREA_SCRATCH && bytes <= MAX_BUNDLED_BYTES &&
            v->type == YK_F32 && v->offset == 0 && piece_is_dense(&parts[i], 0) &&
            home->bytes == ROUND_UP(bytes, 16) && bytes % 16 == 0) {
            return i;
        }
    }
    return -1;
}

/* Local parts come first: their kernels bind the whole stack, and must not wait for the uploads. */
static void fill_stack(lowerer *state, const stack *s, const piece *parts, int placed) {
    int device = (int)s->first.block.device;
    bool bundles = s->count > 2 && layer_bytes(parts) <= MAX_BUNDLED_BYTES;
    int bundle =
        bundles ? emit_storage(state, device, AREA_BUNDLE, s->count * layer_bytes(parts)) : -1;
    uint32_t filled = placed >= 0;
    for (int remote = 0; remote < 2; remote++) {
        for (int i = 0; i < (int)s->count; i++) {
            if (i == placed || (parts[i].block.device != device) != remote) {
                continue;
            }
            piece layer = s->first;
            layer.view.offset = filled++ * (uint32_t)box_elements(&layer.block.box);
            if (remote && bundles && parts[i].view.type == YK_F32) {
                emit_bundled(state, &parts[i], &layer, bundle);
            } else {
                emit_copy(state, &parts[i], &layer);
            }
        }
    }
}

piece merge_directly(lowerer *state, const merging *how, const piece *parts, int count,
                     int device) {
    if (count == 1) {
        return emit_move(state, &parts[0], device);
    }
    if (count == 2 && how->kind == REDUCE_SUM) {
        return add_pair(state, &parts[0], &parts[1], device, YK_F32);
    }
    const box *b = &parts[0].block.box;
    stack s;
    int foundation = find_foundation(state, parts, count, device);
    if (foundation >= 0) {
        stack_on(state, &s, &parts[foundation], (uint32_t)count);
    } else {
        stack_begin(state, &s, device, b, &(axis_order){0}, (uint32_t)count);
    }
    fill_stack(state, &s, parts, foundation);
    piece merged = emit_piece(state, device, b, YK_F32);
    view output = view_with_lead(&merged.view, 0);
    fused result;
    emit_begin_fused(&result, b, 1);
    fused_result(&result, expression_add(&result.expression, (term){.kind = TERM_VALUE}), &output);
    stack_merge(state, &s, how, &result);
    return merged;
}

static piece stored_as(lowerer *state, const piece *part, yk_dtype type) {
    if (part->view.type == type) {
        return *part;
    }
    piece converted = emit_piece(state, (int)part->block.device, &part->block.box, type);
    emit_copy(state, part, &converted);
    return converted;
}

/* Whether the edge's sum is the last that its parent takes, and so leaves that device next. */
static bool completes_child(const tree_edge *e, const tree_edge *end) {
    const tree_edge *next = e + 1;
    while (next < end && next->parent != e->parent && next->child != e->parent) {
        next++;
    }
    return next < end && next->child == e->parent;
}

piece merge_up_tree(lowerer *state, piece *parts, int count, int root, yk_dtype sent) {
    int devices[YK_MAX_DEVICES];
    for (int i = 0; i < count; i++) {
        devices[i] = (int)parts[i].block.device;
    }
    tree_edge edges[YK_MAX_DEVICES];
    int top = tree_build(state->machine, devices, count, root, edges);
    const tree_edge *end = edges + count - 1;
    for (const tree_edge *e = edges; e < end; e++) {
        piece child = stored_as(state, &parts[e->child], sent);
        parts[e->parent] = add_pair(state, &parts[e->parent], &child, devices[e->parent],
                                    completes_child(e, end) ? sent : YK_F32);
    }
    return emit_move(state, &parts[top], root);
}
