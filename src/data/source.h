/* The samples of one part of the data, as they are stored: two arrays, or a list of pictures. Each
 * kind of data is a function that finds one of these. */
#ifndef YOKE_DATA_SOURCE_H
#define YOKE_DATA_SOURCE_H

#include "base/text.h"
#include "formats/array.h"
#include "os/folder.h"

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
    bool blank; /* it has no files, and reads as zeros */

    file_array inputs;
    file_array labels;
    bool labels_overlap; /* they are the inputs, one element on */
    bool labels_shifted; /* each row is read from its second label on, and ends with an ignored one
                          */
    bool channels_last;
    int64_t *rows; /* of the arrays, for each sample; NULL if the part has them all */

    /* Of sequences of unequal length, whose arrays have one axis. `sample_shape` is the longest. */
    file_array lengths; /* of the first file alone; its name is NULL for other data */
    int64_t *starts;    /* the first element of each row, and then the end; NULL for other data */
    int64_t shortest;

    name_list pictures; /* paths */
    LIST(int32_t) picture_labels;
    picture_size *picture_sizes; /* as they were when the data was opened */
    name_list class_names;
    int64_t damaged;

    text part_name;
    text test_part_name; /* empty if there is no held-out data */
    name_list left_out;
    uint64_t fingerprint;
} data_source;

/* source_parts.c. Both start from {0}, and leave a source that source_close takes, after a failure
 * too. */
yk_status source_open(const source_request *request, data_source *source);
yk_status source_open_pictures(const source_request *request, const char *const *paths,
                               size_t count, data_source *source);

/* The shape is as for yk_dataset_open_blank. */
data_source source_blank(yk_shape shape);
void source_close(data_source *source);

bool source_has_pictures(const data_source *source);

/* Whether the inputs are pictures or arrays of bytes, of which 255 is white. */
bool source_has_pixels(const data_source *source);

/* The row of the arrays that holds a sample. */
uint64_t source_row(const data_source *source, int64_t sample);

/* These may run on several threads at once. The first is for arrays. `type` is the source's
 * `input_type`, for which it divides pixels by 255, or YK_U8 for pixels as they are. */
yk_status source_read_inputs(const data_source *source, int64_t sample, yk_dtype type, void *inputs,
                             yk_failure *failure);
yk_status source_read_labels(const data_source *source, int64_t sample, int32_t *labels,
                             yk_failure *failure);

/* Gives the words to the options' `on_notice`, and frees them. */
void source_notify(const source_request *request, text *message);

/* The kinds, each in a file of its name. `path` is that of a part. The folder `skipped`, which may
 * be NULL, is no class. */
yk_status source_find_idx(const source_request *request, const char *path, data_source *source);
yk_status source_find_safetensors(const source_request *request, const char *path,
                                  data_source *source);
yk_status source_find_tokens(const source_request *request, const char *path, data_source *source);
yk_status source_find_pictures(const source_request *request, const char *path, const char *skipped,
                               data_source *source);

/* source_tokens.c. Cuts the tokens into sequences, once any shards have been joined. */
yk_status source_cut_tokens(const source_request *request, data_source *source);

/* source_tokens.c. Makes the inputs, which have one axis, their own labels. */
yk_status source_overlap_labels(data_source *source, yk_failure *failure);

/* source_lengths.c. The first checks the lengths of a file, which is the source itself or its next
 * shard, and counts its samples in. The second sets the shapes, once the part has its samples. */
yk_status source_add_lengths(const data_source *file, data_source *source, yk_failure *failure);
void source_measure_lengths(data_source *source);
int64_t source_length(const data_source *source, int64_t sample);

/* source_lengths.c. Reads a sample from the source's inputs or its labels. It fills up to `width`,
 * which must hold the sample, with the token 0 or with ignored labels. */
yk_status source_read_padded(const data_source *source, const file_array *array, int64_t sample,
                             int64_t width, int32_t *values, yk_failure *failure);

/* source_classes.c. Labels the pictures of the part at `path` by the `known` classes. */
yk_status source_adopt_classes(const source_request *request, const char *path,
                               const name_list *known, data_source *source);

/* source_axes.c. Decides whether the inputs are tokens, and what the axes of the arrays mean. */
yk_status source_read_axes(const source_request *request, data_source *source);

/* source_array_checks.c. Reads every number, and fills in the rest. */
yk_status source_check_arrays(const source_request *request, data_source *source);

/* source_picture_checks.c. The first reads every picture, and fills in the rest. It adds a line to
 * `damage` for each that cannot be read, and leaves that one out. The second fails with the lines,
 * or gives them as notices if such pictures are to be skipped. */
yk_status source_check_pictures(const source_request *request, bool decodes, data_source *source,
                                name_list *damage);
yk_status source_report_damage(const source_request *request, bool can_skip,
                               const name_list *damage);

/* source_split.c. Keeps the requested side of `test_fraction`. Pictures are split before they are
 * checked, and arrays after. `path` is that of the part. */
yk_status source_split(const source_request *request, const char *path, data_source *source);

/* Removes the pictures for which `dropped` is true. */
void source_drop_pictures(data_source *source, const bool *dropped);

#endif
