#include "support/datasets.h"

#include "support/contexts.h"
#include "support/testing.h"

#include "base/shape.h"

yk_dataset *open_data(const char *path, const yk_dataset_options *options) {
    yk_dataset *data = NULL;
    yk_failure failure;
    if (yk_dataset_open(path, options, &data, &failure) != YK_OK) {
        fail_msg("%s", failure.message);
    }
    return data;
}

yk_dataset *open_part(const char *path, yk_dataset_part part) {
    return open_data(path, YK_OPTIONS(yk_dataset_options, .part = part));
}

void seek_data(yk_dataset *data, int64_t epoch, int64_t sample) {
    assert_int_equal(yk_dataset_seek(data, (yk_dataset_position){epoch, sample}, NULL), YK_OK);
}

yk_batch fetch_batch(yk_dataset *data, yk_context *yk, int64_t size, void *inputs,
                     int32_t *labels) {
    yk_step_begin(yk);
    yk_batch batch = yk_dataset_next(data, yk, size);
    yk_fetch(batch.inputs, inputs,
             (size_t)shape_elements(yk_tensor_shape(batch.inputs)) *
                 dtype_size(yk_dataset_describe(data)->input_type));
    yk_fetch(batch.labels, labels,
             (size_t)shape_elements(yk_tensor_shape(batch.labels)) * sizeof *labels);
    assert_ok(yk, yk_step_end(yk));
    return batch;
}

void assert_data_refused(const char *path, yk_dataset_part part, const char *expected) {
    yk_dataset *data = NULL;
    yk_failure failure;
    assert_int_equal(
        yk_dataset_open(path, YK_OPTIONS(yk_dataset_options, .part = part), &data, &failure),
        YK_ERROR_INPUT);
    assert_null(data);
    assert_contains(failure.message, path);
    assert_contains(failure.message, expected);
}

void assert_batch_refused(yk_dataset *data, yk_context *yk, int64_t size, const char *expected) {
    int64_t before = yk_dataset_tell(data).sample;
    yk_step_begin(yk);
    assert_int_equal(yk_dataset_next(data, yk, size).size, 0);
    assert_int_equal(yk_step_end(yk), YK_ERROR_INPUT);
    assert_contains(yk_error(yk), expected);
    assert_int_equal(yk_dataset_tell(data).sample, before);
}
