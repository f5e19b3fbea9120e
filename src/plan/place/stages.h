/* A pipeline's stages. Each parameter gets a home on one device, and work runs at the last home
 * among its inputs. Both choices read the recorded graph, since a program lacks what earlier reads
 * of its step have computed. */
#ifndef YOKE_PLAN_PLACE_STAGES_H
#define YOKE_PLAN_PLACE_STAGES_H

#include "base/text.h"
#include "graph/graph.h"
#include "plan/place/rules.h"

#define STAGES_QUOTED_BYTES 200

/* What a user may want to hear of a choice of homes. */
typedef struct stage_remarks {
    /* The first filter that picks only what earlier stages have taken; or empty. */
    char shadowed[STAGES_QUOTED_BYTES + 1];
    int layers; /* these two are 0 unless the stages were balanced */
    int workers;
} stage_remarks;

/* Gives the first filter of yk_placement_options.stages, and the rest of them or NULL. */
const char *stages_next(const char *stages, text *filter);

/* Writes a place for every leaf. False for lack of memory. */
bool stages_choose(const placement_rules *rules, const graph *g, const parameter_leaves *leaves,
                   int *places, stage_remarks *remarks);

/* `stages` has a node's `stage` for each node of the graph. The caller sets those of the
 * parameters, and this finds the others. */
void stages_spread(const graph *g, int16_t *stages);

#endif
