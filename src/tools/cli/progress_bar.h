/* How far a pass has come: a bar on a terminal, and a plain line every few seconds on a pipe. */
#ifndef YOKE_TOOLS_CLI_PROGRESS_BAR_H
#define YOKE_TOOLS_CLI_PROGRESS_BAR_H

#include "tools/cli/console.h"

typedef struct progress_bar {
    console *out;
    phrase title;
    int64_t total_steps;
    int64_t steps;
    int64_t samples; /* since the first step, which includes compiling */
    double first_step_time;
    double shown_time;
} progress_bar;

progress_bar progress_bar_begin(console *out, phrase title, int64_t total_steps);

/* Call after each step, with the mean loss so far. */
void progress_bar_advance(progress_bar *pass, int64_t samples, double loss);

#endif
