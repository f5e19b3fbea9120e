/* Standard output, for results, and standard error, for messages. */
#ifndef YOKE_TOOLS_CLI_CONSOLE_H
#define YOKE_TOOLS_CLI_CONSOLE_H

#include "base/text.h"
#include "formats/json.h"

#include <stdio.h>

typedef struct console {
    FILE *results;
    bool json;
    bool quiet; /* another rank prints the same */
    bool terminal;
    bool showing_status;
    int error; /* the errno of the first result that was lost */
} console;

/* Takes standard output for itself: whatever a driver prints there goes to standard error. */
void console_open(console *out);
void console_close(console *out);

/* Fails if any result could not be written, as when the reader of a pipe has left. */
yk_status console_check(const console *out, yk_failure *failure);

/* A line for people, which --json leaves out. */
void console_line(console *out, const char *format, ...) PRINTF_LIKE(2);

/* A line for scripts, which only --json prints. Takes the reference. */
void console_json(console *out, json_t *object);

/* On a terminal, a line that the next output replaces. A pipe, and --json, get nothing. */
void console_status(console *out, const char *line);
int console_columns(const console *out);

/* A line on standard error. `user` is the console, which makes this a callback for notices. */
void console_message(void *user, const char *message);
void console_notice(console *out, const char *format, ...) PRINTF_LIKE(2);

#endif
