/* Chooses which values of a recorded step take 16 bits. */
#include "ops/build.h"
#include "plan/rewrite/precision.h"

#include <math.h>
#include <string.h>

#define LARGEST_F16 65504.0F

/* A step, and the choices for the nodes before the one in question. */
typedef struct chooser {
    const graph *graph;
    const precision_choice *earlier;
} chooser;

static bool is_narrow(const chooser *c, int id) {
    return c->earlier[id].type == c->graph->precision;
}

/* A finite number that f16 cannot hold, such as a mask's -1e9, counts as an f32 operand. */
static bool is_number_in_range(const graph *g, const node *n) {
    if (n->op->kind != OP_SCALAR) {
        return false;
    }
    float number;
    memcpy(&number, &g->scalars.items[n->attributes.leaf.index], sizeof number);
    return g->precision != YK_F16 || !isfinite(number) || fabsf(number) <= LARGEST_F16;
}

/* A parameter with at most one axis longer than 1. A buffer is no bias, since it may be a mask. */
static bool is_bias(const record *r) {
    int long_axes = 0;
    for (int axis = 0; axis < r->node.rank; axis++) {
        long_axes += r->node.dims[axis] > 1;
    }
    return r->node.op->kind == OP_STORED && r->needs_gradient && long_axes <= 1;
}

/* Whether an operand that is not narrow makes its user's result f32. */
static bool widens(const graph *g, const node *user, int operand) {
    const record *base = graph_behind_views(g, operand);
    return base->node.type != YK_I32 && base->precision != PRECISION_TRUTH &&
           !is_number_in_range(g, &base->node) && !(user->op == &op_add && is_bias(base));
}

static bool has_narrow_operands(const chooser *c, const node *n) {
    bool any = false;
    for (int i = 0; i < n->input_count; i++) {
        if (is_narrow(c, n->inputs[i])) {
            any = true;
        } else if (widens(c->graph, n, n->inputs[i])) {
            return false;
        }
    }
    return any;
}

/* A product that sums over the batch gives a weight's gradient, and one that stops gradients gives
 * attention's statistics. Both stay f32. */
static bool takes_16_bits(const chooser *c, const record *r) {
    const node *n = &r->node;
    if (n->op->factors) {
        return n->batch_axis >= 0 && !n->op->stops_gradient;
    }
    switch (r->precision) {
    case PRECISION_OF_OPERANDS:
        return !n->op->needs_range && has_narrow_operands(c, n);
    case PRECISION_LIKE:
        return is_narrow(c, r->like);
    case PRECISION_AT_MOST:
        return is_narrow(c, r->like) || is_narrow(c, n->inputs[0]);
    default:
        return false;
    }
}

static precision_choice choose(const chooser *c, const record *r) {
    const node *n = &r->node;
    bool detaches_weight =
        n->op == &op_detach && graph_record(c->graph, n->inputs[0])->held != YK_F32;
    if (node_is_view(n) || detaches_weight) {
        return (precision_choice){c->earlier[n->inputs[0]].type, YK_F32,
                                  c->earlier[n->inputs[0]].held};
    }
    if (n->type != YK_F32 || r->in_f32_scope || r->held != YK_F32) {
        return (precision_choice){n->type, YK_F32, r->held};
    }
    yk_dtype narrow = c->graph->precision;
    return (precision_choice){takes_16_bits(c, r) ? narrow : YK_F32,
                              n->op->factors ? narrow : YK_F32};
}

bool precision_choose(const graph *g, precision_choices *choices) {
    for (int id = choices->count; id < g->count; id++) {
        precision_choice chosen = choose(&(chooser){g, choices->items}, graph_record(g, id));
        if (!LIST_TRY_ADD(*choices, chosen)) {
            return false;
        }
    }
    return true;
}
