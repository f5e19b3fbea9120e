/* An input is a file of tokens: a .npy file, one of llm.c's, or a bare one. It is opened with each
 * type, and a .npy file is also tried with a length field that ends its header at the first
 * newline. */
#include "base/numbers.h"
#include "formats/npy.h"
#include "formats/tokens.h"
#include "harness.h"

#include <stdlib.h>
#include <string.h>

static void try_type(const char *path, yk_token_type type, const uint8_t *data, size_t size) {
    static const char *const names[] = {"U16", "U16", "U32", "I32", "I64"};
    file_array tokens;
    yk_failure failure;
    yk_status status = tokens_open(path, type, &tokens, &failure);
    if (status != YK_OK) {
        require_refusal(status, &failure, YK_ERROR_INPUT, path);
        array_close(&tokens);
        return;
    }
    size_t count = (size_t)tokens.shape.dims[0];
    REQUIRE(tokens.shape.rank == 1 && !element_is_float(tokens.type));
    REQUIRE(count <= size && tokens.offset + count * element_size(tokens.type) == size);
    REQUIRE(tokens.offset > 0 || strcmp(element_name(tokens.type), names[type]) == 0);
    if (count > 0) {
        require_elements(&tokens, data + tokens.offset, count);
    }
    array_close(&tokens);
}

static void try_file(const uint8_t *data, size_t size) {
    phrase path = fuzz_write("tokens.bin", data, size);
    for (yk_token_type type = YK_TOKENS_DEFAULT; type <= YK_TOKENS_I64; type++) {
        try_type(path.text, type, data, size);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { HEADER_START = 10 };
    int descriptor = fuzz_next_descriptor();
    try_file(data, size);
    const uint8_t *end = size > HEADER_START && memcmp(data, NPY_MAGIC, strlen(NPY_MAGIC)) == 0
                             ? memchr(data + HEADER_START, '\n', size - HEADER_START)
                             : NULL;
    if (end) {
        uint8_t *repaired = fuzz_copy(data, size, size);
        uint16_t length = (uint16_t)(end + 1 - data - HEADER_START);
        memcpy(repaired + HEADER_START - sizeof length, &length, sizeof length);
        try_file(repaired, size);
        free(repaired);
    }
    REQUIRE(fuzz_next_descriptor() == descriptor);
    return 0;
}
