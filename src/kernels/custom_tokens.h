/* The words of a custom op's source. */
#ifndef YOKE_KERNELS_CUSTOM_TOKENS_H
#define YOKE_KERNELS_CUSTOM_TOKENS_H

#include "base/failure.h"

typedef enum token_kind { TOKEN_END, TOKEN_NAME, TOKEN_INT, TOKEN_FLOAT, TOKEN_SIGN } token_kind;

typedef struct token {
    token_kind kind;
    const char *start;
    int length; /* without a float's suffix */
    int line;
    int32_t value; /* of TOKEN_INT */
} token;

/* The first fault sticks, and every token after it is TOKEN_END. */
typedef struct scanner {
    token current;
    const char *rest;
    int line;
    yk_failure fault; /* "line 3: ..." */
} scanner;

void scanner_begin(scanner *s, const char *source);

/* Gives the current token, and moves on. */
token scanner_take(scanner *s);

/* If the current token is spelled so, these move past it. Otherwise the second fails. */
bool scanner_accept(scanner *s, const char *spelling);
void scanner_expect(scanner *s, const char *spelling);

void scanner_fail(scanner *s, int line, const char *format, ...) PRINTF_LIKE(3);

/* Fails with "expected <what>, and found <the current token>". */
void scanner_fail_expecting(scanner *s, const char *what);

bool token_is(token t, const char *spelling);

#endif
