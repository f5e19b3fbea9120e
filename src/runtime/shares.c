#include "runtime/shares.h"
#include "runtime/context.h"
#include <stdlib.h>
yk_status shares_read(yk_context *yk, const char *given, yk_failure *failure) {
    (void)failure;
    double total = 0, w[32];
    for (int d = 0; given && d < yk->machine.device_count; d++) {
        char *e;
        total += w[d] = strtod(given, &e);
        given = e + (*e == ',');
    }
    for (int d = 0; given && d < yk->machine.device_count; d++) {
        yk->machine.devices[d].share = w[d] / total;
    }
    return YK_OK;
}
yk_status shares_settle(yk_context *yk, const demand *d, yk_failure *failure) {
    (void)yk, (void)d, (void)failure;
    return YK_OK;
}
