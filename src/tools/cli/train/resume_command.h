/* The command line that goes on with a run. */
#ifndef YOKE_TOOLS_CLI_TRAIN_RESUME_COMMAND_H
#define YOKE_TOOLS_CLI_TRAIN_RESUME_COMMAND_H

#include "tools/cli/options/arguments.h"

/* Adds the command, quoted for a shell, that resumes the run of these arguments from a checkpoint.
 * It works in the same working folder. */
void resume_command_add(text *line, const arguments *given, const char *checkpoint);

#endif
