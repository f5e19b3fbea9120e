/* `yoke tune host-import`: times training steps with imports of host memory, and with copies. */
#ifndef YOKE_TOOLS_BENCH_IMPORT_TIMING_H
#define YOKE_TOOLS_BENCH_IMPORT_TIMING_H

#include "base/text.h"

typedef struct import_timing {
    double speed; /* with imports, over the speed without; 0 if there is a fault */
    phrase fault; /* why imports cannot be used, or empty */
} import_timing;

/* `devices` and the time-out are as in yk_options. The devices must be several, and able to import.
 */
yk_status import_timing_measure(const char *devices, double timeout_seconds, import_timing *timing,
                                yk_failure *failure);

/* Whether to import. The usual choice stays unless the other is clearly faster. */
bool import_timing_decide(const import_timing *timing, bool usual);

#endif
