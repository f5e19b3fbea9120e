#include "settings.h"

#include "support.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MEBIBYTE (UINT64_C(1) << 20)

static uint64_t read_number(const char *variable, uint64_t fallback) {
    const char *text = getenv(variable);
    if (!text) {
        return fallback;
    }
    char *end = NULL;
    uint64_t number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end) {
        fail_loudly("%s is \"%s\", which is not a whole number", variable, text);
    }
    return number;
}

/* The place of the variable's value among `words`, which end with NULL. The default is the first.
 */
static unsigned read_word(const char *variable, const char *const *words) {
    const char *text = getenv(variable);
    unsigned place = 0;
    while (text && strcmp(text, words[place]) != 0) {
        if (!words[++place]) {
            fail_loudly("%s is \"%s\", which is none of its values", variable, text);
        }
    }
    return place;
}

layer_settings settings_read(void) {
    static const char *const queues[] = {"transfer", "radv", "anv", "singles", NULL};
    static const char *const imports[] = {"none", "work", "fail", "no_foreign", NULL};
    return (layer_settings){
        .queues = read_word("YOKE_LAYER_QUEUES", queues),
        .imports = read_word("YOKE_LAYER_IMPORTS", imports),
        .max_binding = read_number("YOKE_LAYER_MAX_BINDING", 128 * MEBIBYTE),
        .max_allocation = read_number("YOKE_LAYER_MAX_ALLOCATION", 1024 * MEBIBYTE),
        .max_groups = read_number("YOKE_LAYER_MAX_GROUPS", 65535),
        .device_heap = read_number("YOKE_LAYER_HEAP", 2048 * MEBIBYTE),
        .delay_microseconds = read_number("YOKE_LAYER_DELAY_US", 2000),
        .late_compute = read_number("YOKE_LAYER_LATE_COMPUTE", 0) != 0,
        .taken_bytes = read_number("YOKE_LAYER_TAKEN", 0),
        .max_allocations = read_number("YOKE_LAYER_MAX_ALLOCATIONS", 4096),
        .one_card = read_number("YOKE_LAYER_ONE_CARD", 0) != 0,
        .timestamp_bits = read_number("YOKE_LAYER_TIMESTAMP_BITS", 64),
        .inexact_units = read_number("YOKE_LAYER_INEXACT", 0),
        .name = getenv("YOKE_LAYER_NAME"),
        .damaged_bytes = read_number("YOKE_LAYER_DAMAGE_BYTES", 0),
        .skip_multiply = read_number("YOKE_LAYER_SKIP_MULTIPLY", 0) != 0,
        .fixed_subgroups = read_number("YOKE_LAYER_FIXED_SUBGROUPS", 0) != 0,
        .one_rounding_mode = read_number("YOKE_LAYER_ONE_ROUNDING_MODE", 0) != 0,
    };
}
