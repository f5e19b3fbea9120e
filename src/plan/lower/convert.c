#include "plan/lower/convert.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "plan/lower/merge.h"
#include "plan/views.h"

#include <string.h>

/* Up to this many bytes from all devices, latency counts for more than traffic. */
#define MAX_ONE_HOP_BYTES (256 * KIB)

/* Beyond this many devices on several hosts, each host merges its own parts first. */
#define MAX_ONE_HOP_DEVICES 8

/* Fewer bytes would not repay the kernel that rounds a smaller gradient. */
#define MIN_NARROWED_ELEMENTS 4096

static bool is_sum_over_devices(const value *v) {
    return v->merging.completeness == PARTIAL_OVER_ALL && v->merging.kind == REDUCE_SUM;
}

static bool has_piece_on(const value *v, int device) {
    for (int i = 0; i < v->made.count; i++) {
        if (v->made.items[i].block.device == device) {
            return true;
        }
    }
    return false;
}

bool convert_has_part(const lowerer *state, int id, int device) {
    const value *v = &state->values[program_base(state->program, id)];
    if (is_sum_over_devices(v)) {
        return has_piece_on(v, device);
    }
    return device == (v->made.count ? v->made.items[0].block.device : 0);
}

#define ANY_DEVICE (-1)

static const piece *find_containing(const piece *pieces, int count, int device, const box *b) {
    for (int i = 0; i < count; i++) {
        if ((device == ANY_DEVICE || pieces[i].block.device == device) &&
            box_contains(&pieces[i].block.box, b)) {
            return &pieces[i];
        }
    }
    return NULL;
}

static const piece *find_complete(const value *v, int device, const box *b) {
    int made = v->merging.completeness == COMPLETE ? v->made.count : 0;
    const piece *found = find_containing(v->made.items, made, device, b);
    return found ? found : find_containing(v->copies.items, v->copies.count, device, b);
}

static bool find_face(const value *v, int device, const box *b, cut *found) {
    for (int i = 0; i < v->made.count; i++) {
        const block *made = &v->made.items[i].block;
        if ((device == ANY_DEVICE || made->device == device) &&
            box_find_face(b, &made->box, found)) {
            return true;
        }
    }
    return false;
}

/* The device whose parts a request merges. */
static int parts_device(const value *v, const request *r) {
    return v->merging.completeness != PARTIAL_ON_EACH && r->want != WANT_OWN_PART ? ANY_DEVICE
                                                                                  : r->device;
}

bool convert_find_seam(const lowerer *state, const request *r, cut *seam) {
    const node *n = program_node(state->program, r->node);
    if (node_is_view(n)) {
        const node *input = program_node(state->program, n->inputs[0]);
        request inner = {n->inputs[0], r->device, view_source_box(n, input, &r->box), r->want};
        return convert_find_seam(state, &inner, seam) && view_map_cut(n, input, &r->box, seam);
    }
    const value *v = &state->values[r->node];
    bool partial = v->merging.completeness != COMPLETE;
    return !find_complete(v, r->device, &r->box) &&
           find_face(v, partial ? parts_device(v, r) : r->device, &r->box, seam);
}

/* Components are merged, and travel, together. */
static box with_components(const lowerer *state, const request *r) {
    int axis = state->values[r->node].merging.component_axis;
    box b = r->box;
    if (axis >= 0) {
        b.start[axis] = 0;
        b.extent[axis] = program_node(state->program, r->node)->dims[axis];
    }
    return b;
}

static uint64_t stack_bytes(const lowerer *state, const box *b) {
    return sizeof(float) * (uint64_t)box_elements(b) *
           (uint64_t)MAX(2, state->machine->device_count);
}

/* A device that can upload the first row of a request for host data, and the end of its rows. */
static int find_uploader(const lowerer *state, const request *r, int64_t *end) {
    const node *n = program_node(state->program, r->node);
    const machine *m = state->machine;
    *end = INT64_MAX;
    int reader = n->attributes.leaf.has_own_rows
                     ? machine_reader(m, r->box.start[0], n->dims[0], end)
                     : r->device;
    return m->devices[reader].rank == m->devices[r->device].rank ? r->device : reader;
}

