#include "devices/card_entries.h"

#include "base/numbers.h"

#include <string.h>

#define DIGITS "0123456789"
#define BLANKS " \t"
#define MAX_INDEX_DIGITS 6

typedef struct word {
    const char *start;
    size_t length;
} word;

static bool take_prefix(word *w, const char *prefix) {
    size_t length = strlen(prefix);
    if (w->length < length || memcmp(w->start, prefix, length) != 0) {
        return false;
    }
    *w = (word){w->start + length, w->length - length};
    return true;
}

static bool take_number(word *w, int *number) {
    size_t length = strspn(w->start, DIGITS);
    if (length == 0 || length > MAX_INDEX_DIGITS) {
        return false;
    }
    *number = 0;
    for (size_t i = 0; i < length; i++) {
        *number = *number * 10 + (w->start[i] - '0');
    }
    *w = (word){w->start + length, w->length - length};
    return true;
}

static bool ends_the_list(word w) {
    int number;
    bool marked =
        take_prefix(&w, "NoDevFiles") || (take_prefix(&w, "-") && take_number(&w, &number));
    return marked && w.length == 0;
}

static card_entry_kind read_uuid(word w, char digits[CARD_UUID_DIGITS + 1]) {
    size_t count = 0;
    for (const char *c = w.start; c < w.start + w.length; c++) {
        if (*c == '-') {
            continue;
        }
        if (!strchr(DIGITS "abcdefABCDEF", *c) || count == CARD_UUID_DIGITS) {
            return CARD_ENTRY_INVALID;
        }
        digits[count++] = (char)(*c >= 'A' && *c <= 'F' ? *c - 'A' + 'a' : *c);
    }
    return count > 0 ? CARD_ENTRY_UUID : CARD_ENTRY_INVALID;
}

static card_entry_kind read_entry(word w, card_entry *entry) {
    if (take_prefix(&w, "GPU-")) {
        return read_uuid(w, entry->digits);
    }
    if (take_prefix(&w, "MIG-")) {
        return CARD_ENTRY_MIG;
    }
    if (!take_number(&w, &entry->index)) {
        return CARD_ENTRY_INVALID;
    }
    if (w.length == 0) {
        return CARD_ENTRY_INDEX;
    }
    int part;
    bool whole = take_prefix(&w, ".") && take_number(&w, &part) && w.length == 0;
    return whole ? CARD_ENTRY_SUB_DEVICE : CARD_ENTRY_INVALID;
}

bool card_entries_next(const char **list, card_entry *entry) {
    const char *start = *list + strspn(*list, BLANKS);
    const char *end = start + strcspn(start, ",");
    word w = {start, (size_t)(end - start)};
    while (w.length > 0 && strchr(BLANKS, start[w.length - 1])) {
        w.length--;
    }
    if (!*start || ends_the_list(w)) {
        return false;
    }
    *list = end + (*end == ',');
    *entry = (card_entry){0};
    memcpy(entry->text, start, MIN(w.length, sizeof entry->text - 1));
    entry->kind = read_entry(w, entry);
    return true;
}
