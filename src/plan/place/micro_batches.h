/* How many micro-batches a program runs in (gradient accumulation, and a pipeline's flow). */
#ifndef YOKE_PLAN_PLACE_MICRO_BATCHES_H
#define YOKE_PLAN_PLACE_MICRO_BATCHES_H

#include "plan/place/rules.h"

typedef enum micro_batch_verdict {
    MICRO_BATCHES_GRANTED,
    MICRO_BATCHES_GIVEN_UP, /* a pipeline does without its usual ones, so its devices take turns */
    MICRO_BATCHES_REFUSED,  /* those that the options ask for would change the result */
} micro_batch_verdict;

typedef struct micro_batch_choice {
    int count;
    micro_batch_verdict verdict;
} micro_batch_choice;

/* `has_whole_batch_norm` says that the step takes statistics over the whole batch. */
micro_batch_choice micro_batches_choose(const placement_rules *rules, program_mode mode,
                                        bool has_whole_batch_norm);

#endif
