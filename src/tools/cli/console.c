#include "tools/cli/console.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Otherwise a file opened later would take a closed stream's number, and receive its text. */
static void occupy_closed_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0) {
            open("/dev/null", O_RDONLY);
        }
    }
}

void console_open(console *out) {
    occupy_closed_streams();
    const char *terminal_kind = getenv("TERM");
    bool dumb = terminal_kind && strcmp(terminal_kind, "dumb") == 0;
    *out = (console){.terminal = isatty(STDOUT_FILENO) && !dumb};
    out->results = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w");
    out->error = out->results ? 0 : EBADF;
    dup2(STDERR_FILENO, STDOUT_FILENO);
}

static void put(console *out, const char *words, const char *ending) {
    if (!out->error && !out->quiet &&
        (fprintf(out->results, "%s%s", words, ending) < 0 || fflush(out->results) != 0)) {
        out->error = errno;
    }
}

static void erase_status(console *out) {
    if (out->showing_status) {
        put(out, "\r", "\033[K");
        out->showing_status = false;
    }
}

void console_close(console *out) {
    erase_status(out);
    if (out->results) {
        fclose(out->results);
    }
}

yk_status console_check(const console *out, yk_failure *failure) {
    return out->error ? FAIL(failure, YK_ERROR_OUTPUT, "cannot write to standard output: %s",
                             strerror(out->error))
                      : YK_OK;
}

/* Takes the line, which is NULL if there was no memory for it. */
static void put_line(console *out, char *line) {
    erase_status(out);
    if (line) {
        put(out, line, "\n");
    } else {
        out->error = ENOMEM;
    }
    free(line);
}

void console_line(console *out, const char *format, ...) {
    if (!out->json) {
        char *line = NULL;
        va_list values;
        va_start(values, format);
        int length = vasprintf(&line, format, values);
        va_end(values);
        put_line(out, length < 0 ? NULL : line);
    }
}

void console_json(console *out, json_t *object) {
    if (out->json) {
        /* Nine digits give back every f32 exactly. */
        put_line(out, json_dumps(object, JSON_COMPACT | JSON_REAL_PRECISION(9)));
    }
    json_decref(object);
}

int console_columns(const console *out) {
    struct winsize size = {0};
    bool known = out->results && ioctl(fileno(out->results), TIOCGWINSZ, &size) == 0;
    return known && size.ws_col ? size.ws_col : 80;
}

void console_status(console *out, const char *line) {
    if (out->terminal && !out->json) {
        /* A line that wrapped could not be replaced. */
        put(out, phrase_format("\r%.*s", console_columns(out) - 1, line).text, "\033[K");
        out->showing_status = true;
    }
}

void console_message(void *user, const char *message) {
    console *out = user;
    erase_status(out);
    if (!out->quiet) {
        fprintf(stderr, "yoke: %s\n", message);
    }
}

void console_notice(console *out, const char *format, ...) {
    yk_failure words;
    va_list values;
    va_start(values, format);
    failure_set_list(&words, YK_OK, format, values);
    va_end(values);
    console_message(out, words.message);
}
