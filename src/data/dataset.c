/* Labels, order and batches, for any kind of data. */
#include <yoke/data.h>
#include <yoke/ops.h>

#include "base/input.h"
#include "base/numbers.h"
#include "base/options.h"
#include "base/random.h"
#include "base/shape.h"
#include "data/source.h"

#include <inttypes.h>
#include <stdlib.h>

struct yk_dataset {
    data_source source;
    yk_dataset_info info;
    int64_t *order; /* the sample at each position */
};

static yk_status count_classes(const data_source *source, int64_t *classes, yk_failure *failure) {
    *classes = 0;
    for (int64_t sample = 0; sample < source->shape.dims[0]; sample++) {
        int64_t label = source->labels[sample];
        if (label < 0 && label != YK_IGNORED_LABEL) {
            return FAIL(failure, YK_ERROR_INPUT,
                        "%s: sample %" PRId64 " has the label %" PRId64
                        ", which is out of range; classes count from 0, and %d is ignored",
                        source->labels_path.data, sample, label, YK_IGNORED_LABEL);
        }
        *classes = MAX(*classes, label + 1);
    }
    if (*classes == 0) {
        return FAIL(failure, YK_ERROR_INPUT, "%s: every label is %d, so every sample is ignored",
                    source->labels_path.data, YK_IGNORED_LABEL);
    }
    return YK_OK;
}

static yk_status describe(const data_source *source, yk_dataset_info *info, yk_failure *failure) {
    info->samples = source->shape.dims[0];
    info->has_test_part = source->has_test_part;
    info->sample_shape.rank = source->shape.rank - 1;
    for (int axis = 1; axis < source->shape.rank; axis++) {
        info->sample_shape.dims[axis - 1] = source->shape.dims[axis];
    }
    return count_classes(source, &info->classes, failure);
}

static void take_file_order(yk_dataset *dataset) {
    for (int64_t position = 0; position < dataset->info.samples; position++) {
        dataset->order[position] = position;
    }
}

static yk_status load(yk_dataset *dataset, const char *path, yk_dataset_part part,
                      yk_failure *failure) {
    TRY(input_is_folder(path) ? source_open_idx(path, part, &dataset->source, failure)
                              : source_open_safetensors(path, &dataset->source, failure));
    TRY(describe(&dataset->source, &dataset->info, failure));
    dataset->order = calloc((size_t)dataset->info.samples, sizeof *dataset->order);
    if (!dataset->order) {
        return FAIL_HOST_MEMORY(failure);
    }
    take_file_order(dataset);
    return YK_OK;
}

yk_status yk_dataset_open(const char *path, const yk_dataset_options *options, yk_dataset **dataset,
                          yk_failure *failure) {
    *dataset = NULL;
    yk_dataset_options chosen;
    OPTIONS_READ(chosen, options);
    if (!path || (chosen.part != YK_TRAINING_PART && chosen.part != YK_TEST_PART)) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "yk_dataset_open: the %s",
                    path ? "part is unknown" : "path is NULL");
    }
    yk_dataset *created = calloc(1, sizeof *created);
    if (!created) {
        return FAIL_HOST_MEMORY(failure);
    }
    yk_status status = load(created, path, chosen.part, failure);
    if (status != YK_OK) {
        yk_dataset_close(created);
        return status;
    }
    *dataset = created;
    return YK_OK;
}

void yk_dataset_close(yk_dataset *dataset) {
    if (dataset) {
        source_close(&dataset->source);
        free(dataset->order);
        free(dataset);
    }
}

const yk_dataset_info *yk_dataset_describe(const yk_dataset *dataset) {
    return &dataset->info;
}

yk_status yk_dataset_check_labels(const yk_dataset *dataset, int64_t classes, yk_failure *failure) {
    const data_source *source = &dataset->source;
    for (int64_t sample = 0; sample < dataset->info.samples; sample++) {
        if (source->labels[sample] >= classes) {
            return FAIL(failure, YK_ERROR_INPUT,
                        "%s: sample %" PRId64 " has the label %" PRId32
                        ", which is out of range for a model of %" PRId64
                        " classes; these labels need %" PRId64,
                        source->labels_path.data, sample, source->labels[sample], classes,
                        dataset->info.classes);
        }
    }
    return YK_OK;
}

/* Fisher and Yates. The bias of taking a remainder is below samples / 2^64. */
void yk_dataset_shuffle(yk_dataset *dataset, uint64_t seed, uint64_t epoch) {
    take_file_order(dataset);
    uint64_t key = random_key(seed, "shuffle", epoch, 0);
    for (uint64_t last = (uint64_t)dataset->info.samples - 1; last > 0; last--) {
        uint64_t other = random_bits(key, last) % (last + 1);
        int64_t kept = dataset->order[last];
        dataset->order[last] = dataset->order[other];
        dataset->order[other] = kept;
    }
}

typedef struct batch_rows {
    const data_source *source;
    const int64_t *samples; /* of each row */
    yk_context *yk;
} batch_rows;

static bool fill_inputs(void *user, int64_t first, int64_t count, void *rows) {
    const batch_rows *batch = user;
    const data_source *source = batch->source;
    int64_t width = shape_span(source->shape, 1, source->shape.rank);
    yk_failure failure;
    for (int64_t row = 0; row < count; row++) {
        float *inputs = (float *)rows + row * width;
        if (source->read(source->state, batch->samples[first + row], inputs, &failure) != YK_OK) {
            yk_refuse(batch->yk, failure.message);
            return false;
        }
    }
    return true;
}

static bool fill_labels(void *user, int64_t first, int64_t count, void *rows) {
    const batch_rows *batch = user;
    for (int64_t row = 0; row < count; row++) {
        ((int32_t *)rows)[row] = batch->source->labels[batch->samples[first + row]];
    }
    return true;
}

yk_batch yk_dataset_batch(const yk_dataset *dataset, yk_context *yk, int64_t first, int64_t size) {
    if (first < 0 || first >= dataset->info.samples || size < 1) {
        phrase words = phrase_format("yk_dataset_batch: cannot take %" PRId64
                                     " samples from position %" PRId64 " of %" PRId64,
                                     size, first, dataset->info.samples);
        yk_tensor poisoned = yk_refuse(yk, words.text);
        return (yk_batch){.inputs = poisoned, .labels = poisoned};
    }
    batch_rows rows = {&dataset->source, dataset->order + first, yk};
    yk_batch batch = {.size = MIN(size, dataset->info.samples - first)};
    yk_shape shape = dataset->source.shape;
    shape.dims[0] = batch.size;
    batch.inputs = yk_input_rows(yk, YK_F32, shape, fill_inputs, &rows);
    batch.labels = yk_input_rows(yk, YK_I32, YK_SHAPE(batch.size), fill_labels, &rows);
    for (int64_t row = 0; row < batch.size; row++) {
        batch.labelled += dataset->source.labels[rows.samples[row]] != YK_IGNORED_LABEL;
    }
    return batch;
}
