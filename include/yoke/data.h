/* Data sets: labelled samples in files, and batches of them as tensors. */
#ifndef YOKE_DATA_H
#define YOKE_DATA_H

#include <yoke/tensor.h>

/* One part of the data at a path. One thread at a time may use it, with any context. */
typedef struct yk_dataset yk_dataset;

typedef enum yk_dataset_part {
    YK_TRAINING_PART = 0,
    YK_TEST_PART = 1, /* all of the data, where it has no test part */
} yk_dataset_part;

typedef struct yk_dataset_options {
    size_t size;
    yk_dataset_part part;
} yk_dataset_options;

/* Opens a folder of IDX files under MNIST's names, gzipped or not, or a safetensors file with
 * `inputs` [N, ...] and integer `labels` [N]. Floats are taken as they are, and bytes are divided
 * by 255. It checks every sample, and fails with YK_ERROR_INPUT, naming the file and the sample. On
 * failure *dataset is NULL. */
YK_API yk_status yk_dataset_open(const char *path, const yk_dataset_options *options,
                                 yk_dataset **dataset, yk_failure *failure);

/* NULL is allowed. */
YK_API void yk_dataset_close(yk_dataset *dataset);

/* The library owns this and may append fields. */
typedef struct yk_dataset_info {
    int64_t samples;
    int64_t classes;       /* the largest label, plus one */
    yk_shape sample_shape; /* [1, 28, 28] for MNIST */
    bool has_test_part;    /* whether the path has one, whichever part this is */
} yk_dataset_info;

/* Valid until the data set is closed. */
YK_API const yk_dataset_info *yk_dataset_describe(const yk_dataset *dataset);

/* Fails with YK_ERROR_INPUT at the first label that a model with so many classes lacks. */
YK_API yk_status yk_dataset_check_labels(const yk_dataset *dataset, int64_t classes,
                                         yk_failure *failure);

/* Puts the samples, which start in the order of the file, in an order that depends on the seed, the
 * epoch and their number alone. */
YK_API void yk_dataset_shuffle(yk_dataset *dataset, uint64_t seed, uint64_t epoch);

typedef struct yk_batch {
    yk_tensor inputs; /* f32 [size, ...] */
    yk_tensor labels; /* i32 [size] */
    int64_t size;
    int64_t labelled; /* samples whose label is not YK_IGNORED_LABEL */
} yk_batch;

/* Gives the open step `size` samples from position `first` of the current order, or as many as are
 * left. A position outside the data, or a file that can no longer be read, fails the step. */
YK_API yk_batch yk_dataset_batch(const yk_dataset *dataset, yk_context *yk, int64_t first,
                                 int64_t size);

#endif
