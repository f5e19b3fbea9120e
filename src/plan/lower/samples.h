/* Counts the samples that each device works on, for the statistics of a step. */
#ifndef YOKE_PLAN_LOWER_SAMPLES_H
#define YOKE_PLAN_LOWER_SAMPLES_H

#include "plan/place/cuts.h"

/* Starts as zeros. */
typedef struct sample_count {
    int node;      /* the first work on the batch */
    int64_t total; /* the samples of the whole batch; 0 until that work is found */
    uint64_t of_device[YK_MAX_DEVICES];
} sample_count;

/* Call for each job in turn. `id` is the node that the job's loops compute. */
void samples_add_job(sample_count *count, const rewritten_program *r, const job *j, int id);

#endif
