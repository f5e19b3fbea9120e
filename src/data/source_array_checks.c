/* Arrays are read through when they are opened, so that a fault shows before the training starts.
 */
#include "data/source.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <inttypes.h>
#include <math.h>
#include <xxhash.h>
#include <yoke/ops.h>

enum { PIECE = 4096 };

static void note(data_source *source, const void *values, size_t bytes) {
    source->fingerprint = XXH3_64bits_withSeed(values, bytes, source->fingerprint);
}

static yk_status scan_bytes(data_source *source, yk_failure *failure) {
    uint64_t total = (uint64_t)shape_elements(source->inputs.shape);
    uint8_t values[64 * KIB];
    for (uint64_t first = 0; first < total; first += sizeof values) {
        size_t count = (size_t)MIN(total - first, sizeof values);
        TRY(array_read(&source->inputs, first, count, YK_U8, values, failure));
        note(source, values, count);
    }
    return YK_OK;
}

static yk_status scan_floats(data_source *source, yk_failure *failure) {
    const file_array *array = &source->inputs;
    int64_t total = shape_elements(array->shape);
    int64_t width = total / array->shape.dims[0];
    float values[PIECE];
    for (int64_t first = 0; first < total; first += PIECE) {
        int64_t count = MIN(total - first, PIECE);
        TRY(array_read(array, (uint64_t)first, (size_t)count, YK_F32, values, failure));
        note(source, values, (size_t)count * sizeof *values);
        for (int64_t i = 0; i < count; i++) {
            if (!isfinite(values[i])) {
                return FAIL(failure, YK_ERROR_INPUT,
                            "%s: sample %" PRId64 " has an input that is not finite (%g, at "
                            "element %" PRId64 "); repair or remove that sample",
                            array->input.path, (first + i) / width, (double)values[i],
                            (first + i) % width);
            }
        }
    }
    return YK_OK;
}

/* The first element of a row of the labels or the tokens. */
static int64_t row_start(const data_source *source, const file_array *array, int64_t row) {
    return source->starts ? source->starts[row]
                          : row * shape_span(array->shape, 1, array->shape.rank);
}

/* Follows the rows of an array while its elements are read in order. Starts as {-1}. */
typedef struct row_cursor {
    int64_t row;
    int64_t start;
    int64_t end;
} row_cursor;

static void move_to(row_cursor *at, const data_source *source, const file_array *array,
                    int64_t element) {
    if (element == at->end) {
        *at = (row_cursor){at->row + 1, element, row_start(source, array, at->row + 2)};
    }
}

/* Of the first `samples` of the labels or the tokens. */
static yk_status scan_integers(data_source *source, const file_array *array, int64_t samples,
                               yk_failure *failure) {
    bool labels = array == &source->labels;
    int64_t total = row_start(source, array, samples);
    row_cursor at = {-1};
    int32_t values[PIECE];
    for (int64_t first = 0; first < total; first += PIECE) {
        int64_t count = MIN(total - first, PIECE);
        TRY(array_read(array, (uint64_t)first, (size_t)count, YK_I32, values, failure));
        note(source, values, (size_t)count * sizeof *values);
        for (int64_t i = 0; i < count; i++) {
            move_to(&at, source, array, first + i);
            if (values[i] > source->largest.value) {
                source->largest = (largest_value){values[i], at.row, array};
            } else if (values[i] < 0 && (!labels || values[i] != YK_IGNORED_LABEL)) {
                return FAIL(failure, YK_ERROR_INPUT,
                            "%s: sample %" PRId64 " has the %s %" PRId32
                            ", which is out of range; they count from 0, and a label of %d is "
                            "ignored",
                            array->input.path, at.row, labels ? "label" : "token", values[i],
                            YK_IGNORED_LABEL);
            }
        }
    }
    return YK_OK;
}

/* Counts of the labels that are not ignored. */
typedef struct label_counts {
    int64_t all;
    int64_t own;     /* equal the token at their place */
    int64_t telling; /* lie where that token differs from the next */
    int64_t telling_own;
    int64_t after_first; /* would be left after a shift */
} label_counts;

static yk_status count_labels(const data_source *source, label_counts *counts,
                              yk_failure *failure) {
    int64_t total = row_start(source, &source->inputs, source->samples);
    row_cursor at = {-1};
    int32_t tokens[PIECE + 1];
    int32_t labels[PIECE];
    for (int64_t first = 0; first < total; first += PIECE) {
        int64_t count = MIN(total - first, PIECE);
        TRY(array_read(&source->inputs, (uint64_t)first, (size_t)MIN(total - first, PIECE + 1),
                       YK_I32, tokens, failure));
        TRY(array_read(&source->labels, (uint64_t)first, (size_t)count, YK_I32, labels, failure));
        for (int64_t i = 0; i < count; i++) {
            move_to(&at, source, &source->inputs, first + i);
            bool counted = labels[i] != YK_IGNORED_LABEL;
            bool telling = counted && first + i + 1 < at.end && tokens[i] != tokens[i + 1];
            counts->all += counted;
            counts->own += labels[i] == tokens[i];
            counts->telling += telling;
            counts->telling_own += telling && labels[i] == tokens[i];
            counts->after_first += counted && first + i > at.start;
        }
    }
    return YK_OK;
}

/* Hugging Face's data sets store a copy of the tokens, and its models shift that themselves. */
static yk_status shift_labels(data_source *source, yk_failure *failure) {
    label_counts counts = {0};
    TRY(count_labels(source, &counts, failure));
    source->labels_shifted = counts.own == counts.all && counts.after_first > 0;
    if (!source->labels_shifted && 2 * counts.telling_own > counts.telling) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s: %" PRId64 " of its %" PRId64 " labels equal the token at their place, so "
                    "a model would learn to copy. Set the other labels to %d, and all are shifted "
                    "by one; or give --keep-labels, to take them as they are",
                    source->labels.input.path, counts.own, counts.all, YK_IGNORED_LABEL);
    }
    return YK_OK;
}

static yk_status check_tokens(const source_request *request, data_source *source) {
    TRY(scan_integers(source, &source->inputs, source->labels_overlap ? 1 : source->samples,
                      request->failure));
    bool may_shift = !source->labels_overlap && (source->starts || source->label_shape.rank == 1) &&
                     !request->options.keep_labels && !request->options.as_release_1;
    return may_shift ? shift_labels(source, request->failure) : YK_OK;
}

yk_status source_check_arrays(const source_request *request, data_source *source) {
    yk_failure *failure = request->failure;
    TRY(source_read_axes(request, source));
    source->largest.value = -1;
    TRY(scan_integers(source, &source->labels, source->samples, failure));
    if (source->largest.value < 0) {
        return FAIL(failure, YK_ERROR_INPUT, "%s: every label is %d, so every sample is ignored",
                    source->labels.input.path, YK_IGNORED_LABEL);
    }
    if (source->input_type == YK_I32) {
        return check_tokens(request, source);
    }
    return source_has_pixels(source) ? scan_bytes(source, failure) : scan_floats(source, failure);
}
