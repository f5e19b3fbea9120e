/* The command line: one table of options, for parsing and for --help. */
#ifndef YOKE_CLI_ARGUMENTS_H
#define YOKE_CLI_ARGUMENTS_H

#include "cli/console.h"

/* Bits, so that an option can name all the commands that take it. */
typedef enum command_id {
    COMMAND_DEVICES = 1,
    COMMAND_TRAIN = 2,
    COMMAND_EVAL = 4,
    COMMAND_BENCH = 8,
} command_id;

/* What was not given has the table's default, or else is NULL or 0, but -1 for `weight_decay`. */
typedef struct arguments {
    const char **operands;
    size_t operand_count;
    const char *data;
    const char *init;
    const char *save;
    const char *logits;
    const char *optimizer;
    const char *devices;
    const char *shares;
    const char *kernels;
    int64_t batch;
    int64_t epochs;
    int64_t steps;
    int64_t classes;
    int64_t hidden;
    uint64_t seed;
    double learning_rate;
    double momentum;
    double weight_decay;
    double dropout;
    double timeout;
    bool no_shuffle;
    bool json;
    bool help;
} arguments;

/* Parses the words after the command's name, and points into them. Call arguments_free after a
 * failure too. */
yk_status arguments_parse(command_id command, const char *command_name, char *const *words,
                          size_t count, arguments *parsed, yk_failure *failure);
void arguments_free(arguments *parsed);

/* A line for each option that the command takes. */
void arguments_describe(command_id command, console *out);

#endif
