#include "runtime/reporting.h"

#include "runtime/context.h"

yk_failure *context_failure(yk_context *yk) {
    return yk ? &yk->error : NULL;
}

void context_notice(yk_context *yk, const char *format, ...) {
    if (yk->on_notice) {
        yk_failure words;
        va_list arguments;
        va_start(arguments, format);
        failure_set_list(&words, YK_OK, format, arguments);
        va_end(arguments);
        yk->on_notice(yk->user, words.message);
    }
}

yk_status context_report(yk_context *yk, const yk_failure *failure) {
    if (yk) {
        yk->error = *failure;
    }
    return failure->status;
}

yk_status context_between_steps(yk_context *yk, const char *call) {
    if (!yk) {
        return YK_ERROR_ARGUMENT;
    }
    if (yk->graph.open) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT, "%s is for use between steps, and one is open",
                    call);
    }
    TRY(manager_wait(yk->manager, &yk->error));
    pending_confirm(yk);
    return YK_OK;
}
