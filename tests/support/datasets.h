/* Opening data sets and reading them back. Each fails the test if it is not as expected. */
#ifndef YOKE_TESTS_DATASETS_H
#define YOKE_TESTS_DATASETS_H

#include <yoke/yoke.h>

yk_dataset *open_data(const char *path, const yk_dataset_options *options);
yk_dataset *open_part(const char *path, yk_dataset_part part);
void seek_data(yk_dataset *data, int64_t epoch, int64_t sample);

/* Runs a step that fetches the next batch. */
yk_batch fetch_batch(yk_dataset *data, yk_context *yk, int64_t size, void *inputs, int32_t *labels);

/* The message must name the path too. */
void assert_data_refused(const char *path, yk_dataset_part part, const char *expected);

/* The step must fail with YK_ERROR_INPUT, and the position must stay. */
void assert_batch_refused(yk_dataset *data, yk_context *yk, int64_t size, const char *expected);

#endif
