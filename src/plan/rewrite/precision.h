/* Mixed precision, by the rules of PyTorch's autocast. Recorded nodes are f32, so that neither ops
 * nor callers see it. One function chooses a type for each node of a recorded step, and another
 * rewrites a program to have those types. docs/training.md states the rules. The same rewriting
 * gives parameters the narrow types in which they are stored, in an f32 run too. */
#ifndef YOKE_PLAN_REWRITE_PRECISION_H
#define YOKE_PLAN_REWRITE_PRECISION_H

#include "graph/graph.h"
#include "plan/plan.h"

typedef struct precision_choice {
    yk_dtype type;    /* of the node's value */
    yk_dtype factors; /* the 16-bit type to which a product rounds its operands, or YK_F32 */
    /* For a parameter that is stored narrow, and for its views: the type that they really have.
     * They count as f32 in all choices. Else YK_F32. */
    yk_dtype held;
} precision_choice;

typedef LIST(precision_choice) precision_choices;

/* precision_rules.c: appends a choice for each node of the graph that has none yet. A choice
 * depends only on earlier nodes, so nothing that is recorded, read or fetched later changes it.
 * False for lack of memory. */
bool precision_choose(const graph *g, precision_choices *choices);

/* Starts as {0}, and can be given to precision_rewrite again, which reuses its memory. */
typedef struct rounded_program {
    program program;   /* it shares its layouts with the source */
    LIST(int) sources; /* for each node, the source's node that it computes or casts */
    LIST(int) places;  /* for each node of the source, the node that has its value, or -1 */
} rounded_program;

/* Gives each node of `source` its chosen type, and adds the casts that products, fetches and
 * updates then need. The leaves keep their numbers. False for lack of memory. */
bool precision_rewrite(const program *source, const precision_choice *choices,
                       rounded_program *result);

/* Whether the node is such a cast for products. No recorded node has its value. */
bool precision_is_factor(const node *n);

void rounded_program_free(rounded_program *p);

#endif
