/* An input is a name filter and, on a second line, a name. */
#include "base/filter.h"
#include "harness.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"

static char *trim(char *term) {
    for (size_t end = strlen(term); end > 0 && strchr(BLANKS ".", term[end - 1]); end--) {
        term[end - 1] = '\0';
    }
    return term + strspn(term, BLANKS);
}

static bool fits_name_or_scope(const char *term, const char *name) {
    text pattern = {0};
    for (; *term; term++) {
        text_add(&pattern, "%s%c", *term == '*' ? "" : "\\", *term);
    }
    bool fits = fnmatch(text_string(&pattern), name, 0) == 0;
    text_add(&pattern, ".*");
    fits |= fnmatch(text_string(&pattern), name, 0) == 0;
    text_free(&pattern);
    return fits;
}

/* As yoke/parameters.h describes it. */
static bool picks(char *filter, const char *name, bool *valid) {
    bool has_plain = false;
    bool matched[2] = {false, false};
    *valid = true;
    while (filter && *filter) {
        char *term = trim(strsep(&filter, ","));
        bool excludes = *term == '!';
        term = trim(term + excludes);
        *valid &= *term != '\0';
        has_plain |= !excludes;
        matched[excludes] |= fits_name_or_scope(term, name);
    }
    return (matched[false] || !has_plain) && !matched[true];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *name = fuzz_string(data, size);
    char *filter = strsep(&name, "\n");
    name = name ? name : "a.b";
    yk_failure failure;
    yk_status status = filter_check("the call", filter, &failure);
    bool matches = filter_matches(filter, name);
    bool valid;
    bool expected = picks(filter, name, &valid);
    if (valid) {
        REQUIRE(status == YK_OK && matches == expected);
    } else {
        require_refusal(status, &failure, YK_ERROR_ARGUMENT, "the call");
    }
    free(filter);
    return 0;
}
