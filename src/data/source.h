/* The samples of one part of the data, as they are stored: two arrays, or a list of pictures. Each
 * kind of data is a function that finds one of these. */
#ifndef YOKE_DATA_SOURCE_H
#define YOKE_DATA_SOURCE_H

#include "base/folder.h"
#include "formats/array.h"

#include <yoke/data.h>

typedef struct source_request {
    const char *path;
    yk_dataset_options options; /* with `threads` decided */
    yk_failure *failure;
} source_request;

/* The label or token that decides how many classes a model needs. */
typedef struct largest_value {
    int32_t value; /* -1 if there is none */
    int64_t sample;
    const file_array *array; /* NULL for a picture */
} largest_value;

typedef struct picture_size {
    int32_t height;
    int32_t width;
} picture_size;

typedef struct data_source {
    int64_t samples;
    yk_shape sample_shape; /* for pictures, which may differ, the default */
    yk_dtype input_type;
    yk_shape label_shape;
    largest_value largest;
    bool has_test_part;
    bool blank; /* it has no files, and reads as zeros */

    file_array inputs;
    file_array labels;
    bool labels_overlap; /* they are the inputs, one element on */

    name_list pictures; /* paths */
    LIST(int32_t) picture_labels;
    picture_size *picture_sizes; /* as they were when the data was opened */
    name_list class_names;
} data_source;

/* Both start from {0}, and leave a source that source_close takes, after a failure too. */
yk_status source_open(const source_request *request, data_source *source);
yk_status source_open_pictures(const source_request *request, const char *const *paths,
                               size_t count, data_source *source);

/* The shape is as for yk_dataset_open_blank. */
data_source source_blank(yk_shape shape);
void source_close(data_source *source);

bool source_has_pictures(const data_source *source);

/* Whether the inputs are pictures or arrays of bytes, of which 255 is white. */
bool source_has_pixels(const data_source *source);

/* These may run on several threads at once. The first is for arrays. `type` is the source's
 * `input_type`, for which it divides pixels by 255, or YK_U8 for pixels as they are. */
yk_status source_read_inputs(const data_source *source, int64_t sample, yk_dtype type, void *inputs,
                             yk_failure *failure);
yk_status source_read_labels(const data_source *source, int64_t sample, int32_t *labels,
                             yk_failure *failure);

/* The kinds, each in a file of its name. */
bool source_is_idx(const folder_listing *folder);
yk_status source_find_idx(const source_request *request, const folder_listing *folder,
                          data_source *source);
yk_status source_find_safetensors(const source_request *request, data_source *source);
bool source_is_tokens(const folder_listing *folder);
yk_status source_find_tokens(const source_request *request, const folder_listing *folder,
                             data_source *source); /* `folder` is NULL for a file */
yk_status source_find_pictures(const source_request *request, const folder_listing *folder,
                               data_source *source);

/* source_checks.c. These read what a kind has found, and fill in the rest. */
yk_status source_check_arrays(data_source *source, yk_failure *failure);
yk_status source_check_pictures(const source_request *request, data_source *source);

/* The path of the file with this name, or NULL. */
const char *source_file_named(const folder_listing *folder, const char *name);

#endif
