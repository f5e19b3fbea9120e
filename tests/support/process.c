#include "support/process.h"

#include "support/testing.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READER, WRITER, MAX_WORDS = 48, HANG_SECONDS = 600 };

static void open_output(process_output output, int ends[2]) {
    if (output == OUTPUT_TERMINAL) {
        ends[READER] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
        assert_true(ends[READER] >= 0 && grantpt(ends[READER]) == 0 && unlockpt(ends[READER]) == 0);
        ends[WRITER] = open(ptsname(ends[READER]), O_WRONLY | O_NOCTTY | O_CLOEXEC);
        assert_true(ends[WRITER] >= 0);
        return;
    }
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    if (output != OUTPUT_PIPE) {
        close(ends[READER]);
        ends[READER] = -1;
    }
}

static _Noreturn void become_command(const char *folder, const char *line,
                                     const process_options *options) {
    const char *command = getenv("YOKE_COMMAND");
    char *words[MAX_WORDS + 1] = {realpath(command ? command : "build/yoke", NULL)};
    if (words[0] && options->example &&
        asprintf(&words[0], "%s/examples/%s", dirname(words[0]), options->example) < 0) {
        words[0] = NULL;
    }
    char *rest = strdup(line);
    for (int i = 1; i < MAX_WORDS && rest && *rest; i++) {
        words[i] = strsep(&rest, " ");
    }
    for (const char *const *setting = options->environment; setting && *setting; setting++) {
        putenv((char *)*setting);
    }
    if (options->output == OUTPUT_CLOSED) {
        close(STDOUT_FILENO);
    }
    if (options->signal) {
        signal(options->signal, options->in_background ? SIG_IGN : SIG_DFL);
    }
    alarm(HANG_SECONDS);
    if (words[0] && chdir(folder) == 0) {
        execv(words[0], words);
    }
    perror("cannot run YOKE_COMMAND");
    _exit(127);
}

/* Past what a run says of its data, in lines or as an event, before it opens the devices. */
static char *after_data_report(char *output) {
    bool in_report =
        strncmp(output, "data in ", 8) == 0 || strncmp(output, "{\"event\":\"data\"", 15) == 0;
    while (in_report) {
        output += strcspn(output, "\n");
        output += *output != '\0';
        in_report = *output == ' ';
    }
    return output;
}

/* Keeps as much as fits. */
static void drain(int reader, pid_t child, const char *folder, const process_options *options,
                  process_result *result) {
    size_t length = 0;
    bool acted = false;
    char piece[1024];
    for (ssize_t got = 0; (got = read(reader, piece, sizeof piece)) > 0;) {
        if (length + (size_t)got < sizeof result->output) {
            memcpy(result->output + length, piece, (size_t)got);
            length += (size_t)got;
        }
        const char *awaited = options->signal_after;
        if (!acted && (awaited ? strstr(result->output, awaited) != NULL
                               : *after_data_report(result->output) != '\0')) {
            acted = true;
            if (options->meanwhile) {
                options->meanwhile(folder);
            }
            kill(child, options->signal); /* 0 sends none */
        }
    }
    close(reader);
}

static bool is_message(const char *line) {
    return strncmp(line, "yoke: ", 6) == 0;
}

static void collect_errors(FILE *errors, process_result *result) {
    rewind(errors);
    result->errors[fread(result->errors, 1, sizeof result->errors - 1, errors)] = '\0';
    rewind(errors);
    for (char line[4096]; fgets(line, sizeof line, errors);) {
        if (!is_message(line)) {
            fputs(line, stderr);
        }
    }
    fclose(errors);
}

process_result process_run(const char *folder, const char *line, process_options options) {
    int ends[2];
    open_output(options.output, ends);
    FILE *errors = tmpfile();
    assert_non_null(errors);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        dup2(ends[WRITER], STDOUT_FILENO);
        dup2(fileno(errors), STDERR_FILENO);
        become_command(folder, line, &options);
    }
    close(ends[WRITER]);
    process_result result = {0};
    if (ends[READER] >= 0) {
        drain(ends[READER], child, folder, &options, &result);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    result.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
    collect_errors(errors, &result);
    return result;
}

json_t *process_events(const char *folder, const char *line) {
    process_result result = process_run(folder, line, (process_options){0});
    if (result.status != 0) {
        fail_msg("yoke %s gave %d: %s", line, result.status, result.errors);
    }
    json_t *events = json_array();
    for (char *rest = after_data_report(result.output); rest && *rest;) {
        json_t *event = json_loads(strsep(&rest, "\n"), 0, NULL);
        assert_true(json_is_object(event));
        json_array_append_new(events, event);
    }
    return events;
}

void assert_process_failed(const process_result *result, int status, const char *expected) {
    assert_contains(result->errors, expected);
    int messages = is_message(result->errors);
    for (const char *end = result->errors; (end = strchr(end, '\n')); end++) {
        messages += is_message(end + 1);
    }
    if (result->status != status || messages != 1) {
        fail_msg("the status is %d, not %d, or this is not one message: %s", result->status, status,
                 result->errors);
    }
}
