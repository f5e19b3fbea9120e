#include "kernels/custom_tokens.h"

#include "base/numbers.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS
#define MAX_NUMBER_LENGTH 64

void scanner_fail(scanner *s, int line, const char *format, ...) {
    if (s->fault.status == YK_OK) {
        yk_failure words;
        va_list arguments;
        va_start(arguments, format);
        failure_set_list(&words, YK_ERROR_ARGUMENT, format, arguments);
        va_end(arguments);
        failure_set(&s->fault, YK_ERROR_ARGUMENT, "line %d: %s", line, words.message);
    }
    s->rest = "";
    s->current = (token){TOKEN_END, s->rest, .line = line};
}

void scanner_fail_expecting(scanner *s, const char *what) {
    token t = s->current;
    phrase found = phrase_format("`%.*s`", MIN(t.length, 40), t.start);
    scanner_fail(s, t.line, "expected %s, and found %s", what,
                 t.kind == TOKEN_END ? "the end" : found.text);
}

static void advance(scanner *s, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) {
        s->line += *s->rest++ == '\n';
    }
}

static void skip_spaces_and_comments(scanner *s) {
    for (;;) {
        advance(s, strspn(s->rest, " \t\r\n"));
        if (strncmp(s->rest, "//", 2) == 0) {
            advance(s, strcspn(s->rest, "\n"));
        } else if (strncmp(s->rest, "/*", 2) != 0) {
            return;
        } else {
            const char *end = strstr(s->rest + 2, "*/");
            if (!end) {
                scanner_fail(s, s->line, "the comment does not end");
                return;
            }
            advance(s, (size_t)(end + 2 - s->rest));
        }
    }
}

/* Appends digits to a number, and counts them. strtod would depend on the caller's locale. */
static int read_digits(const char **at, double *number) {
    int count = 0;
    for (; **at >= '0' && **at <= '9'; count++) {
        *number = *number * 10 + (*(*at)++ - '0');
    }
    return count;
}

/* The value serves only to check the range of a float, whose digits go to the driver. */
static void read_number(scanner *s, token *t) {
    const char *at = s->rest;
    double value = 0;
    bool sound = true;
    int whole_digits = read_digits(&at, &value);
    if (*at == '.') {
        at++;
        int places = read_digits(&at, &value);
        value /= pow(10, places);
    }
    if (*at == 'e' || *at == 'E') {
        double sign = *++at == '-' ? -1 : 1;
        double exponent = 0;
        at += *at == '-' || *at == '+';
        sound = read_digits(&at, &exponent) > 0;
        value *= pow(10, sign * exponent);
    }
    t->length = (int)(at - s->rest);
    t->kind = t->length == whole_digits ? TOKEN_INT : TOKEN_FLOAT;
    at += t->kind == TOKEN_FLOAT && (*at == 'f' || *at == 'F');
    size_t stray = strspn(at, NAME_CHARACTERS ".");
    bool octal = t->kind == TOKEN_INT && t->length > 1 && *s->rest == '0';
    int shown = MIN((int)(at + stray - s->rest), 40);
    if (!sound || stray > 0 || octal || t->length > MAX_NUMBER_LENGTH) {
        scanner_fail(s, s->line, "`%.*s` is not a decimal number such as 12, 0.5 or 1e-3f", shown,
                     t->start);
    } else if (!(value <= (t->kind == TOKEN_INT ? (double)INT32_MAX : 3.4028235e38))) {
        scanner_fail(s, s->line, "the number %.*s is too large", shown, t->start);
    } else {
        t->value = t->kind == TOKEN_INT ? (int32_t)value : 0;
        s->rest = at;
    }
}

static int sign_length(const char *at) {
    static const char *const pairs[] = {"<=", ">=", "==", "!=", "&&", "||", "++",
                                        "--", "+=", "-=", "*=", "/=", "%="};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (strncmp(at, pairs[i], 2) == 0) {
            return 2;
        }
    }
    return *at && strchr("+-*/%<>=!?:;,(){}", *at) ? 1 : 0;
}

static token read_token(scanner *s) {
    skip_spaces_and_comments(s);
    token t = {TOKEN_END, s->rest, .line = s->line};
    unsigned char first = (unsigned char)*s->rest;
    if (strspn(s->rest + (first == '.'), DIGITS) > 0) {
        read_number(s, &t);
    } else if (first) {
        t.length = (int)strspn(s->rest, NAME_CHARACTERS);
        t.kind = t.length > 0 ? TOKEN_NAME : TOKEN_SIGN;
        t.length = t.length > 0 ? t.length : sign_length(s->rest);
        s->rest += t.length;
    }
    if (t.kind == TOKEN_SIGN && t.length == 0) {
        bool printable = first > ' ' && first <= '~';
        scanner_fail(s, s->line, "the %s is not part of the language",
                     phrase_format(printable ? "character `%c`" : "byte 0x%02X", first).text);
    }
    return s->fault.status == YK_OK ? t : s->current;
}

void scanner_begin(scanner *s, const char *source) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    *s = (scanner){.rest = source + (strncmp(source, byte_order_mark, 3) == 0 ? 3 : 0), .line = 1};
    s->current = read_token(s);
}

token scanner_take(scanner *s) {
    token taken = s->current;
    s->current = read_token(s);
    return taken;
}

bool token_is(token t, const char *spelling) {
    return (size_t)t.length == strlen(spelling) && memcmp(t.start, spelling, (size_t)t.length) == 0;
}

bool scanner_accept(scanner *s, const char *spelling) {
    bool found = token_is(s->current, spelling);
    if (found) {
        scanner_take(s);
    }
    return found;
}

void scanner_expect(scanner *s, const char *spelling) {
    if (!scanner_accept(s, spelling)) {
        scanner_fail_expecting(s, phrase_format("`%s`", spelling).text);
    }
}
