#include "base/options.h"

#include "base/numbers.h"

#include <string.h>

/* The bytes after the field `size` that both structs have. */
static size_t common_bytes(size_t size, size_t first_size, const void *given) {
    size_t given_size = *(const size_t *)given;
    size_t common = MIN(given_size ? given_size : first_size, size);
    return common - MIN(common, sizeof size);
}

void options_read(void *options, size_t size, size_t first_size, const void *given) {
    memset(options, 0, size);
    *(size_t *)options = size;
    if (given) {
        memcpy((size_t *)options + 1, (const size_t *)given + 1,
               common_bytes(size, first_size, given));
    }
}

void options_write(const void *options, size_t first_size, void *given) {
    size_t bytes = common_bytes(*(const size_t *)options, first_size, given);
    memcpy((size_t *)given + 1, (const size_t *)options + 1, bytes);
}

double option_number(double given, double fallback) {
    if (given == (double)YK_ZERO) {
        return 0;
    }
    return given == 0 ? fallback : given;
}
