/* Telling what was found in the data of a setup, once its parts are open. */
#ifndef YOKE_TOOLS_CLI_SETUP_DATA_REPORT_H
#define YOKE_TOOLS_CLI_SETUP_DATA_REPORT_H

#include "tools/cli/setup/setup.h"

/* The parts, their sizes, the first classes, the stored type, the normalisation and what is left
 * out. It is null for a setup without data. The caller owns it. */
json_t *data_report_json(const setup *work);

/* Prints the same as lines for people, or as the event "data". */
void data_report(const setup *work);

#endif
