/* Which layers train and which evaluate, and which scopes stay in f32. */
#ifndef YOKE_GRAPH_MODES_H
#define YOKE_GRAPH_MODES_H

#include "graph/graph.h"

/* Whether the layer `name`, under the current scope, trains. NULL asks for the scope itself. */
bool graph_is_training(graph *g, const char *name);

/* Sets the graph's `in_f32_scope`, after the scope or the rules have changed. */
void graph_look_up_autocast(graph *g);

#endif