/* Whether no single source can serve the request, and where to split it then. */
static bool must_split(const lowerer *state, const request *r, cut *at) {
    const node *n = program_node(state->program, r->node);
    if (node_is_view(n)) {
        box source = view_source_box(n, program_node(state->program, n->inputs[0]), &r->box);
        if ((uint64_t)box_elements(&source) * dtype_size(n->type) <=
            state->machine->max_buffer_bytes) {
            return false;
        }
        *at = box_middle(&r->box, box_outer_axis(&r->box, -1));
        return true;
    }
    const value *v = &state->values[r->node];
    if (r->want != WANT_OWN_PART && find_complete(v, r->device, &r->box)) {
        return false;
    }
    if (n->op->kind == OP_INPUT) {
        *at = (cut){0};
        find_uploader(state, r, &at->position);
        return at->position < box_end(&r->box, 0);
    }
    if (v->merging.completeness == COMPLETE) {
        return find_face(v, r->device, &r->box, at) ||
               (!find_complete(v, ANY_DEVICE, &r->box) && find_face(v, ANY_DEVICE, &r->box, at));
    }
    box wide = with_components(state, r);
    if (find_face(v, parts_device(v, r), &wide, at)) {
        return true;
    }
    if (v->merging.kind == REDUCE_SUM ||
        stack_bytes(state, &wide) <= state->machine->max_buffer_bytes) {
        return false;
    }
    *at = box_middle(&wide, box_outer_axis(&wide, v->merging.component_axis));
    return true;
}

/* Merges the parts that one device has, one by one, so that few exist at a time. */
static bool merge_own_parts(lowerer *state, const value *v, int device, const box *b,
                            piece *merged) {
    bool any = false;
    for (int i = 0; i < v->made.count; i++) {
        const piece *made = &v->made.items[i];
        if (made->block.device == device && box_contains(&made->block.box, b)) {
            piece part = piece_within(made, b);
            *merged = any ? merge_directly(state, &v->merging, (piece[]){*merged, part}, 2, device)
                          : part;
            any = true;
        }
    }
    return any;
}

#define ANY_HOST (-1)

/* Puts one in state->parts for each device that has any, of one host or of all. */
static int collect_parts(lowerer *state, const value *v, int only, int host, const box *b) {
    int count = 0;
    for (int device = 0; device < state->machine->device_count; device++) {
        if ((only == ANY_DEVICE || only == device) &&
            (host == ANY_HOST || state->machine->devices[device].host == host)) {
            count += merge_own_parts(state, v, device, b, &state->parts[count]);
        }
    }
    return count;
}

static int first_of_host(const machine *m, int host) {
    int device = 0;
    while (m->devices[device].host != host) {
        device++;
    }
    return device;
}

static void merge_on_each_host(lowerer *state, value *v, const box *b) {
    for (int host = 0; host < machine_host_count(state->machine); host++) {
        int count = collect_parts(state, v, ANY_DEVICE, host, b);
        if (count > 0) {
            piece sum = merge_directly(state, &v->merging, state->parts, count,
                                       first_of_host(state->machine, host));
            LIST_ADD(state->scratch, v->host_parts, sum);
        }
    }
}

static int collect_host_parts(lowerer *state, const value *v, const box *b) {
    int count = 0;
    for (int i = 0; i < v->host_parts.count; i++) {
        if (memcmp(&v->host_parts.items[i].block.box, b, sizeof *b) == 0) {
            state->parts[count++] = v->host_parts.items[i];
        }
    }
    return count;
}

/* The first device of each host exchanges with the others, and serves its own. */
static piece merge_by_hosts(lowerer *state, const request *r, const box *b) {
    value *v = &state->values[r->node];
    int first = first_of_host(state->machine, state->machine->devices[r->device].host);
    if (r->device != first) {
        piece merged = convert(state, &(request){r->node, first, *b});
        return emit_move(state, &merged, r->device);
    }
    if (collect_host_parts(state, v, b) == 0) {
        merge_on_each_host(state, v, b);
    }
    return merge_directly(state, &v->merging, state->parts, collect_host_parts(state, v, b), first);
}

/* Only owners ask once, and what they sum from backward is a parameter's gradient. */
static yk_dtype type_on_the_way(const lowerer *state, const request *r) {
    const node *n = program_node(state->program, r->node);
    bool narrows = r->want == WANT_VALUE_ONCE && (n->backward || n->op->kind == OP_ACCUMULATE) &&
                   shape_elements(node_shape(n)) >= MIN_NARROWED_ELEMENTS;
    return narrows ? state->machine->gradient_type : YK_F32;
}

