/* Plans for imagined machines, without any device. */
#ifndef YOKE_TESTS_IMAGINED_H
#define YOKE_TESTS_IMAGINED_H

#include "runtime/parts.h"
#include "runtime/step.h"

#include <yoke/yoke.h>

/* An imagined context with an open step, which plans for machine_of_gpus. A test may change that
 * machine through context_alter_machine. */
yk_context *imagine(int devices, uint64_t max_bytes, const yk_placement_options *placement);

/* An input whose content does not matter. */
yk_tensor imagine_batch(yk_context *yk, yk_dtype type, yk_shape shape);

/* The updates that the step has recorded, and a tensor unless that is absent. */
plan *plan_updates(yk_context *yk, yk_tensor fetched);

/* As yk_read: later plans of the step find what this one keeps. */
plan *plan_read(yk_context *yk, yk_tensor x);

/* With AdamW. */
plan *plan_training(yk_context *yk, yk_tensor loss);
plan *plan_classifier(yk_tensor logits);

/* On the first device. */
int plan_count_kernels(const plan *p, const char *shader);

uint64_t plan_scratch_bytes(const plan *p, int device);

/* Fails the test if the plan has a fault, and frees both. */
void plan_finish(yk_context *yk, plan *p);

#endif
