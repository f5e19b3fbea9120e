/* Building strings. */
#ifndef YOKE_BASE_TEXT_H
#define YOKE_BASE_TEXT_H

#include "base/failure.h"

/* A growing string that starts as {0}. Lack of memory sticks, so one check at the end is enough. */
typedef struct text {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
} text;

void text_add(text *t, const char *format, ...) PRINTF_LIKE(2);

/* Never NULL. */
const char *text_string(const text *t);
void text_free(text *t);

/* A few words returned by value, for use inside the call that formats a message. */
typedef struct phrase {
    char text[160];
} phrase;

phrase phrase_format(const char *format, ...) PRINTF_LIKE(1);

/* "1.5 GiB" */
phrase phrase_bytes(uint64_t bytes);

#endif
