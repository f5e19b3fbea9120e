/* What decides where parameters live. That is chosen before a program is planned, since the
 * layouts of its parameters are part of the program. All of this is plain data, which the runtime
 * gathers; it also stores the places that splitting.h and stages.h choose. */
#ifndef YOKE_PLAN_PLACE_RULES_H
#define YOKE_PLAN_PLACE_RULES_H

#include "plan/program.h"

#include <yoke/placement.h>

/* Where a parameter lives: one of these, or PLACE_HOME plus a device. */
enum { PLACE_REPLICATED, PLACE_SPLIT, PLACE_HOME };

typedef enum decision {
    DECISION_GUESSED,     /* from its size */
    DECISION_PROVISIONAL, /* from a program that does not train */
    DECISION_FROZEN,      /* from a step that trains only other parameters */
    DECISION_SETTLED,
} decision;

/* What YK_PLACE_AUTO chooses from. Checkpoints hold these numbers. */
typedef enum strategy {
    STRATEGY_DATA,
    STRATEGY_PIPELINE,
    STRATEGY_REPLICATED,
    STRATEGY_COUNT,
} strategy;

typedef struct placement_rules {
    const machine *machine;
    const yk_placement_options *options;
    strategy strategy;
    bool splits_frozen;      /* frozen weights may be split to save memory */
    int least_micro_batches; /* that memory calls for, if the options name no number */
} placement_rules;

/* A parameter that a program uses. */
typedef struct parameter_leaf {
    const char *name;
    int node;         /* of the program */
    int recorded;     /* its node in the recorded graph */
    int where;        /* its place so far */
    decision decided; /* DECISION_SETTLED if that place must stay */
    uint64_t bytes;   /* as it is stored */
    bool frozen;      /* it has no gradient to exchange */
} parameter_leaf;

typedef struct parameter_leaves {
    const parameter_leaf *items; /* in the order of their nodes */
    int count;
} parameter_leaves;

#endif
