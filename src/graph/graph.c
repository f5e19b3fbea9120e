#include "graph/graph.h"

#include "base/random.h"
#include "base/shape.h"
#include "graph/axes.h"
#include "graph/modes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

graph *graph_of(yk_context *yk) {
    return (graph *)yk;
}

bool graph_failed(const graph *g) {
    return g->failure.status != YK_OK;
}

int graph_fail(graph *g, const yk_failure *failure) {
    if (!graph_failed(g)) {
        g->failure = *failure;
        failure_set(g->latest, failure->status, "%s", failure->message);
    }
    return NO_NODE;
}

int graph_fail_memory(graph *g) {
    yk_failure failure;
    (void)FAIL_HOST_MEMORY(&failure);
    return graph_fail(g, &failure);
}

int graph_refuse(graph *g, const char *format, ...) {
    if (graph_failed(g)) {
        return NO_NODE;
    }
    yk_failure failure;
    va_list arguments;
    va_start(arguments, format);
    failure_set_list(&failure, YK_ERROR_ARGUMENT, format, arguments);
    va_end(arguments);
    if (g->call) {
        failure_set(&failure, failure.status, "%s: %s", g->call, failure.message);
    }
    if (g->scope[0]) {
        failure_set(&failure, failure.status, "%s (in \"%.*s\")", failure.message,
                    (int)strlen(g->scope) - 1, g->scope);
    }
    return graph_fail(g, &failure);
}

record *graph_record(const graph *g, int id) {
    return &g->pages.items[id / GRAPH_PAGE_NODES].records[id % GRAPH_PAGE_NODES];
}

const node *graph_node(const graph *g, int id) {
    return &graph_record(g, id)->node;
}

yk_shape graph_shape(const graph *g, int id) {
    return node_shape(graph_node(g, id));
}

const record *graph_behind_views(const graph *g, int id) {
    while (node_is_view(graph_node(g, id))) {
        id = graph_node(g, id)->inputs[0];
    }
    return graph_record(g, id);
}

const char *graph_scope(const graph *g, int id) {
    int place = graph_record(g, id)->scope;
    return place ? g->scope_names.items + place - 1 : "";
}

static void show_scope(graph *g) {
    int place = g->open_scopes[g->scope_depth];
    (void)snprintf(g->scope, sizeof g->scope, "%s%s", place ? g->scope_names.items + place - 1 : "",
                   place ? "." : "");
    graph_look_up_autocast(g);
}

void graph_enter_scope(graph *g, const char *full) {
    int place = g->scope_names.count + 1;
    for (size_t i = 0, length = strlen(full); i <= length; i++) {
        if (!LIST_TRY_ADD(g->scope_names, full[i])) {
            graph_fail_memory(g);
            return;
        }
    }
    g->open_scopes[++g->scope_depth] = place;
    show_scope(g);
}

void graph_leave_scope(graph *g) {
    g->scope_depth--;
    show_scope(g);
}

static bool make_room(graph *g) {
    if (g->count < g->pages.count * GRAPH_PAGE_NODES) {
        return true;
    }
    record_page page = {malloc(GRAPH_PAGE_NODES * sizeof(record))};
    if (page.records && LIST_TRY_ADD(g->pages, page)) {
        return true;
    }
    free(page.records);
    graph_fail_memory(g);
    return false;
}

void graph_begin(graph *g) {
    g->open = true;
    g->step++;
    g->failure.status = YK_OK;
    g->count = g->input_count = g->scope_depth = g->scope_names.count = 0;
    g->origin = g->whole_batch_norm = NO_NODE;
    g->scalars.count = g->alternatives.count = g->label_checks.count = g->random_streams.count = 0;
    g->has_next_key = false;
    show_scope(g);
    graph_add(g, (node_spec){&op_scalar});
}

void graph_free(graph *g) {
    for (int i = 0; i < g->pages.count; i++) {
        free(g->pages.items[i].records);
    }
    for (int i = 0; i < g->inputs.count; i++) {
        free(g->inputs.items[i].data);
    }
    name_rules_free(&g->evaluating);
    name_rules_free(&g->f32_scopes);
    for (int i = 0; i < g->custom_ops.count; i++) {
        free(g->custom_ops.items[i]);
    }
    free(g->custom_ops.items);
    for (int i = 0; i < g->messages.count; i++) {
        free(g->messages.items[i]);
    }
    free(g->messages.items);
    free(g->pages.items);
    free(g->inputs.items);
    free(g->scope_names.items);
    free(g->scalars.items);
    free(g->alternatives.items);
    free(g->label_checks.items);
    free(g->random_streams.items);
}

static int refuse_operands(graph *g, const node *n) {
    phrase shapes = {""};
    for (int i = 0; i < n->input_count; i++) {
        shapes = phrase_format("%s%s%s", shapes.text, i ? " and " : "",
                               shape_phrase(graph_shape(g, n->inputs[i])).text);
    }
    return graph_refuse(g, "the shapes %s do not fit %s", shapes.text, n->op->axes);
}