static piece merge_parts(lowerer *state, const request *r) {
    const value *v = &state->values[r->node];
    box b = with_components(state, r);
    int only = parts_device(v, r);
    bool small = stack_bytes(state, &b) <= MIN(MAX_ONE_HOP_BYTES, state->machine->max_buffer_bytes);
    bool by_tree = v->merging.kind == REDUCE_SUM && (!small || r->want == WANT_VALUE_ONCE);
    const piece *merged = by_tree && only == ANY_DEVICE ? find_complete(v, ANY_DEVICE, &b) : NULL;
    if (merged) {
        piece part = piece_within(merged, &b);
        return emit_move(state, &part, r->device);
    }
    if (!by_tree && only == ANY_DEVICE && v->merging.completeness == PARTIAL_OVER_ALL &&
        state->machine->device_count > MAX_ONE_HOP_DEVICES &&
        machine_host_count(state->machine) > 1) {
        return merge_by_hosts(state, r, &b);
    }
    int count = collect_parts(state, v, only, ANY_HOST, &b);
    return by_tree ? merge_up_tree(state, state->parts, count, r->device, type_on_the_way(state, r))
                   : merge_directly(state, &v->merging, state->parts, count, r->device);
}

static piece convert_view(lowerer *state, const request *r) {
    const node *n = program_node(state->program, r->node);
    const node *input = program_node(state->program, n->inputs[0]);
    piece source = convert(
        state, &(request){n->inputs[0], r->device, view_source_box(n, input, &r->box), r->want});
    piece result = {{r->device, r->box}};
    if (!view_apply(n, input, &source, &result)) {
        source = emit_dense(state, &source, 0);
        view_apply(n, input, &source, &result);
    }
    return result;
}

/* A copy of NF4 is f32, and so must not stay for later users. */
static void remember(lowerer *state, const request *r, const piece *complete) {
    if (r->want != WANT_OWN_PART && program_node(state->program, r->node)->type != DTYPE_NF4) {
        LIST_ADD(state->scratch, state->values[r->node].copies, *complete);
    }
}

/* For a request that needs no split. The result may be on another device. */
static piece locate(lowerer *state, const request *r) {
    const node *n = program_node(state->program, r->node);
    const value *v = &state->values[r->node];
    if (node_is_view(n)) {
        return convert_view(state, r);
    }
    if (n->op->kind == OP_SCALAR) {
        return emit_scalar(state, n, r->device);
    }
    const piece *found = r->want == WANT_OWN_PART ? NULL : find_complete(v, r->device, &r->box);
    if (!found && v->merging.completeness == COMPLETE && n->op->kind != OP_INPUT) {
        found = find_complete(v, ANY_DEVICE, &r->box);
    }
    if (found) {
        return piece_within(found, &r->box);
    }
    bool uploads = n->op->kind == OP_INPUT;
    state->cause = (cause){uploads ? PURPOSE_INPUT : PURPOSE_MERGE, r->node, -1, r->device};
    piece made = uploads ? emit_input(state, find_uploader(state, r, &(int64_t){0}),
                                      n->attributes.leaf.index, node_shape(n), n->type, &r->box)
                         : merge_parts(state, r);
    state->cause.purpose = PURPOSE_MOVE;
    remember(state, r, &made);
    return piece_within(&made, &r->box);
}

static void gather(lowerer *state, const request *r, const piece *target) {
    cut at;
    if (must_split(state, r, &at)) {
        request first = *r;
        request second = *r;
        box_split(&r->box, at, &first.box, &second.box);
        gather(state, &first, target);
        gather(state, &second, target);
    } else {
        piece source = locate(state, r);
        piece part = piece_within(target, &r->box);
        emit_copy(state, &source, &part);
    }
}

piece convert(lowerer *state, const request *given) {
    request r = *given;
    if (r.want == WANT_OWN_PART &&
        !is_sum_over_devices(&state->values[program_base(state->program, r.node)])) {
        r.want = WANT_VALUE;
    }
    role outer_role = state->current_role;
    cause outer_cause = state->cause;
    state->current_role = ROLE_SUPPORT;
    state->cause = (cause){PURPOSE_MOVE, r.node, -1};
    piece result;
    if (must_split(state, &r, &(cut){0})) {
        result = emit_piece(state, r.device, &r.box, program_node(state->program, r.node)->type);
        gather(state, &r, &result);
        remember(state, &r, &result);
    } else {
        result = locate(state, &r);
        if (result.block.device != r.device) {
            result = emit_move(state, &result, r.device);
            remember(state, &r, &result);
        }
    }
    state->current_role = outer_role;
    state->cause = outer_cause;
    return result;
}
