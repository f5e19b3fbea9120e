/* What the operating system says about the host. */
#ifndef YOKE_OS_SYSTEM_H
#define YOKE_OS_SYSTEM_H

#include "base/text.h"

/* In bytes, within the limit of the process's control group. */
void system_memory(uint64_t *total, uint64_t *available);

/* The same, for a host whose /proc and /sys lie under `root`. */
void system_memory_under(const char *root, uint64_t *total, uint64_t *available);

/* The cores on which the process may run. */
uint32_t system_cores(void);

/* An environment variable; NULL if it is unset or empty. */
const char *system_variable(const char *name);

/* Words that change when the loaded library that holds `function` is replaced on disk. */
phrase system_library_stamp(void (*function)(void));

/* Reads the number that follows `key` at the start of a line of the file `folder`/`name`. */
bool system_read_number(const char *folder, const char *name, const char *key, uint64_t *number);

#endif
