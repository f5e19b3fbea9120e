/* A file of tokens, cut into sequences. */
#include "data/source.h"

#include "base/numbers.h"
#include "formats/tokens.h"

#include <inttypes.h>

enum { DEFAULT_LENGTH = 1024 };

/* Each token's label is the next one, so the last has no sample. */
static yk_status cut_samples(file_array *tokens, int64_t length, yk_failure *failure) {
    int64_t count = tokens->shape.dims[0];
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

yk_status source_overlap_labels(data_source *source, yk_failure *failure) {
    source->labels = source->inputs;
    source->labels.input = (input_file){0};
    source->labels_overlap = true;
    return input_file_open(source->inputs.input.path, &source->labels.input, failure);
}

yk_status source_find_tokens(const source_request *request, const char *path, data_source *source) {
    const yk_dataset_options *options = &request->options;
    file_array *tokens = &source->inputs;
    TRY(options->as_release_1 ? tokens_open_as_release_1(path, tokens, request->failure)
                              : tokens_open(path, options->token_type, tokens, request->failure));
    return source_overlap_labels(source, request->failure);
}

yk_status source_cut_tokens(const source_request *request, data_source *source) {
    TRY(cut_samples(&source->inputs, request->options.sequence_length, request->failure));
    array_drop_first(&source->labels);
    source->labels.shape = source->inputs.shape;
    return YK_OK;
}
