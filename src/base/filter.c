#include "base/filter.h"

#include <string.h>

#define BLANKS " \t\r\n"

static void trim(filter_term *term) {
    size_t leading = strspn(term->pattern, BLANKS);
    term->pattern += leading;
    term->length -= (int)leading;
    while (term->length > 0 && strchr(BLANKS ".", term->pattern[term->length - 1])) {
        term->length--;
    }
}

static filter_term read_term(const char *text, size_t length) {
    filter_term term = {text, (int)length};
    trim(&term);
    if (term.length > 0 && term.pattern[0] == '!') {
        term = (filter_term){term.pattern + 1, term.length - 1, true};
        trim(&term);
    }
    return term;
}

bool filter_next_term(const char **rest, filter_term *term) {
    if (!*rest || !**rest) {
        return false;
    }
    size_t length = strcspn(*rest, ",");
    *term = read_term(*rest, length);
    *rest += length + ((*rest)[length] == ',');
    return true;
}

/* Only the latest star is ever retried, which bounds the time by the product of the lengths. */
bool filter_term_matches(const filter_term *term, const char *name) {
    int at = 0;
    int after_star = -1;
    const char *retry = name;
    for (;;) {
        if (at >= term->length && (!*name || *name == '.')) {
            return true;
        }
        if (at < term->length && term->pattern[at] == '*') {
            after_star = ++at;
            retry = name;
        } else if (at < term->length && term->pattern[at] == *name) {
            at++;
            name++;
        } else if (after_star >= 0 && *retry) {
            at = after_star;
            name = ++retry;
        } else {
            return false;
        }
    }
}

bool filter_matches(const char *filter, const char *name) {
    bool has_inclusions = false;
    bool included = false;
    for (filter_term term; filter_next_term(&filter, &term);) {
        bool matches = filter_term_matches(&term, name);
        if (term.excludes && matches) {
            return false;
        }
        has_inclusions |= !term.excludes;
        included |= matches;
    }
    return included || !has_inclusions;
}

yk_status filter_check(const char *call, const char *filter, yk_failure *failure) {
    const char *rest = filter;
    for (filter_term term; filter_next_term(&rest, &term);) {
        if (term.length <= 0) {
            return FAIL(failure, YK_ERROR_ARGUMENT,
                        "%s: the filter \"%s\" has an empty term; write names between commas, as "
                        "in \"encoder,decoder,!*.bias\"",
                        call, filter);
        }
    }
    return YK_OK;
}
