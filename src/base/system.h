/* What the operating system says about the host. */
#ifndef YOKE_BASE_SYSTEM_H
#define YOKE_BASE_SYSTEM_H

#include <stdint.h>

/* In bytes, within the limit of the process's control group. */
void system_memory(uint64_t *total, uint64_t *available);

#endif
