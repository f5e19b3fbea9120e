/* `yoke check`: runs checks on each device, then on all together. */
#ifndef YOKE_TOOLS_CHECK_CHECK_H
#define YOKE_TOOLS_CHECK_CHECK_H

#include "tools/check/catalog.h"

typedef enum verdict { VERDICT_PASSED, VERDICT_FAILED, VERDICT_SKIPPED, VERDICTS } verdict;

/* What checks run on: a device, or all of them. The strings are valid during the callback, and may
 * hold any bytes. */
typedef struct check_subject {
    const char *devices; /* ids, separated by commas */
    const char *name;
    const char *driver; /* empty for all together */
} check_subject;

typedef struct check_result {
    const check *check;
    verdict verdict;
    const char *message; /* why it failed or was skipped; else empty */
    double error;        /* if it passed: its greatest error, as a part of what is allowed */
    double seconds;
} check_result;

typedef struct check_options {
    const char *devices; /* as in yk_options, but a CPU driver must be named */
    const char *kernels; /* as in yk_options but not "matrix", for checks that name no style */
    double timeout_seconds;
    void (*on_subject)(void *user, const check_subject *subject);
    /* Returns false to end the run before this check. */
    bool (*on_start)(void *user, const check *c);
    void (*on_result)(void *user, const check_result *result);
    void (*on_notice)(void *user, const char *message);
    void *user;
} check_options;

/* Fails only if it cannot choose the devices. What happens to one later is in the results. */
yk_status check_run(const catalog *checks, const check_options *options, yk_failure *failure);

#endif
