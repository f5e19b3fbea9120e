/* The end of a transform whose pixels travel as bytes, which the devices compute. */
#ifndef YOKE_DATA_PIXELS_H
#define YOKE_DATA_PIXELS_H

#include "data/transform.h"
#include "graph/graph.h"

/* Gives the f32 node of a batch of bytes, divided by 255 and normalised. */
int pixels_to_floats(graph *g, int bytes, const transform *t);

#endif
