/* Results as JUnit XML, with a suite for each subject. */
#ifndef YOKE_TOOLS_CHECK_JUNIT_H
#define YOKE_TOOLS_CHECK_JUNIT_H

#include "tools/check/check.h"

/* Starts as {0}. All strings are copied, and may hold any bytes. */
typedef struct junit {
    text suites;
    int totals[VERDICTS];

    /* The open suite, whose first tag needs its counts. */
    text attributes;
    text devices;
    text content;
    int counts[VERDICTS];
    double seconds;
} junit;

void junit_begin_suite(junit *j, const check_subject *subject);

/* `repeat` is a command, for a failure. */
void junit_add(junit *j, const char *name, const check_result *result, const char *repeat);

/* Replaces the file whole or not at all. */
yk_status junit_write(junit *j, const char *path, yk_failure *failure);
void junit_free(junit *j);

#endif
