#include "base/failure.h"

#include <stdio.h>

void failure_set_list(yk_failure *failure, yk_status status, const char *format,
                      va_list arguments) {
    if (failure) {
        yk_failure fresh = {.status = status};
        vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
        *failure = fresh;
    }
}

void failure_set(yk_failure *failure, yk_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    failure_set_list(failure, status, format, arguments);
    va_end(arguments);
}
