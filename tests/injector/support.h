/* The test drivers' only ways to fail. */
#ifndef YOKE_TESTS_INJECTOR_SUPPORT_H
#define YOKE_TESTS_INJECTOR_SUPPORT_H

#include <stddef.h>

/* Prints the message and aborts: an error code could be swallowed by the code under test. */
_Noreturn void fail_loudly(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed, and never NULL. */
void *allocate(size_t count, size_t size);

/* A copy of an array, which may be empty. */
void *duplicate(const void *items, size_t count, size_t size);

#endif
