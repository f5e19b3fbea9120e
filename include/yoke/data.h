/* Data sets: labelled samples in files, and batches of them as tensors. docs/data.md describes the
 * kinds of data and their limits. */
#ifndef YOKE_DATA_H
#define YOKE_DATA_H

#include <yoke/tensor.h>

/* What is done to each picture, or sample [C, H, W], in the order of the fields. */
typedef struct yk_transform {
    size_t size;
    /* 1 or 3. Default: 3 for picture files, else the data's own. */
    int32_t channels;
    /* Scales the shorter side to this, bilinearly and with antialiasing. Default: scales the
     * picture until it just covers `height` and `width`. */
    int32_t resize;
    /* Black pixels around the scaled picture, as room for `random_crop`. */
    int32_t padding;
    /* The window that is cut from the centre. One of them alone gives a square. Default: `resize`;
     * else the data's own size; but 224 for picture files that differ in size or exceed 512. */
    int32_t height;
    int32_t width;
    /* In the training part only: cut anywhere, and mirror half of the samples left to right. */
    bool random_crop;
    bool flip;
    /* Each channel becomes (value - mean) / deviation, where white is 1. Default: 0 and 1. */
    float mean[3];
    float deviation[3];
} yk_transform;

/* How a model's inputs were made, and what its outputs mean. A data set has one, and weight files
 * keep it. The library owns this and may append fields, so pass on only those that it gave. */
typedef struct yk_recipe {
    yk_shape sample_shape;          /* after the transform; rank 0 if unknown */
    const yk_transform *transform;  /* without the random parts; never NULL */
    const char *const *class_names; /* by label, in UTF-8 */
    int64_t class_name_count;       /* 0 if the classes have only numbers */
} yk_recipe;

/* One part of the data at a path. One thread at a time may use it, with any context. */
typedef struct yk_dataset yk_dataset;

typedef enum yk_dataset_part {
    YK_PART_TRAINING = 0,
    /* The held-out data. Where there is none this is all of the data, unless something that is left
     * out might be meant as it, which is an error. */
    YK_PART_TEST = 1,
} yk_dataset_part;

/* Of the little-endian ids in a file that does not state their type. */
typedef enum yk_token_type {
    YK_TOKENS_DEFAULT = 0, /* 16 bits; a file that does not look like that is refused */
    YK_TOKENS_U16 = 1,
    YK_TOKENS_U32 = 2,
    YK_TOKENS_I32 = 3,
    YK_TOKENS_I64 = 4,
} yk_token_type;

/* Where stored inputs of four axes have their channels. Batches always have them first. */
typedef enum yk_channel_axis {
    YK_CHANNELS_DEFAULT = 0, /* as the extents show; a shape that could be either is refused */
    YK_CHANNELS_FIRST = 1,
    YK_CHANNELS_LAST = 2,
} yk_channel_axis;

typedef struct yk_dataset_options {
    size_t size;
    yk_dataset_part part;
    /* Take each epoch in an order that depends on the seed, the epoch and the number of samples
     * alone. Default: the order of the files. */
    bool shuffle;
    /* Keys the order, and each sample's crop and flip. */
    uint64_t seed;
    const yk_transform *transform;
    /* The recipe of the training part, or of a weight file. It gives the channels, the sizes and
     * the normalisation where `transform` does not, and the labels of named classes. A class that
     * it lacks is an error in a test part. In a training part it takes the label of a class that
     * the data lacks, and the others keep theirs; data with none of its classes is numbered anew.
     * Floats in a file take nothing from the recipe of a folder of pictures. */
    const yk_recipe *like;
    /* Number the classes anew in any case, as for a new head. */
    bool own_classes;
    /* Tokens in each sample of a file of tokens. Default: 1024, or all that a shorter file has. */
    int64_t sequence_length;
    /* Threads that read ahead. They change no value. Default: one a core, up to 16. */
    int32_t threads;
    /* Hears, before the call returns, of pictures that were passed over. Default: none. */
    void (*on_notice)(void *user, const char *message);
    void *user;

    /* Give the next two alike for both parts, with the same seed, and at most one of them. */
    /* The held-out data, in place of any that the path has. */
    const char *test_path;
    /* Holds out this fraction of the training samples, below 1, which `seed` chooses. */
    double test_fraction;
    yk_token_type token_type;
    yk_channel_axis channel_axis;
    /* Leaves out pictures that cannot be read, with a notice for each. Default: they are an error.
     */
    bool skip_damaged;
    /* Each sub-folder of the path is a class, even one that is named like a part. */
    bool no_parts;
    /* Takes the labels of tokens as they are. Default: shifts labels that equal the tokens. */
    bool keep_labels;
    /* Finds the parts, tokens, labels and classes that release 1.0 did, for a run that began then.
     */
    bool as_release_1;
} yk_dataset_options;

