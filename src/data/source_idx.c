/* A folder of IDX files under MNIST's names, held in memory. */
#include "data/source.h"

#include "base/input.h"
#include "base/numbers.h"
#include "base/shape.h"
#include "formats/idx.h"

#include <stdlib.h>

/* The files of one part. A file that is absent has an empty path. */
typedef struct part_files {
    const char *prefix;
    text images;
    text labels;
} part_files;

static yk_status find_file(const char *folder, const char *prefix, const char *content, int rank,
                           text *path, yk_failure *failure) {
    /* Some unpackers turn the dash before "idx" into a dot. */
    static const struct {
        char separator;
        const char *ending;
    } spellings[] = {{'-', ""}, {'.', ""}, {'-', ".gz"}, {'.', ".gz"}};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        text_add(path, "%s/%s-%s%cidx%d-ubyte%s", folder, prefix, content, spellings[i].separator,
                 rank, spellings[i].ending);
        if (path->failed) {
            return FAIL_HOST_MEMORY(failure);
        }
        if (input_exists(path->data) && !input_is_folder(path->data)) {
            break;
        }
        text_free(path);
    }
    return YK_OK;
}

static yk_status find_part(const char *folder, part_files *part, yk_failure *failure) {
    TRY(find_file(folder, part->prefix, "images", 3, &part->images, failure));
    return find_file(folder, part->prefix, "labels", 1, &part->labels, failure);
}

static yk_status read_sample(const void *state, int64_t sample, float *inputs,
                             yk_failure *failure) {
    (void)failure;
    const idx_array *images = state;
    size_t count = (size_t)shape_span(images->shape, 1, images->shape.rank);
    const uint8_t *raw = images->data + (size_t)sample * count * element_size(images->type);
    elements_to_f32(images->type, raw, count, inputs);
    source_scale(images->type, inputs, count);
    return YK_OK;
}

static void release(void *state) {
    idx_array *images = state;
    free(images->data);
    free(images);
}

static yk_shape with_channel(yk_shape shape) {
    return shape.rank == 3 ? YK_SHAPE(shape.dims[0], 1, shape.dims[1], shape.dims[2]) : shape;
}

static yk_status read_labels(const char *path, source_array inputs, data_source *source,
                             yk_failure *failure) {
    idx_array labels;
    TRY(idx_read(path, &labels, failure));
    yk_status status = source_take_arrays(source, inputs,
                                          (source_array){path, labels.type, labels.shape}, failure);
    if (status == YK_OK) {
        /* IDX has no integers wider than 32 bits, so all of them fit. */
        elements_to_i32(labels.type, labels.data, (size_t)labels.shape.dims[0], source->labels);
    }
    free(labels.data);
    return status;
}

static yk_status read_part(const char *folder, const part_files *part, data_source *source,
                           yk_failure *failure) {
    if (!part->images.data || !part->labels.data) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "the folder %s has no %s-%s-ubyte, gzipped or not; a folder of data holds IDX "
                    "files under MNIST's names",
                    folder, part->prefix, part->images.data ? "labels-idx1" : "images-idx3");
    }
    idx_array *images = calloc(1, sizeof *images);
    if (!images) {
        return FAIL_HOST_MEMORY(failure);
    }
    source->state = images;
    source->read = read_sample;
    source->release = release;
    TRY(idx_read(part->images.data, images, failure));
    source_array inputs = {part->images.data, images->type, with_channel(images->shape)};
    TRY(read_labels(part->labels.data, inputs, source, failure));
    return source_check_finite(source, inputs, failure);
}

yk_status source_open_idx(const char *folder, yk_dataset_part part, data_source *source,
                          yk_failure *failure) {
    part_files training = {.prefix = "train"};
    part_files test = {.prefix = "t10k"};
    yk_status status = find_part(folder, &training, failure);
    if (status == YK_OK) {
        status = find_part(folder, &test, failure);
    }
    if (status == YK_OK) {
        /* Half of a test part counts, so that the missing half is reported. */
        source->has_test_part = test.images.data || test.labels.data;
        bool use_test = part == YK_TEST_PART && source->has_test_part;
        status = read_part(folder, use_test ? &test : &training, source, failure);
    }
    text_free(&training.images);
    text_free(&training.labels);
    text_free(&test.images);
    text_free(&test.labels);
    return status;
}
