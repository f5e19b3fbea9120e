/* Sequences of unequal length, which lie end to end in the arrays. */
#include "data/source.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>
#include <yoke/ops.h>

#define MAX_LENGTH (INT32_C(1) << 24)

static bool is_list_of_integers(const file_array *array) {
    return array->shape.rank == 1 && shape_valid(array->shape) && !element_is_float(array->type);
}

static yk_status check_shapes(const data_source *source, yk_failure *failure) {
    const file_array *arrays[] = {&source->inputs, &source->labels, &source->lengths};
    for (size_t i = 0; i < COUNT_OF(arrays); i++) {
        if (!is_list_of_integers(arrays[i])) {
            return FAIL(failure, YK_ERROR_INPUT,
                        "%s: \"%s\" is %s %s, but for samples of unequal length it must be "
                        "integers on one axis, and not empty",
                        arrays[i]->input.path, arrays[i]->name, element_name(arrays[i]->type),
                        shape_phrase(arrays[i]->shape).text);
        }
    }
    if (source->labels.shape.dims[0] != source->inputs.shape.dims[0]) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s has %" PRId64 " labels for %" PRId64 " tokens; each token needs one label",
                    source->inputs.input.path, source->labels.shape.dims[0],
                    source->inputs.shape.dims[0]);
    }
    return YK_OK;
}

/* Appends the ends of the file's samples to the starts. */
static yk_status add_starts(const data_source *file, data_source *source, yk_failure *failure) {
    enum { PIECE = 4096 };
    const file_array *array = &file->lengths;
    int64_t *starts = source->starts + source->samples;
    int64_t total = array->shape.dims[0];
    int32_t lengths[PIECE];
    for (int64_t first = 0; first < total; first += PIECE) {
        int64_t count = MIN(total - first, PIECE);
        TRY(array_read(array, (uint64_t)first, (size_t)count, YK_I32, lengths, failure));
        for (int64_t i = 0; i < count; i++) {
            if (lengths[i] < 1 || lengths[i] > MAX_LENGTH) {
                return FAIL(failure, YK_ERROR_INPUT,
                            "%s: sample %" PRId64 " has the length %" PRId32
                            ", but a length must be from 1 to %" PRId32,
                            array->input.path, first + i, lengths[i], MAX_LENGTH);
            }
            starts[first + i + 1] = starts[first + i] + lengths[i];
        }
    }
    if (starts[total] - starts[0] != file->inputs.shape.dims[0]) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s: the lengths add up to %" PRId64 ", but the file has %" PRId64 " tokens",
                    array->input.path, starts[total] - starts[0], file->inputs.shape.dims[0]);
    }
    source->samples += total;
    return YK_OK;
}

yk_status source_add_lengths(const data_source *file, data_source *source, yk_failure *failure) {
    TRY(check_shapes(file, failure));
    size_t count = (size_t)(source->samples + file->lengths.shape.dims[0] + 1);
    int64_t *starts = realloc(source->starts, count * sizeof *starts);
    if (!starts) {
        return FAIL_HOST_MEMORY(failure);
    }
    starts[0] = 0;
    source->starts = starts;
    return add_starts(file, source, failure);
}

int64_t source_length(const data_source *source, int64_t sample) {
    uint64_t row = source_row(source, sample);
    return source->starts[row + 1] - source->starts[row];
}

void source_measure_lengths(data_source *source) {
    int64_t longest = 0;
    source->shortest = MAX_LENGTH;
    for (int64_t sample = 0; sample < source->samples; sample++) {
        int64_t length = source_length(source, sample);
        longest = MAX(longest, length);
        source->shortest = MIN(source->shortest, length);
        source->fingerprint = XXH3_64bits_withSeed(&length, sizeof length, source->fingerprint);
    }
    source->sample_shape = source->label_shape = YK_SHAPE(longest);
}

yk_status source_read_padded(const data_source *source, const file_array *array, int64_t sample,
                             int64_t width, int32_t *values, yk_failure *failure) {
    bool labels = array == &source->labels;
    int64_t skipped = labels && source->labels_shifted;
    int64_t count = source_length(source, sample) - skipped;
    for (int64_t i = count; i < width; i++) {
        values[i] = labels ? YK_IGNORED_LABEL : 0;
    }
    int64_t first = source->starts[source_row(source, sample)] + skipped;
    return array_read(array, (uint64_t)first, (size_t)count, YK_I32, values, failure);
}
