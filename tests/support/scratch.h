/* A temporary folder for each test, and files to put in it. */
#ifndef YOKE_TESTS_SCRATCH_H
#define YOKE_TESTS_SCRATCH_H

#include <yoke/types.h>

/* The folder is the test's state. */
#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_create, scratch_remove)
int scratch_create(void **state);
int scratch_remove(void **state);

typedef struct scratch_name {
    char path[1024];
} scratch_name;

scratch_name scratch_file(const char *folder, const char *name);
size_t scratch_count(const char *folder);

void write_bytes(const char *path, const void *data, size_t bytes);

/* The caller frees the result, which ends with an extra zero. `bytes` may be NULL. */
char *read_bytes(const char *path, size_t *bytes);
bool same_bytes(const char *path, const char *other_path);

/* These write what they are given, right or wrong, without the code under test. */
void write_safetensors(const char *path, const char *header, const void *data, size_t bytes);

/* Gzipped if the path ends in ".gz". */
void write_idx(const char *path, uint8_t type, yk_shape shape, const void *data, size_t bytes);

/* F32 `inputs` of this shape, and I32 `labels`. */
void write_samples(const char *path, const float *inputs, yk_shape shape, const int32_t *labels,
                   size_t label_count);

#endif
