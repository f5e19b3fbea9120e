/* Building nodes, for the ops' public functions, their gradient rules and the optimizers. */
#ifndef YOKE_OPS_BUILD_H
#define YOKE_OPS_BUILD_H

#include "graph/handles.h"

/* elementwise.c */
extern const op op_identity, op_detach, op_add, op_multiply, op_divide, op_equal, op_one, op_index;
extern const op op_to_float;

/* A cast that only mixed precision sees: it is dropped where its input has its precision. */
extern const op op_autocast;

/* An f32 formula of broadcast inputs. */
int build_formula(graph *g, const op *formula, const int inputs[NODE_MAX_INPUTS]);
#define FORMULA(g, formula, ...) \
    build_formula(g, formula, (const int[NODE_MAX_INPUTS]){__VA_ARGS__})

int build_cast(graph *g, int x, yk_dtype type);
int build_expand(graph *g, int x, yk_shape shape);

/* Gives an f32 node a rule of its own. Without mixed precision, or for another type, it gives x. */
int build_autocast(graph *g, int x, precision_rule rule, int like);

/* Casts to the type of `like`, and to its precision. */
int build_cast_like(graph *g, int x, int like);

/* Each element's position along one axis of a shape, to be broadcast against it. */
int build_positions(graph *g, yk_shape shape, int axis);

/* bf16 if both are, else f32. */
yk_dtype build_float_type(const graph *g, int a, int b);

/* constants.c: as yk_constant. */
int build_constant(graph *g, const void *data, yk_dtype type, yk_shape shape);

/* A node whose first axis is the batch, though none of its inputs has that. */
int build_batch(graph *g, node_spec spec);

/* views.c */
extern const op op_slice;

int build_reshape(graph *g, int x, yk_shape shape);
int build_slice(graph *g, int x, int axis, int start, int64_t extent);
int build_transpose(graph *g, int x, int first, int second);

/* Resolves an axis that counts from the end. -1, and the step fails, if it is out of range. */
int build_axis(graph *g, int x, int axis);

/* reductions.c */
extern const op op_sum;

/* `reduced` has a bit for each axis. These keep an extent of 1. */
int build_reduce(graph *g, const op *reduction, int x, int32_t reduced);

/* Sums over the axes along which `shape` was broadcast. */
int build_sum_to(graph *g, int x, yk_shape shape);

#endif
