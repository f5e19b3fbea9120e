#include "ops/precision.h"

#include "base/shape.h"
#include "ops/build.h"

static record *behind_views(const graph *g, int id) {
    record *r = graph_record(g, id);
    return node_is_view(&r->node) ? behind_views(g, r->node.inputs[0]) : r;
}

yk_dtype precision_storage(const graph *g, int id) {
    return behind_views(g, id)->narrow ? g->precision : graph_node(g, id)->type;
}

/* What a read has computed keeps the type in which it lies. */
static void make_narrow(graph *g, int id) {
    record *r = behind_views(g, id);
    r->narrow |= r->node.op->kind == OP_ELEMENTWISE && r->node.type == YK_F32 &&
                 r->node.batch_axis >= 0 && !r->kept;
}

/* Walks back from an operand to the products before it. Inputs come before their users, and no
 * node is taken twice in a step. */
static void narrow_ancestors(graph *g, int operand) {
    record *last = graph_record(g, operand);
    int pending = last->product_order == AFTER_PRODUCT;
    if (pending) {
        last->product_order = PENDING_BETWEEN_PRODUCTS;
    }
    for (int id = operand; pending > 0; id--) {
        record *r = graph_record(g, id);
        if (r->product_order != PENDING_BETWEEN_PRODUCTS) {
            continue;
        }
        r->product_order = BETWEEN_PRODUCTS;
        pending--;
        if (r->has_handle) {
            make_narrow(g, id);
        }
        for (int i = 0; i < r->node.input_count; i++) {
            record *input = graph_record(g, r->node.inputs[i]);
            if (input->product_order == AFTER_PRODUCT) {
                input->product_order = PENDING_BETWEEN_PRODUCTS;
                pending++;
            }
        }
    }
}

int precision_operand(graph *g, int x) {
    if (g->precision == YK_F32) {
        return x;
    }
    narrow_ancestors(g, x);
    return dtype_is_half(precision_storage(g, x)) ? x : build_cast(g, x, g->precision);
}

int precision_copy(graph *g, int x) {
    return g->precision == YK_F32 ? x : build_expand(g, x, graph_shape(g, x));
}

int precision_fetched(graph *g, int x) {
    const record *r = behind_views(g, x);
    bool may_be_narrow =
        r->narrow || (r->node.op->kind == OP_ELEMENTWISE && r->node.type == YK_F32);
    return may_be_narrow ? precision_copy(g, x) : x;
}

int precision_product(graph *g, int sums) {
    int result = precision_copy(g, sums);
    if (result != sums && !graph_failed(g)) {
        graph_record(g, result)->product_order = AFTER_PRODUCT;
        make_narrow(g, result);
    }
    return result;
}

void precision_join(graph *g, int concat) {
    record *r = graph_record(g, concat);
    bool narrow = r->node.op->kind == OP_CONCAT && !r->kept;
    for (int i = 0; narrow && i < r->node.input_count; i++) {
        int part = r->node.inputs[i];
        narrow = graph_node(g, part)->rank == 0 || behind_views(g, part)->narrow;
    }
    r->narrow |= narrow;
}

int precision_gradient(graph *g, int value, int gradient) {
    bool narrow = behind_views(g, value)->narrow;
    bool is_weight = behind_views(g, value)->node.op->kind == OP_STORED;
    bool changes = behind_views(g, gradient)->narrow ? is_weight : narrow;
    if (!changes) {
        return gradient;
    }
    int result = precision_copy(g, gradient);
    if (narrow) {
        make_narrow(g, result);
    }
    return result;
}
