#include "base/text.h"

#include "base/numbers.h"

#include <stdio.h>
#include <stdlib.h>

/* Room for any shader. Counting what does not fit is many times slower than writing it. */
#define USUAL_ADDITION_BYTES (16 * KIB)

static bool reserve(text *t, size_t capacity) {
    if (capacity > t->capacity) {
        char *data = realloc(t->data, 2 * capacity);
        if (!data) {
            return false;
        }
        t->data = data;
        t->capacity = 2 * capacity;
    }
    return true;
}

void text_add(text *t, const char *format, ...) {
    size_t needed = USUAL_ADDITION_BYTES;
    while (!t->failed && reserve(t, t->length + needed)) {
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(t->data + t->length, needed, format, arguments);
        va_end(arguments);
        if (length >= 0 && (size_t)length < needed) {
            t->length += (size_t)length;
            return;
        }
        t->data[t->length] = '\0';
        t->failed = length < 0;
        needed = (size_t)length + 1;
    }
    t->failed = true;
}

const char *text_string(const text *t) {
    return t->data ? t->data : "";
}

void text_free(text *t) {
    free(t->data);
    *t = (text){0};
}

phrase phrase_format(const char *format, ...) {
    phrase result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

phrase phrase_bytes(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < COUNT_OF(units); unit++) {
        value /= 1024;
    }
    return phrase_format("%.*f %s", unit > 0, value, units[unit]);
}
