/* Reading callers' options structs, which may be older and shorter than ours. */
#ifndef YOKE_BASE_OPTIONS_H
#define YOKE_BASE_OPTIONS_H

#include <yoke/types.h>

/* Copies the fields that the caller knows, and zeroes the rest. `given` may be NULL. A struct whose
 * `size` is zero has `first_size` bytes. */
void options_read(void *options, size_t size, size_t first_size, const void *given);

/* For a struct that has not grown since the first release. */
#define OPTIONS_READ(options, given) \
    options_read(&(options), sizeof(options), sizeof(options), given)

/* Resolves zero to the default, and YK_ZERO to zero. */
double option_number(double given, double fallback);

#endif
