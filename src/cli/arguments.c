#include "cli/arguments.h"

#include "base/numbers.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef enum value_kind {
    VALUE_NONE,
    VALUE_TEXT,
    VALUE_COUNT,
    VALUE_SEED,
    VALUE_AMOUNT,
    VALUE_FRACTION,
    VALUE_SECONDS,
} value_kind;

static const char *const expectations[] = {
    [VALUE_NONE] = "no value",
    [VALUE_TEXT] = "a value",
    [VALUE_COUNT] = "a whole number from 1 to 2147483647",
    [VALUE_SEED] = "a whole number from 0 to 2^64 - 1",
    [VALUE_AMOUNT] = "a finite number of at least 0",
    [VALUE_FRACTION] = "a number from 0 to 1",
    [VALUE_SECONDS] = "a number of seconds above 0",
};

typedef struct option {
    const char *name;
    const char *placeholder;
    value_kind kind;
    size_t field;
    unsigned commands;
    const char *fallback; /* parsed as if it were given */
    const char *help;
} option;

enum {
    MODEL_COMMANDS = COMMAND_TRAIN | COMMAND_EVAL,
    RUNNING_COMMANDS = MODEL_COMMANDS | COMMAND_BENCH,
    ALL_COMMANDS = RUNNING_COMMANDS | COMMAND_DEVICES,
};

#define FIELD(name) offsetof(arguments, name)

static const option options[] = {
    {"--data", "PATH", VALUE_TEXT, FIELD(data), MODEL_COMMANDS, NULL,
     "a folder of IDX files, or a .safetensors file"},
    {"--init", "FILE", VALUE_TEXT, FIELD(init), MODEL_COMMANDS, NULL,
     "weights to load, as safetensors"},
    {"--save", "FILE", VALUE_TEXT, FIELD(save), COMMAND_TRAIN, NULL,
     "where to write the trained weights"},
    {"--logits", "FILE", VALUE_TEXT, FIELD(logits), COMMAND_EVAL, NULL,
     "where to write the tensor \"logits\""},
    {"--batch", "N", VALUE_COUNT, FIELD(batch), MODEL_COMMANDS, "128",
     "samples in a step, over all devices"},
    {"--epochs", "N", VALUE_COUNT, FIELD(epochs), COMMAND_TRAIN, NULL,
     "stop after so many passes over the data (1)"},
    {"--steps", "N", VALUE_COUNT, FIELD(steps), COMMAND_TRAIN, NULL,
     "stop after so many steps; alone, it skips the test pass"},
    {"--optimizer", "NAME", VALUE_TEXT, FIELD(optimizer), COMMAND_TRAIN, "adamw",
     "sgd, adam or adamw"},
    {"--lr", "X", VALUE_AMOUNT, FIELD(learning_rate), COMMAND_TRAIN, "0.001", "the learning rate"},
    {"--momentum", "X", VALUE_AMOUNT, FIELD(momentum), COMMAND_TRAIN, "0", "for sgd"},
    {"--weight-decay", "X", VALUE_AMOUNT, FIELD(weight_decay), COMMAND_TRAIN, NULL,
     "on every parameter (0, but 0.01 for adamw)"},
    {"--dropout", "P", VALUE_FRACTION, FIELD(dropout), MODEL_COMMANDS, "0",
     "before the last layer, while training"},
    {"--seed", "N", VALUE_SEED, FIELD(seed), MODEL_COMMANDS, "0",
     "keys initial weights, shuffling and dropout"},
    {"--no-shuffle", "", VALUE_NONE, FIELD(no_shuffle), MODEL_COMMANDS, NULL,
     "train in the order of the file"},
    {"--classes", "N", VALUE_COUNT, FIELD(classes), MODEL_COMMANDS, NULL,
     "the model's outputs (from --init, else from the labels)"},
    {"--hidden", "N", VALUE_COUNT, FIELD(hidden), MODEL_COMMANDS, NULL,
     "the width of mlp (from --init, else 500)"},
    {"--devices", "LIST", VALUE_TEXT, FIELD(devices), ALL_COMMANDS, NULL,
     "ids or PCI addresses (YOKE_DEVICES, else every GPU)"},
    {"--shares", "LIST", VALUE_TEXT, FIELD(shares), RUNNING_COMMANDS, NULL,
     "each device's part of the batch: 3,1 or auto (equal)"},
    {"--kernels", "NAME", VALUE_TEXT, FIELD(kernels), RUNNING_COMMANDS, NULL,
     "force the shared, register or plain kernels (by device)"},
    {"--timeout", "SECONDS", VALUE_SECONDS, FIELD(timeout), MODEL_COMMANDS, NULL,
     "the longest time without progress (60; 600 on CPU drivers)"},
    {"--json", "", VALUE_NONE, FIELD(json), ALL_COMMANDS, NULL, "print one JSON object a line"},
    {"--help", "", VALUE_NONE, FIELD(help), ALL_COMMANDS, NULL, "show this text"},
};

