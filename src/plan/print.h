/* The result of each stage of planning as text, for people who work on the planner. Each function
 * appends whole lines. "%3" is node 3 of the program, and "s3" is storage 3. */
#ifndef YOKE_PLAN_PRINT_H
#define YOKE_PLAN_PRINT_H

#include "base/text.h"
#include "plan/plan.h"

struct rewritten_program;
struct placed_program;
struct lowered_program;

void print_program(text *out, const program *p);
void print_rewritten(text *out, const struct rewritten_program *r);
void print_placed(text *out, const struct placed_program *placed);
void print_lowered(text *out, const struct lowered_program *lowered);
void print_plan(text *out, const plan *p);

/* Plans a program, and prints it and the result of every stage, each under a heading. If a stage
 * fails, the results before it have been printed. */
yk_status print_planning(text *out, const machine *m, const program *p, yk_failure *failure);

#endif
