/* An input is the source of a custom op of a matrix, a vector and a scalar. */
#include "base/numbers.h"
#include "harness.h"
#include "kernels/custom_source.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static void require_a_line_of(const char *source, const yk_failure *failure) {
    long lines = 1;
    for (; *source; source++) {
        lines += *source == '\n' || *source == '\r';
    }
    REQUIRE(strncmp(failure->message, "line ", 5) == 0);
    long line = strtol(failure->message + 5, NULL, 10);
    REQUIRE(line >= 1 && line <= lines);
}

/* Nothing that could end the function or the macro that it is put in. */
static void require_contained(const char *body) {
    int braces = 0;
    int parentheses = 0;
    REQUIRE(!strstr(body, "//") && !strstr(body, "/*"));
    for (const char *c = body; *c; c++) {
        REQUIRE(isalnum((unsigned char)*c) || strchr(" _.,;:?(){}+-*/%<>=!&|", *c));
        braces += (*c == '{') - (*c == '}');
        parentheses += (*c == '(') - (*c == ')');
        REQUIRE(braces >= 0 && parentheses >= 0);
    }
    REQUIRE(braces == 0 && parentheses == 0);
}

/* Each value has one type and one declaration, which precedes its uses. */
static void require_declared_values(const char *body) {
    size_t length = strlen(body);
    bool *declared = calloc(length, sizeof *declared);
    REQUIRE(declared);
    for (const char *c = body + 1; (c = strchr(c, 'v')); c++) {
        if (isdigit(c[1]) && !isalnum(c[-1]) && c[-1] != '_') {
            size_t number = strtoul(c + 1, NULL, 10);
            bool declares = strncmp(c - 4, "int ", 4) == 0 || strncmp(c - 6, "float ", 6) == 0;
            REQUIRE(number < length && declared[number] != declares);
            declared[number] = true;
        }
    }
    free(declared);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *source = fuzz_string(data, MIN(size, CUSTOM_MAX_SOURCE));
    text body = {0};
    bool has_loops;
    yk_failure failure;
    yk_status status =
        custom_translate(source, &(custom_signature){3, {2, 1, 0, 2}}, &body, &has_loops, &failure);
    if (status == YK_OK) {
        require_contained(body.data);
        require_declared_values(body.data);
        REQUIRE(has_loops == (strstr(body.data, "for (") != NULL));
    } else {
        REQUIRE(status == YK_ERROR_ARGUMENT);
        require_a_line_of(source, &failure);
    }
    text_free(&body);
    free(source);
    return 0;
}