static bool parse_whole(const char *word, uint64_t *value) {
    char *end = NULL;
    errno = 0;
    *value = strtoull(word, &end, 10);
    return isdigit((unsigned char)*word) && !*end && errno == 0;
}

/* Steps compute in f32, so a larger number would be infinite there. */
static bool parse_amount(const char *word, double *value) {
    char *end = NULL;
    *value = strtod(word, &end);
    return end != word && !*end && *value >= 0 && *value <= FLT_MAX;
}

/* `word` is NULL where the command line gave no value. */
static bool store(const option *known, const char *word, arguments *parsed) {
    void *field = (char *)parsed + known->field;
    if (known->kind == VALUE_NONE) {
        *(bool *)field = true;
        return !word;
    }
    if (!word || !*word) {
        return false;
    }
    switch (known->kind) {
    case VALUE_COUNT:
        return parse_whole(word, field) && *(int64_t *)field >= 1 && *(int64_t *)field <= INT32_MAX;
    case VALUE_SEED:
        return parse_whole(word, field);
    case VALUE_AMOUNT:
        return parse_amount(word, field);
    case VALUE_FRACTION:
        return parse_amount(word, field) && *(double *)field <= 1;
    case VALUE_SECONDS:
        return parse_amount(word, field) && *(double *)field > 0;
    default:
        *(const char **)field = word;
        return true;
    }
}

static const option *find_option(command_id command, const char *word) {
    const char *name = strcmp(word, "-h") == 0 ? "--help" : word;
    size_t length = strcspn(name, "=");
    for (const option *known = options; known < options + COUNT_OF(options); known++) {
        if (known->commands & command && strlen(known->name) == length &&
            strncmp(known->name, name, length) == 0) {
            return known;
        }
    }
    return NULL;
}

static yk_status refuse_value(const option *known, const char *value, yk_failure *failure) {
    if (!value) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s needs %s: %s", known->name,
                    expectations[known->kind], known->help);
    }
    return FAIL(failure, YK_ERROR_ARGUMENT, "%s takes %s, not \"%s\"", known->name,
                expectations[known->kind], value);
}

/* Takes the value after "=", or else the next word, unless that is another option. */
static const char *take_value(const option *known, char *const *words, size_t count, size_t *at) {
    const char *equals = strchr(words[*at], '=');
    if (equals) {
        return equals + 1;
    }
    if (known->kind == VALUE_NONE || *at + 1 == count || strncmp(words[*at + 1], "--", 2) == 0) {
        return NULL;
    }
    return words[++*at];
}

yk_status arguments_parse(command_id command, const char *command_name, char *const *words,
                          size_t count, arguments *parsed, yk_failure *failure) {
    *parsed = (arguments){.weight_decay = -1, .operands = calloc(count + 1, sizeof(const char *))};
    if (!parsed->operands) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (options[i].fallback) {
            store(&options[i], options[i].fallback, parsed);
        }
    }
    for (size_t at = 0; at < count; at++) {
        if (words[at][0] != '-') {
            parsed->operands[parsed->operand_count++] = words[at];
            continue;
        }
        const option *known = find_option(command, words[at]);
        if (!known) {
            return FAIL(failure, YK_ERROR_ARGUMENT, "%s has no option %s; see yoke %s --help",
                        command_name, words[at], command_name);
        }
        const char *value = take_value(known, words, count, &at);
        if (!store(known, value, parsed)) {
            return refuse_value(known, value, failure);
        }
    }
    return YK_OK;
}

void arguments_free(arguments *parsed) {
    free((void *)parsed->operands);
}

void arguments_describe(command_id command, console *out) {
    for (const option *known = options; known < options + COUNT_OF(options); known++) {
        if (known->commands & command) {
            console_line(out, "  %-18s %s%s",
                         phrase_format("%s %s", known->name, known->placeholder).text, known->help,
                         known->fallback ? phrase_format(" (%s)", known->fallback).text : "");
        }
    }
}
