/* Checking a command's output files before it starts its work. */
#ifndef YOKE_CLI_OUTPUTS_H
#define YOKE_CLI_OUTPUTS_H

#include "cli/commands.h"

/* Each must be writable, and must replace neither another nor an input of a different kind. */
yk_status outputs_check(const invocation *call);

#endif
