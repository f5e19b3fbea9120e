/* yoke check */
#include "tools/cli/commands.h"

#include "base/numbers.h"
#include "tools/check/junit.h"
#include "tools/cli/outputs/outputs.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define PLAIN_IN_A_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./+"

typedef struct check_report {
    const invocation *call;
    junit xml; /* it has the totals */
    text devices;
    text notes; /* of the subject's failures and skips, which follow its table */
    yk_failure last_note;
    bool lacked_memory;

    /* The table's row in progress. */
    const family *family;
    int counts[VERDICTS];
    double error;
    double seconds;
} check_report;

/* A driver's words must not steer the terminal. */
static void add_printable(text *out, const char *words) {
    for (; *words; words++) {
        text_add(out, "%c", iscntrl((unsigned char)*words) && *words != '\n' ? '?' : *words);
    }
}

static void show_text(check_report *r, text *lines) {
    if (lines->length) {
        console_line(r->call->out, "%s", text_string(lines));
    }
    r->lacked_memory |= lines->failed;
    text_free(lines);
}

static void end_row(check_report *r) {
    if (r->family) {
        console_line(r->call->out, "  %-12s %7d %7d %7d %6.0f%% %8.1f", r->family->name,
                     r->counts[VERDICT_PASSED], r->counts[VERDICT_FAILED],
                     r->counts[VERDICT_SKIPPED], 100 * r->error, r->seconds);
    }
    r->family = NULL;
    memset(r->counts, 0, sizeof r->counts);
    r->error = r->seconds = 0;
}

static void end_subject(check_report *r) {
    end_row(r);
    show_text(r, &r->notes);
    r->last_note.message[0] = '\0';
    r->lacked_memory |= r->devices.failed;
    if (r->devices.length) {
        console_line(r->call->out, "%s", "");
    }
    text_free(&r->devices);
}

static void show_subject(void *user, const check_subject *subject) {
    check_report *r = user;
    end_subject(r);
    text_add(&r->devices, "%s", subject->devices);
    junit_begin_suite(&r->xml, subject);
    text heading = {0};
    text_add(&heading, "%s  ", subject->devices);
    add_printable(&heading, subject->name);
    text_add(&heading, "%s", *subject->driver ? ", " : "");
    add_printable(&heading, subject->driver);
    text_add(&heading, "\n  %-12s %7s %7s %7s %7s %8s", "family", "passed", "failed", "skipped",
             "error", "seconds");
    show_text(r, &heading);
    console_json(r->call->out,
                 json_pack("{s:s, s:s, s:o, s:o}", "event", "devices", "devices", subject->devices,
                           "name", json_text(subject->name), "driver", json_text(subject->driver)));
}

static bool show_start(void *user, const check *c) {
    check_report *r = user;
    if (c->family != r->family) {
        end_row(r);
        r->family = c->family;
    }
    console_status(r->call->out, phrase_format("  %s", c->name.text).text);
    return console_check(r->call->out, NULL) == YK_OK;
}

static void add_program(text *command) {
    const char *path = program_invocation_name;
    const char *quote = path[strspn(path, PLAIN_IN_A_SHELL)] ? "'" : "";
    text_add(command, "%s", quote);
    for (; *path; path++) {
        text_add(command, *path == '\'' ? "'\\'%c" : "%c", *path);
    }
    text_add(command, "%s", quote);
}

static text repeating_command(const check_report *r, const check *c) {
    const arguments *given = r->call->given;
    text command = {0};
    add_program(&command);
    text_add(&command, " check %s --devices %s", c->name.text, text_string(&r->devices));
    if (given->kernels) {
        text_add(&command, " --kernels %s", given->kernels);
    }
    if (given->timeout > 0) {
        text_add(&command, " --timeout %g", given->timeout);
    }
    return command;
}

/* A run of checks with one cause, such as a hung device, gives that once. */
static void add_note(check_report *r, const check_result *result, const char *command) {
    bool failed = result->verdict == VERDICT_FAILED;
    if (strcmp(result->message, r->last_note.message) != 0) {
        text_add(&r->notes, "\n  %s: ", failed ? "FAILED" : "skipped");
        add_printable(&r->notes, result->message);
        failure_set(&r->last_note, YK_OK, "%s", result->message);
    }
    text_add(&r->notes, "\n    %s", failed ? command : result->check->name.text);
}

