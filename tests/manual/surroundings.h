/* What the harnesses of the manual's samples share. They run in the folder that run_samples.py has
 * filled, and each function here ends the program if something has gone wrong. */
#ifndef YOKE_TESTS_MANUAL_SURROUNDINGS_H
#define YOKE_TESTS_MANUAL_SURROUNDINGS_H

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <yoke/yoke.h>

#define EXPECT(condition) expect(condition, #condition, __FILE__, __LINE__)
void expect(bool holds, const char *condition, const char *file, int line);

void expect_no_failure(const yk_failure *failure);

yk_context *open_context(void);

/* Samples leave statuses unchecked, but yk_error keeps the words of any call that failed. */
void close_context(yk_context *yk);

/* AdamW on the parameters that a filter picks. */
yk_optimizer *create_optimizer(yk_context *yk, const char *filter);

/* Begins a step, and gives it an input [4, 4]. */
yk_tensor begin_step(yk_context *yk);
void end_step(yk_context *yk);

/* Ends the step, in which all of the f32 tensor must be finite. */
void end_step_with(yk_tensor result);

/* One step of a linear layer "fc", for samples that need something to have been trained. */
void train_step(yk_context *yk, yk_optimizer *optimizer);

#endif
