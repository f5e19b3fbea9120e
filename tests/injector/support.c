#include "support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fail_loudly(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("test driver: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void *allocate(size_t count, size_t size) {
    void *items = calloc(count ? count : 1, size);
    if (!items) {
        fail_loudly("the host is out of memory");
    }
    return items;
}

void *duplicate(const void *items, size_t count, size_t size) {
    void *copy = allocate(count, size);
    if (count) {
        memcpy(copy, items, count * size);
    }
    return copy;
}
