/* A .bin file of little-endian 16-bit tokens, or a folder with train.bin and perhaps val.bin. */
#include "data/source.h"

#include "base/numbers.h"
#include "formats/foreign.h"

#include <inttypes.h>

enum {
    TOKEN_BYTES = 2,
    DEFAULT_LENGTH = 1024,
    /* llm.c's files open with 256 words: this number, a version and the count of tokens. */
    HEADER_MAGIC = 20240520,
    HEADER_BYTES = 1024,
};

static yk_status skip_header(file_array *tokens, yk_failure *failure) {
    uint32_t words[3] = {0};
    if (tokens->input.bytes >= HEADER_BYTES) {
        TRY(input_file_read(&tokens->input, 0, words, sizeof words, failure));
    }
    tokens->offset = words[0] == HEADER_MAGIC ? HEADER_BYTES : 0;
    uint64_t bytes = tokens->input.bytes - tokens->offset;
    if (bytes % TOKEN_BYTES || (tokens->offset && bytes / TOKEN_BYTES != words[2])) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s is truncated, or does not hold 16-bit tokens: %s; write it with NumPy's "
                    "ids.astype(\"<u2\").tofile(path)",
                    tokens->input.path,
                    tokens->offset ? "its header gives another count"
                                   : "it has an odd number of bytes");
    }
    return YK_OK;
}

/* Each token's label is the next one, so the last has no sample. */
static yk_status cut_samples(file_array *tokens, int64_t length, yk_failure *failure) {
    int64_t count = (int64_t)((tokens->input.bytes - tokens->offset) / TOKEN_BYTES);
    length = length ? length : MAX(MIN(DEFAULT_LENGTH, count - 1), 1);
    if (count <= length) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s has %" PRId64 " tokens, too few for one sequence of %" PRId64
                    " and its last label; choose shorter sequences (--sequence)",
                    tokens->input.path, count, length);
    }
    tokens->shape = YK_SHAPE((count - 1) / length, length);
    return YK_OK;
}

static yk_status open_tokens(const char *path, int64_t length, file_array *tokens,
                             yk_failure *failure) {
    *tokens = (file_array){.name = "the tokens", .type = ELEMENT_U16};
    TRY(input_file_open(path, &tokens->input, failure));
    TRY(foreign_check(&tokens->input, failure));
    TRY(skip_header(tokens, failure));
    return cut_samples(tokens, length, failure);
}

bool source_is_tokens(const folder_listing *folder) {
    return source_file_named(folder, "train.bin") != NULL;
}

yk_status source_find_tokens(const source_request *request, const folder_listing *folder,
                             data_source *source) {
    const char *path = folder ? source_file_named(folder, "train.bin") : request->path;
    const char *test = folder ? source_file_named(folder, "val.bin") : NULL;
    source->has_test_part = test != NULL;
    path = test && request->options.part == YK_PART_TEST ? test : path;
    int64_t length = request->options.sequence_length;
    TRY(open_tokens(path, length, &source->inputs, request->failure));
    TRY(open_tokens(path, length, &source->labels, request->failure));
    source->labels.offset += TOKEN_BYTES;
    source->labels_overlap = true;
    return YK_OK;
}
