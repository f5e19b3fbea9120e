/* What a kind of data gives a data set. A new kind is one more function that fills this struct. */
#ifndef YOKE_DATA_SOURCE_H
#define YOKE_DATA_SOURCE_H

#include "base/text.h"
#include "formats/elements.h"

#include <yoke/data.h>

typedef struct data_source {
    yk_shape shape;   /* of all inputs: [N, ...] */
    int32_t *labels;  /* [N] */
    text labels_path; /* for messages */
    bool has_test_part;

    /* Writes the inputs of one sample. */
    yk_status (*read)(const void *state, int64_t sample, float *inputs, yk_failure *failure);
    void (*release)(void *state);
    void *state;
} data_source;

/* Each starts from {0}, and leaves a source that source_close takes, after a failure too. */
yk_status source_open_idx(const char *folder, yk_dataset_part part, data_source *source,
                          yk_failure *failure);
yk_status source_open_safetensors(const char *path, data_source *source, yk_failure *failure);
void source_close(data_source *source);

/* For the kinds whose inputs and labels are two arrays. */
typedef struct source_array {
    const char *path;
    element_type type;
    yk_shape shape;
} source_array;

/* Checks that the arrays go together, sets the shape and the path, and makes room for the labels.
 */
yk_status source_take_arrays(data_source *source, source_array inputs, source_array labels,
                             yk_failure *failure);

/* Reads every sample of an array of floats, and refuses the first that is not finite. */
yk_status source_check_finite(const data_source *source, source_array inputs, yk_failure *failure);

/* Divides by 255 what was stored as bytes. */
void source_scale(element_type type, float *inputs, size_t count);

#endif
