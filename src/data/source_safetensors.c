/* A safetensors file with `inputs` and `labels`. Inputs stay on disk, so it may exceed memory. */
#include "data/source.h"

#include "base/shape.h"
#include "formats/safetensors.h"

#include <stdlib.h>

typedef struct sample_file {
    safetensors_file file;
    const safetensors_entry *inputs;
} sample_file;

static yk_status read_sample(const void *state, int64_t sample, float *inputs,
                             yk_failure *failure) {
    const sample_file *samples = state;
    const safetensors_entry *entry = samples->inputs;
    size_t count = (size_t)shape_span(entry->shape, 1, entry->shape.rank);
    TRY(safetensors_read(&samples->file, entry, (uint64_t)sample * count, count, YK_F32, inputs,
                         failure));
    source_scale(entry->type, inputs, count);
    return YK_OK;
}

static void release(void *state) {
    sample_file *samples = state;
    safetensors_close(&samples->file);
    free(samples);
}

static yk_status find_entry(const safetensors_file *file, const char *name,
                            const safetensors_entry **entry, yk_failure *failure) {
    *entry = safetensors_find(file, name);
    return *entry ? YK_OK
                  : FAIL(failure, YK_ERROR_INPUT,
                         "%s has no tensor \"%s\"; a file of data holds \"inputs\" and \"labels\"",
                         file->input.path, name);
}

yk_status source_open_safetensors(const char *path, data_source *source, yk_failure *failure) {
    sample_file *samples = calloc(1, sizeof *samples);
    if (!samples) {
        return FAIL_HOST_MEMORY(failure);
    }
    source->state = samples;
    source->read = read_sample;
    source->release = release;
    const safetensors_entry *labels = NULL;
    TRY(safetensors_open(path, &samples->file, failure));
    TRY(find_entry(&samples->file, "inputs", &samples->inputs, failure));
    TRY(find_entry(&samples->file, "labels", &labels, failure));
    source_array inputs = {path, samples->inputs->type, samples->inputs->shape};
    TRY(source_take_arrays(source, inputs, (source_array){path, labels->type, labels->shape},
                           failure));
    TRY(safetensors_read(&samples->file, labels, 0, (size_t)labels->shape.dims[0], YK_I32,
                         source->labels, failure));
    return source_check_finite(source, inputs, failure);
}