/* Opens a folder of IDX files, a safetensors file with `inputs` and `labels`, a folder of pictures
 * with a sub-folder for each class, a .bin or .npy file of tokens, or a folder that has such parts.
 * It checks every number and decodes every picture. It fails with YK_ERROR_INPUT, naming the file
 * and the sample, and also where the path could be meant in several ways. It keeps no pointer of
 * the options. On failure *dataset is NULL. */
YK_API yk_status yk_dataset_open(const char *path, const yk_dataset_options *options,
                                 yk_dataset **dataset, yk_failure *failure);

/* As yk_dataset_open, for picture files to be classified: a test part of these pictures, whose
 * labels are all YK_IGNORED_LABEL. */
YK_API yk_status yk_dataset_open_pictures(const char *const *paths, size_t count,
                                          const yk_dataset_options *options, yk_dataset **dataset,
                                          yk_failure *failure);

/* Data without a file, for explaining or timing a step: every input and label is 0. The shape is
 * [N, T] for N sequences of tokens, each token with a label, or [N, C, H, W] for N pictures. */
YK_API yk_status yk_dataset_open_blank(yk_shape shape, const yk_dataset_options *options,
                                       yk_dataset **dataset, yk_failure *failure);

/* NULL is allowed. */
YK_API void yk_dataset_close(yk_dataset *dataset);

/* The library owns this and may append fields. */
typedef struct yk_dataset_info {
    int64_t samples;
    int64_t classes;       /* the named ones; else the largest label or token, plus one */
    yk_shape sample_shape; /* [1, 28, 28] for MNIST; [T] for tokens */
    yk_dtype input_type;   /* YK_F32, or YK_I32 for tokens */
    yk_shape label_shape;  /* a scalar, or [T] */
    bool has_test_part;    /* whether there is held-out data, whichever part this is */
    const yk_recipe *recipe;
    /* For people, such as "train/", "val.bin" or "10% of the training data". */
    const char *part_name;
    const char *test_part_name; /* NULL if there is no held-out data */
    const char *stored_type;    /* of the inputs or tokens, such as "u16"; NULL for picture files */
    bool channels_last;         /* the file has them so */
    bool labels_shifted;        /* the file's labels equal its tokens, and were moved on by one */
    /* The files, folders and tensors that are in neither part, and this part's stray files. */
    const char *const *left_out;
    int64_t left_out_count;
    int64_t damaged; /* pictures that `skip_damaged` left out */
    /* A hash of the part's samples and labels, which does not depend on where its files lie. */
    uint64_t fingerprint;
} yk_dataset_info;

/* Valid until the data set is closed. */
YK_API const yk_dataset_info *yk_dataset_describe(const yk_dataset *dataset);

/* Fails with YK_ERROR_INPUT if a model with so many classes lacks a label or a token. */
YK_API yk_status yk_dataset_check_labels(const yk_dataset *dataset, int64_t classes,
                                         yk_failure *failure);

typedef struct yk_batch {
    yk_tensor inputs; /* [size, ...] */
    yk_tensor labels; /* i32 [size], or [size, T] */
    int64_t size;
    int64_t labelled; /* labels that are not YK_IGNORED_LABEL */
} yk_batch;

/* Gives the open step the next `size` samples, or as many as the epoch has left, and moves past
 * them, into the next epoch at the end of one. A file that cannot be read fails the step with
 * YK_ERROR_INPUT; then, as in a step that had failed before, the batch's size is 0 and the position
 * stays. */
YK_API yk_batch yk_dataset_next(yk_dataset *dataset, yk_context *yk, int64_t size);

/* With the options, this decides every batch that follows. It starts as {0, 0}. */
typedef struct yk_dataset_position {
    int64_t epoch;
    int64_t sample; /* how many of that epoch's have been taken */
} yk_dataset_position;

YK_API yk_dataset_position yk_dataset_tell(const yk_dataset *dataset);

/* Fails with YK_ERROR_ARGUMENT for a position outside the data. */
YK_API yk_status yk_dataset_seek(yk_dataset *dataset, yk_dataset_position position,
                                 yk_failure *failure);

#endif
