/* What the families of element-wise ops share.
 *
 * A gradient rule is built from ops that have rules themselves, so that its result can be
 * differentiated in turn. An op that a rule leaves without one is refused by name. */
#ifndef YOKE_OPS_ELEMENTWISE_H
#define YOKE_OPS_ELEMENTWISE_H

#include "ops/build.h"

/* elementwise.c */
extern const op op_subtract, op_negate;

/* functions.c */
extern const op op_exp, op_log, op_square, op_rsqrt, op_abs, op_sigmoid;

/* comparisons.c: $0 where $1 is not zero, else 0. */
extern const op op_mask;

/* An op that gives 1 where the test holds, and 0 elsewhere. */
#define COMPARISON(name, test) \
    { name, OP_ELEMENTWISE, test " ? 1.0f : 0.0f", .stops_gradient = true }

static inline int input_of(const graph *g, int id, int index) {
    return graph_node(g, id)->inputs[index];
}

/* The rule of a formula that is linear in its first input, and has no slope in the others. */
gradient_rule linear_gradient;

/* Integers become f32. */
int build_float(graph *g, int x);

/* Casts both to one type, which it gives: i32 if both are, else as build_float_type. */
yk_dtype build_common_type(graph *g, int *a, int *b);

/* As build_formula, for the result of a public call: it has this type, and its operands'
 * precision. */
int build_typed(graph *g, const op *formula, yk_dtype type, const int inputs[NODE_MAX_INPUTS]);

/* As build_formula, for a COMPARISON that a public call returns. */
int build_truth(graph *g, const op *test, const int inputs[NODE_MAX_INPUTS]);

/* A whole public call: a formula of x, as a float, and of `count` numbers. */
yk_tensor call_unary(const char *call, const op *formula, yk_tensor x, int count,
                     const double *numbers);

/* A whole public call: a formula of two operands in their common type. */
yk_tensor call_binary(const char *call, const op *formula, yk_tensor a, yk_tensor b);

/* As call_binary, for an op that has another formula if both operands are i32. If that formula
 * is NULL, integers become f32. */
yk_tensor call_binary_by_type(const char *call, const op *of_floats, const op *of_integers,
                              yk_tensor a, yk_tensor b);

#endif
