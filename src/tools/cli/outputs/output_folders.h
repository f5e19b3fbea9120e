/* --save and --save-best of a model that is saved as a folder. */
#ifndef YOKE_TOOLS_CLI_OUTPUTS_OUTPUT_FOLDERS_H
#define YOKE_TOOLS_CLI_OUTPUTS_OUTPUT_FOLDERS_H

#include "tools/cli/commands.h"

/* Refuses folders that cannot be written, or in which saving would destroy something that the run
 * does not own. It creates nothing. `base` is the folder of --init. */
yk_status output_folders_check(const invocation *call, const char *base, bool for_adapter);

#endif
