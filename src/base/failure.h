/* Reporting errors. */
#ifndef YOKE_BASE_FAILURE_H
#define YOKE_BASE_FAILURE_H

#include <stdarg.h>
#include <yoke/types.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* `failure` may be NULL, and its old message may be among the arguments. */
void failure_set(yk_failure *failure, yk_status status, const char *format, ...) PRINTF_LIKE(3);
void failure_set_list(yk_failure *failure, yk_status status, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

/* Sets the failure and gives `status`. A macro, so that static analysis sees the result. */
#define FAIL(failure, status, ...) (failure_set(failure, status, __VA_ARGS__), (yk_status)(status))
#define FAIL_HOST_MEMORY(failure) FAIL(failure, YK_ERROR_MEMORY, "the host is out of memory")

/* Returns from the calling function unless `call` gives YK_OK. */
#define TRY(call)                  \
    do {                           \
        yk_status tried_ = (call); \
        if (tried_ != YK_OK) {     \
            return tried_;         \
        }                          \
    } while (0)

#endif
