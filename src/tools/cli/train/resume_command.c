#include "tools/cli/train/resume_command.h"

#include "tools/cli/options/options.h"
#include "tools/cli/outputs/outputs.h"

#include <errno.h>
#include <string.h>

static void add_quoted(text *line, const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/@%";
    if (word[strspn(word, plain)] == '\0') {
        text_add(line, "%s", word);
        return;
    }
    text_add(line, "'");
    for (; *word; word++) {
        text_add(line, *word == '\'' ? "'\\'%c" : "%c", *word);
    }
    text_add(line, "'");
}

static void add_option(text *line, const char *name, const char *word) {
    text_add(line, " %s", name);
    if (*word) {
        text_add(line, strncmp(word, "--", 2) == 0 ? "=" : " ");
        add_quoted(line, word);
    }
}

static bool is_named(const option *known, const char *name) {
    return strcmp(known->name, name) == 0;
}

static bool is_repeated(const option *known, const arguments *given, const char *checkpoint) {
    if (is_named(known, "--resume") || is_named(known, "--init")) {
        return false;
    }
    /* Any other checkpoint was written because the one of --checkpoint could not be. */
    bool is_own = given->checkpoint && outputs_are_same(checkpoint, given->checkpoint);
    bool is_resumed = given->resume && outputs_are_same(checkpoint, given->resume);
    if (is_named(known, "--checkpoint") || is_named(known, "--checkpoint-every") ||
        is_named(known, "--carry-on")) {
        return is_own || is_resumed;
    }
    return !is_named(known, "--overwrite") || is_resumed;
}

void resume_command_add(text *line, const arguments *given, const char *checkpoint) {
    add_quoted(line, program_invocation_name);
    text_add(line, " train %s", given->operands[0]);
    for (size_t i = 0; i < option_count; i++) {
        if (given->words[i] && is_repeated(&option_table[i], given, checkpoint)) {
            add_option(line, option_table[i].name, given->words[i]);
        }
    }
    add_option(line, "--resume", checkpoint);
}
