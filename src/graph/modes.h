/* Which layers train and which evaluate. */
#ifndef YOKE_GRAPH_MODES_H
#define YOKE_GRAPH_MODES_H

#include "graph/graph.h"

/* Whether the layer `name`, under the current scope, trains. NULL asks for the scope itself. */
bool graph_is_training(graph *g, const char *name);

#endif