int graph_add(graph *g, node_spec spec) {
    if (graph_failed(g) || !make_room(g)) {
        return NO_NODE;
    }
    if (!shape_valid(spec.shape)) {
        return graph_refuse(g, "the result would have the shape %s, which is empty or too large",
                            shape_phrase(spec.shape).text);
    }
    record *added = graph_record(g, g->count);
    *added = (record){.node = {.op = spec.op, .rank = spec.shape.rank, .type = spec.type},
                      .precision = spec.precision,
                      .like = spec.like};
    node *n = &added->node;
    n->backward = g->origin != NO_NODE;
    added->origin = g->origin;
    added->scope = n->backward ? graph_record(g, g->origin)->scope : g->open_scopes[g->scope_depth];
    added->in_f32_scope = n->backward ? graph_record(g, g->origin)->in_f32_scope : g->in_f32_scope;
    memcpy(n->dims, spec.shape.dims, (size_t)n->rank * sizeof(int64_t));
    n->attributes = spec.attributes;
    const node *inputs[NODE_MAX_INPUTS] = {0};
    for (int i = 0; i < NODE_MAX_INPUTS && spec.inputs[i] != NO_NODE; i++) {
        n->inputs[n->input_count++] = spec.inputs[i];
        inputs[i] = graph_node(g, spec.inputs[i]);
        added->needs_gradient |= graph_record(g, spec.inputs[i])->needs_gradient;
    }
    added->needs_gradient &= !spec.op->stops_gradient && spec.type != YK_I32;
    if (spec.op->kind == OP_KERNEL && !axes_of(n, inputs, &(axes){0})) {
        return refuse_operands(g, n);
    }
    axes_inherit_batch(n, inputs);
    return g->count++;
}

static void *reserve_input(graph *g, size_t bytes) {
    if (g->input_count == g->inputs.count && !LIST_TRY_ADD(g->inputs, (host_input){0})) {
        return NULL;
    }
    host_input *input = &g->inputs.items[g->input_count];
    if (input->capacity < bytes) {
        free(input->data);
        input->data = malloc(bytes);
        input->capacity = input->data ? bytes : 0;
    }
    return input->data;
}

int graph_input(graph *g, yk_dtype type, yk_shape shape, void **data) {
    int id = graph_add(
        g, (node_spec){&op_input, type, shape, .attributes = attributes_of_leaf(g->input_count)});
    if (id == NO_NODE) {
        return NO_NODE;
    }
    node *n = &graph_record(g, id)->node;
    *data = reserve_input(g, node_bytes(n));
    if (!*data) {
        return graph_fail_memory(g);
    }
    g->input_count++;
    if (n->rank > 0) {
        n->batch_axis = 0;
        n->batch_rows = n->dims[0];
    }
    return id;
}

static int add_scalar(graph *g, yk_dtype type, uint32_t bits) {
    int id = graph_add(
        g, (node_spec){&op_scalar, type, .attributes = attributes_of_leaf(g->scalars.count)});
    return id == NO_NODE || LIST_TRY_ADD(g->scalars, bits) ? id : graph_fail_memory(g);
}

static uint32_t float_bits(double value) {
    float single = (float)value;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    return bits;
}

int graph_scalar(graph *g, double value) {
    return add_scalar(g, YK_F32, float_bits(value));
}

int graph_scalar_unless(graph *g, double usual, uint32_t verdict_bits, double otherwise) {
    int id = graph_scalar(g, usual);
    scalar_alternative other = {id, verdict_bits, float_bits(otherwise)};
    return id == NO_NODE || verdict_bits == 0 || LIST_TRY_ADD(g->alternatives, other)
               ? id
               : graph_fail_memory(g);
}

void graph_decide_scalars(graph *g, uint32_t verdict) {
    for (int i = 0; i < g->alternatives.count; i++) {
        const scalar_alternative *other = &g->alternatives.items[i];
        if (other->verdict_bits & verdict) {
            g->scalars.items[graph_node(g, other->node)->attributes.leaf.index] = other->word;
        }
    }
    g->alternatives.count = 0;
}

int graph_word(graph *g, uint32_t bits) {
    return add_scalar(g, YK_I32, bits);
}

bool graph_full_name(graph *g, const char *name, char full[GRAPH_MAX_NAME]) {
    if (!name || !*name) {
        graph_refuse(g, "the name is missing");
        return false;
    }
    size_t scope_length = strlen(g->scope);
    size_t length = strlen(name);
    if (scope_length + length + 1 >= GRAPH_MAX_NAME) {
        graph_refuse(g, "the name \"%.40s...\" is longer than %d bytes with its scopes", name,
                     GRAPH_MAX_NAME - 2);
        return false;
    }
    memcpy(full, g->scope, scope_length);
    memcpy(full + scope_length, name, length + 1);
    return true;
}

uint64_t graph_random_key(graph *g, const char *name) {
    if (g->has_next_key) {
        g->has_next_key = false;
        return g->next_key;
    }
    char full[GRAPH_MAX_NAME];
    if (!graph_full_name(g, name, full)) {
        return 0;
    }
    uint64_t stream = random_key(g->seed, full, 0, 0);
    uint64_t uses = 0;
    for (int i = 0; i < g->random_streams.count; i++) {
        uses += g->random_streams.items[i] == stream;
    }
    if (!LIST_TRY_ADD(g->random_streams, stream)) {
        graph_fail_memory(g);
    }
    /* Step 0 is for initial weights. */
    return random_key(g->seed, full, g->training_steps + 1, uses);
}
