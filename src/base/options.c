#include "base/options.h"

#include "base/numbers.h"

#include <string.h>

void options_read(void *options, size_t size, size_t first_size, const void *given) {
    memset(options, 0, size);
    if (given) {
        size_t given_size = *(const size_t *)given;
        memcpy(options, given, given_size ? MIN(given_size, size) : first_size);
    }
}

double option_number(double given, double fallback) {
    if (given == YK_ZERO) {
        return 0;
    }
    return given == 0 ? fallback : given;
}
