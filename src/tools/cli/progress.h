/* How far a pass has come: a bar on a terminal, and a plain line every few seconds on a pipe. */
#ifndef YOKE_TOOLS_CLI_PROGRESS_H
#define YOKE_TOOLS_CLI_PROGRESS_H

#include "tools/cli/console.h"

typedef struct progress {
    console *out;
    phrase label;
    int64_t total_steps;
    int64_t steps;
    int64_t samples; /* since the first step, which includes compiling */
    double first_step_time;
    double shown_time;
} progress;

progress progress_begin(console *out, phrase label, int64_t total_steps);

/* Call after each step, with the mean loss so far. */
void progress_advance(progress *pass, int64_t samples, double loss);

#endif
