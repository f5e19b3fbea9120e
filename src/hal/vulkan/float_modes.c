#include "hal/vulkan/float_modes.h"

#include <stdlib.h>
#include <string.h>

/* From the SPIR-V specification. A mode's words are the opcode, the entry point, the mode and the
 * width. */
enum {
    HEADER_WORDS = 5,
    MODE_WORDS = 4,
    OP_EXECUTION_MODE = 16,
    OP_FUNCTION = 54,
    SIGNED_ZERO_INF_NAN_PRESERVE = 4461,
    ROUNDING_MODE_RTE = 4462,
};

/* Gives the instruction's place in words, or 0 if the module lacks it. */
static size_t find_mode(const uint32_t *code, size_t words, uint32_t mode, uint32_t width) {
    for (size_t at = HEADER_WORDS; at + MODE_WORDS <= words; at += code[at] >> 16) {
        if (code[at] >> 16 == 0 || (code[at] & 0xFFFF) == OP_FUNCTION) {
            break;
        }
        if (code[at] == (MODE_WORDS << 16 | OP_EXECUTION_MODE) && code[at + 2] == mode &&
            code[at + 3] == width) {
            return at;
        }
    }
    return 0;
}

/* Puts it before the mode at `at`, for the same entry point. `code` has room for it. */
static void add_mode(uint32_t *code, size_t *words, size_t at, uint32_t mode, uint32_t width) {
    if (find_mode(code, *words, mode, width)) {
        return;
    }
    memmove(code + at + MODE_WORDS, code + at, (*words - at) * sizeof *code);
    code[at + 2] = mode;
    code[at + 3] = width;
    *words += MODE_WORDS;
}

bool float_modes_complete(uint32_t **code, size_t *bytes, bool rounds_all_widths) {
    size_t words = *bytes / sizeof **code;
    size_t at = find_mode(*code, words, ROUNDING_MODE_RTE, 16);
    if (at == 0) {
        return true;
    }
    uint32_t *grown = realloc(*code, (words + 2 * (size_t)MODE_WORDS) * sizeof *grown);
    if (!grown) {
        return false;
    }
    add_mode(grown, &words, at, SIGNED_ZERO_INF_NAN_PRESERVE, 16);
    if (rounds_all_widths) {
        add_mode(grown, &words, at, ROUNDING_MODE_RTE, 32);
    }
    *code = grown;
    *bytes = words * sizeof *grown;
    return true;
}
