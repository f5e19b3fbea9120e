/* The search for the cheapest way to save as much memory as a step needs. It sees a candidate only
 * through the memory and the traffic of its plan. */
#ifndef YOKE_PLAN_PLACE_SAVINGS_H
#define YOKE_PLAN_PLACE_SAVINGS_H

#include "base/failure.h"

/* Where the weights go, in the order in which a search tries it. Checkpoints hold these numbers. */
typedef enum arrangement {
    ARRANGEMENT_AS_GIVEN,
    ARRANGEMENT_PIPELINE,
    ARRANGEMENT_FROZEN_SPLIT,
    ARRANGEMENT_COUNT,
} arrangement;

/* What is added to the user's options. Zeros add nothing. */
typedef struct savings {
    arrangement arrangement;
    int micro_batches;
    bool recomputes;
} savings;

/* Loads are parts of the capacity of the fullest device, so that 1 just fits. */
typedef struct footprint {
    double load;        /* INFINITY if it cannot be planned */
    double stored_load; /* of the stored values alone, which only another arrangement can lower */
    uint64_t sent_bytes;
    int micro_batches;      /* in which it runs */
    bool splits_for_memory; /* which costs traffic */
} footprint;

typedef yk_status savings_measure(void *user, const savings *candidate, footprint *result);

typedef struct savings_problem {
    savings start;     /* nothing is taken back from this, so two kinds of step cannot alternate */
    bool wants_margin; /* the start too must leave some memory spare */
    bool may_arrange[ARRANGEMENT_COUNT];
    bool may_recompute;
    int64_t samples; /* that micro-batches may divide, or 1 */
    int workers;     /* that share each micro-batch, unless they form a pipeline */
    savings_measure *measure;
    void *user;
} savings_problem;

typedef struct savings_choice {
    savings savings;
    footprint footprint;
} savings_choice;

/* If nothing fits, it gives the candidate that came closest. It fails only as `measure` does. */
yk_status savings_search(const savings_problem *problem, savings_choice *choice);

#endif
