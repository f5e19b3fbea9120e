/* The commands, each in a file of its name. */
#ifndef YOKE_TOOLS_CLI_COMMANDS_H
#define YOKE_TOOLS_CLI_COMMANDS_H

#include "tools/cli/console.h"
#include "tools/cli/interrupts.h"
#include "tools/cli/launch.h"
#include "tools/cli/options/arguments.h"
#include "tools/cli/outputs/claims.h"

typedef struct invocation {
    arguments *given; /* a resumed run adds those of its checkpoint */
    console *out;
    interrupts *signals;
    yk_failure *failure; /* main prints it */
    const launched *launch;
    claim_list *claims; /* on its output files */
} invocation;

yk_status command_devices(const invocation *call);
yk_status command_train(const invocation *call);
yk_status command_eval(const invocation *call);
yk_status command_predict(const invocation *call);
yk_status command_explain(const invocation *call);
yk_status command_bench(const invocation *call);
yk_status command_check(const invocation *call);
yk_status command_tune(const invocation *call);

#endif
