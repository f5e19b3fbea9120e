/* The other targets' silence means something only if libFuzzer would find a fault. This one lies
 * behind comparisons in the library that blind guessing does not pass. */
#include "base/filter.h"
#include "harness.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *name = fuzz_string(data, size);
    volatile char *past_the_end = name + strlen(name) + 1;
    if (filter_matches("plant", name)) {
        *past_the_end = '\0';
    }
    free(name);
    return 0;
}
