/* Checking a command's output files before it starts its work. */
#ifndef YOKE_TOOLS_CLI_OUTPUTS_OUTPUTS_H
#define YOKE_TOOLS_CLI_OUTPUTS_OUTPUTS_H

#include "tools/cli/commands.h"

/* Each must be writable, and must destroy no input, no other output and no earlier run's work.
 * They are then claimed until the command ends, and a second call does nothing. */
yk_status outputs_check(const invocation *call);

/* Whether a file could be written at this path. It leaves nothing behind. */
yk_status outputs_check_writable(const invocation *call, const char *path);

/* Whether both paths name one file, which need not exist yet. */
bool outputs_are_same(const char *path, const char *other_path);

#endif
