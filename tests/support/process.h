/* Running the real yoke command, which the variable YOKE_COMMAND names. */
#ifndef YOKE_TESTS_PROCESS_H
#define YOKE_TESTS_PROCESS_H

#include <jansson.h>
#include <stdbool.h>

typedef enum process_output {
    OUTPUT_PIPE,
    OUTPUT_TERMINAL,
    OUTPUT_UNREAD_PIPE,
    OUTPUT_CLOSED,
} process_output;

typedef struct process_options {
    process_output output;
    const char *const *environment;        /* "NAME=value", up to a NULL */
    int signal;                            /* sent at the first output after the data report */
    const char *signal_after;              /* or else once the output has these words */
    void (*meanwhile)(const char *folder); /* runs just before that, also without a signal */
    bool in_background;  /* it starts with that signal ignored, as a shell's jobs do */
    const char *example; /* runs this program of `examples`, beside the command */
} process_options;

typedef struct process_result {
    int status; /* the exit status, or minus the signal that ended it */
    char output[32768];
    char errors[8192];
} process_result;

/* Runs it in `folder`, with the arguments that spaces separate in `line`. Passes on what others
 * than Yoke print on standard error, so that a checker's report is seen. */
process_result process_run(const char *folder, const char *line, process_options options);

/* Asserts success, and gives an array of the lines of output, which must all be JSON objects.
 * The event "data" is left out. */
json_t *process_events(const char *folder, const char *line);

/* Asserts the status, and one message, which holds the expected words. */
void assert_process_failed(const process_result *result, int status, const char *expected);

#endif