static void show_result(void *user, const check_result *result) {
    static const char *const verdicts[VERDICTS] = {"passed", "failed", "skipped"};
    check_report *r = user;
    bool passed = result->verdict == VERDICT_PASSED;
    text command = repeating_command(r, result->check);
    r->counts[result->verdict]++;
    r->error = passed ? MAX(r->error, result->error) : r->error;
    r->seconds += result->seconds;
    if (!passed) {
        add_note(r, result, text_string(&command));
    }
    junit_add(&r->xml, result->check->name.text, result, text_string(&command));
    console_json(
        r->call->out,
        json_pack("{s:s, s:s, s:s, s:s, s:f, s:o*, s:o*, s:o*}", "event", "check", "name",
                  result->check->name.text, "devices", text_string(&r->devices), "result",
                  verdicts[result->verdict], "seconds", result->seconds, "error",
                  passed ? json_measure(result->error) : NULL, "message",
                  passed ? NULL : json_text(result->message), "repeat",
                  result->verdict == VERDICT_FAILED ? json_text(text_string(&command)) : NULL));
    r->lacked_memory |= command.failed;
    text_free(&command);
}

static void show_notice(void *user, const char *message) {
    console_message(((check_report *)user)->call->out, message);
}

/* A runner without a GPU must not find an earlier run's file, or none. */
static void note_no_devices(check_report *r, const char *message) {
    text command = {0};
    add_program(&command);
    text_add(&command, " devices");
    junit_begin_suite(&r->xml, &(check_subject){"host", "", ""});
    junit_add(&r->xml, "devices", &(check_result){.verdict = VERDICT_FAILED, .message = message},
              text_string(&command));
    text_free(&command);
}

static yk_status write_xml(check_report *r, yk_failure *failure) {
    const char *path = r->call->given->junit;
    interrupts_hold(r->call->signals);
    yk_status status = path ? junit_write(&r->xml, path, failure) : YK_OK;
    interrupts_release(r->call->signals);
    return status;
}

static yk_status conclude(check_report *r) {
    const invocation *call = r->call;
    const int *totals = r->xml.totals;
    end_subject(r);
    console_line(call->out, "%d passed, %d failed, %d skipped", totals[VERDICT_PASSED],
                 totals[VERDICT_FAILED], totals[VERDICT_SKIPPED]);
    console_json(call->out, json_pack("{s:s, s:i, s:i, s:i}", "event", "done", "passed",
                                      totals[VERDICT_PASSED], "failed", totals[VERDICT_FAILED],
                                      "skipped", totals[VERDICT_SKIPPED]));
    TRY(console_check(call->out, call->failure));
    TRY(r->lacked_memory ? FAIL_HOST_MEMORY(call->failure) : write_xml(r, call->failure));
    if (totals[VERDICT_PASSED] + totals[VERDICT_FAILED] == 0) {
        return FAIL(call->failure, YK_ERROR_DEVICE,
                    "nothing was checked, because every chosen check was skipped");
    }
    return totals[VERDICT_FAILED]
               ? FAIL(call->failure, YK_ERROR_DEVICE, "%d of %d checks failed",
                      totals[VERDICT_FAILED], totals[VERDICT_PASSED] + totals[VERDICT_FAILED])
               : YK_OK;
}

static yk_status run_checks(const invocation *call, const catalog *checks) {
    TRY(outputs_check(call));
    check_report r = {call};
    const arguments *given = call->given;
    check_options options = {.devices = given->devices,
                             .kernels = given->kernels,
                             .timeout_seconds = given->timeout,
                             .on_subject = show_subject,
                             .on_start = show_start,
                             .on_result = show_result,
                             .on_notice = show_notice,
                             .user = &r};
    yk_status status = check_run(checks, &options, call->failure);
    if (status == YK_OK) {
        status = conclude(&r);
    } else if (status != YK_ERROR_ARGUMENT) {
        note_no_devices(&r, call->failure->message);
        write_xml(&r, NULL);
    }
    junit_free(&r.xml);
    return status;
}

static void list_checks(console *out, const catalog *checks) {
    for (int i = 0; i < checks->count; i++) {
        console_line(out, "%s", checks->items[i].name.text);
        console_json(out, json_pack("{s:s}", "name", checks->items[i].name.text));
    }
}

yk_status command_check(const invocation *call) {
    const arguments *given = call->given;
    catalog checks = {0};
    text filter = {0};
    for (size_t i = 0; i < given->operand_count; i++) {
        /* An empty word would pick everything. */
        text_add(&filter, "%s%s", i ? "," : "", *given->operands[i] ? given->operands[i] : " ");
    }
    yk_status status = filter.failed ? FAIL_HOST_MEMORY(call->failure)
                                     : catalog_select(text_string(&filter), &checks, call->failure);
    if (status == YK_OK && given->list) {
        list_checks(call->out, &checks);
    } else if (status == YK_OK) {
        status = run_checks(call, &checks);
    }
    text_free(&filter);
    free(checks.items);
    return status;
}
