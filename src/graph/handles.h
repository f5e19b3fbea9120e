/* The border between callers' tensors and the graph's nodes. */
#ifndef YOKE_GRAPH_HANDLES_H
#define YOKE_GRAPH_HANDLES_H

#include "graph/graph.h"

#include <yoke/tensor.h>

/* Starts the public call `name` on a context. NULL if it cannot record: there is no context, no
 * open step, or the step has failed. */
graph *call_begin(yk_context *yk, const char *name);

/* As call_begin, on the operands' context, and gives their nodes. Also NULL if one is absent, stale
 * or of another context. */
graph *call_with(const char *name, int count, const yk_tensor *operands, int *ids);

/* As graph_input, for a type and a source that a caller gave. */
int call_input(graph *g, yk_dtype type, yk_shape shape, bool has_source, void **data);

/* Once the data is written, this turns an i64 or bool input into i32, and leaves any other input as
 * it is. The step fails if a value does not fit. */
void call_convert_input(graph *g, int id);

yk_tensor call_result(graph *g, int id);

/* As call_result, for an input. Bytes become f32 here, and i64 and bool become i32, so that no op
 * has to take them. */
yk_tensor call_input_result(graph *g, int id);

/* The poisoned result of a call that could not begin, in the context of either operand. */
yk_tensor call_failed(yk_tensor a, yk_tensor b);

#endif
