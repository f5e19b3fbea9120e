/* The table of options, and the values that they take. */
#ifndef YOKE_TOOLS_CLI_OPTIONS_OPTIONS_H
#define YOKE_TOOLS_CLI_OPTIONS_OPTIONS_H

#include "tools/cli/options/arguments.h"

typedef enum value_kind {
    VALUE_NONE,
    VALUE_TEXT,
    VALUE_CHOICE, /* one of the placeholder's words */
    VALUE_COUNT,
    VALUE_WHOLE,
    VALUE_SEED,
    VALUE_AMOUNT,
    VALUE_FRACTION,
    VALUE_SECONDS,
    VALUE_MEANS,
    VALUE_DEVIATIONS,
} value_kind;

/* What a checkpoint means for an option. */
typedef enum option_life {
    FORGOTTEN,
    REMEMBERED,
    FIXED,   /* remembered, and a resumed run cannot change it */
    STOPPING /* remembered, unless the resumed run gives any such option */
} option_life;

typedef struct option {
    const char *name;
    const char *placeholder;
    value_kind kind;
    size_t field;
    unsigned commands;
    option_life life;
    const char *fallback; /* parsed as if it were given */
    const char *help;
    const char *heading; /* of the group that it starts */
} option;

extern const option option_table[];
extern const size_t option_count;

/* Sets the option's field. `word` is NULL where there was no value. False if it does not suit. */
bool option_store(const option *known, const char *word, arguments *parsed);

/* What would suit. */
const char *option_expectation(const option *known);

bool option_agrees(const option *known, const arguments *a, const arguments *b);

#endif
