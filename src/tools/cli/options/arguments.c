#include "tools/cli/options/options.h"

#include "base/numbers.h"

#include <stdlib.h>
#include <string.h>

static arguments defaults(void) {
    arguments usual = {.weight_decay = -1, .decay_factor = -1};
    for (size_t i = 0; i < option_count; i++) {
        if (option_table[i].fallback) {
            option_store(&option_table[i], option_table[i].fallback, &usual);
        }
    }
    return usual;
}

static bool give(const option *known, const char *word, arguments *parsed) {
    parsed->words[known - option_table] = word ? word : "";
    return option_store(known, word, parsed);
}

static const option *find_option(command_id command, const char *word) {
    const char *name = strcmp(word, "-h") == 0 ? "--help" : word;
    size_t length = strcspn(name, "=");
    for (const option *known = option_table; known < option_table + option_count; known++) {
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
                    option_expectation(known), known->help);
    }
    return FAIL(failure, YK_ERROR_ARGUMENT, "%s takes %s, not \"%s\"", known->name,
                option_expectation(known), value);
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
    *parsed = defaults();
    parsed->operands = calloc(count + 1, sizeof(const char *));
    if (!parsed->operands) {
        return FAIL_HOST_MEMORY(failure);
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
        if (!give(known, value, parsed)) {
            return refuse_value(known, value, failure);
        }
    }
    return YK_OK;
}

void arguments_free(arguments *parsed) {
    free((void *)parsed->operands);
}

bool arguments_has(const arguments *given, const char *name) {
    return given->words[find_option(COMMAND_TRAIN, name) - option_table] != NULL;
}

void arguments_forget(arguments *given, const char *name) {
    given->words[find_option(COMMAND_TRAIN, name) - option_table] = NULL;
}

void arguments_describe(command_id command, console *out) {
    enum { COLUMN = 20 };
    const char *heading = NULL;
    for (const option *known = option_table; known < option_table + option_count; known++) {
        heading = known->heading ? known->heading : heading;
        if (!(known->commands & command)) {
            continue;
        }
        if (heading) {
            console_line(out, "\n%s:", heading);
            heading = NULL;
        }
        phrase usage = phrase_format("%s %s", known->name, known->placeholder);
        if (strlen(usage.text) > COLUMN) {
            console_line(out, "  %s", usage.text);
            usage.text[0] = '\0';
        }
        console_line(out, "  %-*s %s%s", COLUMN, usage.text, known->help,
                     known->fallback ? phrase_format(" (%s)", known->fallback).text : "");
    }
}

json_t *arguments_remember(const arguments *given) {
    json_t *remembered = json_object();
    for (size_t i = 0; i < option_count; i++) {
        if (option_table[i].life != FORGOTTEN && given->words[i] &&
            json_object_set_new(remembered, option_table[i].name, json_text(given->words[i])) !=
                0) {
            json_decref(remembered);
            return NULL;
        }
    }
    return remembered;
}

static phrase usage_phrase(size_t index, const arguments *given) {
    const option *known = &option_table[index];
    const char *word = given->words[index] ? given->words[index] : known->fallback;
    return word ? phrase_format("%s%s%s", known->name, *word ? " " : "", word)
                : phrase_format("no %s", known->name);
}

static bool is_among(const option *known, const char *const *names, size_t count) {
    while (count > 0 && strcmp(names[count - 1], known->name) != 0) {
        count--;
    }
    return count > 0;
}

void arguments_list_common(const arguments *given, text *lines) {
    static const char *const own[] = {"--log",     "--trace",       "--workers",
                                      "--devices", "--kernels",     "--timeout",
                                      "--json",    "--host-import", "--max-memory"};
    /* Hosts may have these in different places. */
    static const char *const files[] = {"--data",   "--val",       "--init",
                                        "--save",   "--save-best", "--checkpoint",
                                        "--resume", "--logits",    "--adapter"};
    for (size_t i = 0; i < option_count; i++) {
        const option *known = &option_table[i];
        if (given->words[i] && is_among(known, files, COUNT_OF(files))) {
            text_add(lines, "%s\n", known->name);
        } else if (!is_among(known, own, COUNT_OF(own))) {
            text_add(lines, "%s\n", usage_phrase(i, given).text);
        }
    }
}

static yk_status tell_of_change(size_t index, const arguments *given, const arguments *earlier,
                                console *out, yk_failure *failure) {
    yk_failure change;
    failure_set(&change, YK_OK, "the run in %s had %s, and this one has %s", given->resume,
                usage_phrase(index, earlier).text, usage_phrase(index, given).text);
    if (option_table[index].life == FIXED) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s; a run cannot change that, so leave it out",
                    change.message);
    }
    console_message(out, change.message);
    return YK_OK;
}

yk_status arguments_inherit(arguments *given, const json_t *remembered, console *out,
                            yk_failure *failure) {
    arguments earlier = defaults();
    bool has_new_end = given->epochs || given->steps;
    for (size_t i = 0; i < option_count; i++) {
        const option *known = &option_table[i];
        if (known->life == FORGOTTEN || (known->life == STOPPING && has_new_end)) {
            continue;
        }
        const char *word = json_string_value(json_object_get(remembered, known->name));
        const char *value = known->kind == VALUE_NONE ? NULL : word;
        if (word && !give(known, value, &earlier)) {
            return FAIL(failure, YK_ERROR_INPUT, "%s has the option %s %s, which is not valid",
                        given->resume, known->name, word);
        }
        if (given->words[i] && !option_agrees(known, given, &earlier)) {
            TRY(tell_of_change(i, given, &earlier, out, failure));
        } else if (word) {
            give(known, value, given);
        }
    }
    return YK_OK;
}
