#include "tools/cli/options/options.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CHANNELS = 3 };

static const struct {
    size_t bytes;
    const char *expectation;
} kinds[] = {
    [VALUE_NONE] = {sizeof(bool), "no value"},
    [VALUE_TEXT] = {sizeof(char *), "a value"},
    [VALUE_CHOICE] = {sizeof(int)},
    [VALUE_COUNT] = {sizeof(int64_t), "a whole number from 1 to 2147483647"},
    [VALUE_WHOLE] = {sizeof(int64_t), "a whole number from 0 to 2147483647"},
    [VALUE_SEED] = {sizeof(uint64_t), "a whole number from 0 to 2^64 - 1"},
    [VALUE_AMOUNT] = {sizeof(double), "a finite number of at least 0"},
    [VALUE_FRACTION] = {sizeof(double), "a number from 0 to 1"},
    [VALUE_SECONDS] = {sizeof(double), "a number of seconds above 0"},
    [VALUE_MEANS] = {sizeof(float[CHANNELS]), "one number, or three with commas between"},
    [VALUE_DEVIATIONS] = {sizeof(float[CHANNELS]),
                          "one number above 0, or three with commas between"},
};

const char *option_expectation(const option *known) {
    return known->kind == VALUE_CHOICE ? known->placeholder : kinds[known->kind].expectation;
}

static bool parse_whole(const char *word, uint64_t least, uint64_t most, uint64_t *value) {
    char *end = NULL;
    errno = 0;
    *value = strtoull(word, &end, 10);
    return isdigit((unsigned char)*word) && !*end && errno == 0 && *value >= least &&
           *value <= most;
}

/* Steps compute in f32, so a larger number would be infinite there. */
static bool parse_amount(const char *word, double *value) {
    char *end = NULL;
    *value = strtod(word, &end);
    return end != word && !*end && *value >= 0 && *value <= FLT_MAX;
}

static bool parse_choice(const char *word, const char *choices, int *place) {
    for (*place = 0; *choices; ++*place) {
        size_t length = strcspn(choices, "|");
        if (strlen(word) == length && strncmp(word, choices, length) == 0) {
            return true;
        }
        choices += length + (choices[length] == '|');
    }
    return false;
}

static bool parse_channels(const char *word, float above, float *values) {
    for (int count = 0; count < CHANNELS; count++) {
        char *end = NULL;
        values[count] = strtof(word, &end);
        if (end == word || !isfinite(values[count]) || values[count] <= above) {
            return false;
        }
        if (count == 0) {
            values[1] = values[2] = values[0];
        }
        if (*end != ',') {
            return !*end && count != 1;
        }
        word = end + 1;
    }
    return false;
}

bool option_store(const option *known, const char *word, arguments *parsed) {
    void *field = (char *)parsed + known->field;
    if (known->kind == VALUE_NONE) {
        *(bool *)field = true;
        return !word;
    }
    if (!word || !*word) {
        return false;
    }
    switch (known->kind) {
    case VALUE_CHOICE:
        return parse_choice(word, known->placeholder, field);
    case VALUE_COUNT:
    case VALUE_WHOLE:
        return parse_whole(word, known->kind == VALUE_COUNT, INT32_MAX, field);
    case VALUE_SEED:
        return parse_whole(word, 0, UINT64_MAX, field);
    case VALUE_AMOUNT:
        return parse_amount(word, field);
    case VALUE_FRACTION:
        return parse_amount(word, field) && *(double *)field <= 1;
    case VALUE_SECONDS:
        return parse_amount(word, field) && *(double *)field > 0;
    case VALUE_MEANS:
        return parse_channels(word, -INFINITY, field);
    case VALUE_DEVIATIONS:
        return parse_channels(word, 0, field);
    default:
        *(const char **)field = word;
        return true;
    }
}

bool option_agrees(const option *known, const arguments *a, const arguments *b) {
    const void *first = (const char *)a + known->field;
    const void *second = (const char *)b + known->field;
    if (known->kind != VALUE_TEXT) {
        return memcmp(first, second, kinds[known->kind].bytes) == 0;
    }
    const char *x = *(const char *const *)first;
    const char *y = *(const char *const *)second;
    return strcmp(x ? x : "", y ? y : "") == 0;
}
