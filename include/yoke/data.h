/* Data sets, which read labelled samples from files and deliver batches of them as tensors.
 * docs/data.md describes the kinds of data and their limits. */
#ifndef YOKE_DATA_H
#define YOKE_DATA_H

#include <yoke/tensor.h>

/* The transforms of each picture, or of any other sample [C, H, W]. They are applied in the order
 * of these fields. */
typedef struct yk_transform {
    size_t size;
    /* Converts the picture to 1 or 3 channels. By default, picture files get 3 channels, and other
     * data keeps its own channels. */
    int32_t channels;
    /* Scales the picture so that its shorter side has this length, bilinearly and with
     * antialiasing. By default, the picture is scaled until it just covers `height` and `width`. */
    int32_t resize;
    /* Adds this many black pixels on each side of the scaled picture, as room for `random_crop`. */
    int32_t padding;
    /* The size of the crop that is cut from the centre of the picture. If you set only one of the
     * two fields, the crop is square. The default is `resize` if that is set, and otherwise the
     * data's own size. For picture files that differ in size or exceed 512 pixels on a side, 224
     * takes the place of the data's own size. */
    int32_t height;
    int32_t width;
    /* `random_crop` cuts the crop at a random position, and `flip` mirrors half of the samples from
     * left to right. Both apply only to the training part. */
    bool random_crop;
    bool flip;
    /* Normalises each channel to (value - mean) / deviation, where white has the value 1. By
     * default, the mean is 0 and the deviation is 1. */
    float mean[3];
    float deviation[3];
} yk_transform;

/* A recipe says how a model's inputs were prepared, and what its outputs mean. Every data set has a
 * recipe, and a weight file can store one. The library owns this struct, and a later release may
 * append fields, so pass only recipes that the library returned. */
typedef struct yk_recipe {
    yk_shape sample_shape;          /* the shape after the transform; rank 0 if it is unknown */
    const yk_transform *transform;  /* without the random crop and flip; never NULL */
    const char *const *class_names; /* indexed by label, in UTF-8 */
    int64_t class_name_count;       /* 0 if the classes have only numbers */
} yk_recipe;

/* A data set is either the training part or the held-out part of the data at a path. It belongs to
 * no context, so you can use it with any context. Only one thread at a time may use it. */
typedef struct yk_dataset yk_dataset;

typedef enum yk_dataset_part {
    YK_PART_TRAINING = 0,
    /* The held-out data. If the path has no held-out part, this is all the data. In that case,
     * opening fails if Yoke has left out a file or folder that might be meant as the held-out
     * data. */
    YK_PART_TEST = 1,
} yk_dataset_part;

/* The integer type of the little-endian token ids in a file that does not state their type. */
typedef enum yk_token_type {
    /* Reads 16-bit ids, and refuses a file whose content does not look like such ids. */
    YK_TOKENS_DEFAULT = 0,
    YK_TOKENS_U16 = 1,
    YK_TOKENS_U32 = 2,
    YK_TOKENS_I32 = 3,
    YK_TOKENS_I64 = 4,
} yk_token_type;

/* Which axis holds the channels, in stored inputs that have four axes. A batch always has the shape
 * [N, C, H, W], whatever the file has. */
typedef enum yk_channel_axis {
    /* Infers the axis from the shape, and refuses a shape that could be read either way. */
    YK_CHANNELS_DEFAULT = 0,
    YK_CHANNELS_FIRST = 1,
    YK_CHANNELS_LAST = 2,
} yk_channel_axis;

typedef struct yk_dataset_options {
    size_t size;
    yk_dataset_part part; /* the part to open; default: the training part */
    /* Shuffles the samples in each epoch. The order depends only on the seed, the epoch and the
     * number of samples. By default, the samples come in the order of the files. */
    bool shuffle;
    /* The seed for that order, and for each sample's crop and flip. */
    uint64_t seed;
    const yk_transform *transform;
    /* A recipe to follow, from the training part or from a weight file. It supplies the channels,
     * the sizes and the normalisation wherever `transform` does not set them. A file of floats
     * takes nothing from a recipe that came from a folder of pictures.
     *
     * The recipe also gives each named class its label. In a test part, a class that the recipe
     * lacks is an error. In a training part, such a class takes the label of one of the recipe's
     * classes that the data lacks, and the other classes keep their labels. If the training part
     * has none of the recipe's classes, its classes are numbered afresh. */
    const yk_recipe *like;
    /* Numbers the classes afresh, whatever classes `like` has. Use it to train a new last layer. */
    bool own_classes;
    /* The number of tokens in each sample from a file of tokens. Default: 1024, or the whole file
     * if it is shorter. It does not affect a file that stores separate samples. */
    int64_t sequence_length;
    /* The number of threads that load batches ahead. It does not affect any value. Default: one
     * thread for each core, up to 16. */
    int32_t threads;
    /* Receives notices, such as the names of pictures that were skipped, together with the pointer
     * `user`. Yoke calls it before the opening call returns. By default, notices are dropped. */
    void (*on_notice)(void *user, const char *message);
    void *user;

    /* The path of the held-out data, which replaces any held-out part of the main path. Set at most
     * one of `test_path` and `test_fraction`. Give the same value, and the same seed, when you open
     * the training part and the test part. */
    const char *test_path;
    /* Holds out this fraction of the training samples. The fraction must be below 1, and `seed`
     * chooses the samples. */
    double test_fraction;
    yk_token_type token_type;
    yk_channel_axis channel_axis;
    /* Leaves out the pictures that cannot be read, with a notice for each. By default, such a
     * picture is an error. */
    bool skip_damaged;
    /* Treats each sub-folder of the path as a class, even a folder with a name such as "train". */
    bool no_parts;
    /* Uses the labels of tokens exactly as they are stored. By default, labels that equal their
     * tokens are shifted by one position, so that each label is the next token. */
    bool keep_labels;
    /* Finds the parts, tokens, labels and classes as release 1.0 did. Use it to resume a run that
     * was started with that release. */
    bool as_release_1;
} yk_dataset_options;

/* Opens one part of the data at a path. The path can be a folder of IDX files, a safetensors file
 * with `inputs` and `labels`, a folder of pictures with a sub-folder for each class, or a .bin or
 * .npy file of tokens. It can also be a folder that holds a training part and a held-out part of
 * one of those kinds.
 *
 * The call checks every number and decodes every picture. If the data is damaged, it fails with
 * YK_ERROR_INPUT, and the message names the file and the sample. It fails with the same status if
 * the path could be interpreted in several ways. On failure, *dataset is NULL.
 *
 * You must free the data set with yk_dataset_close. It keeps no pointer into the options. */
YK_API yk_status yk_dataset_open(const char *path, const yk_dataset_options *options,
                                 yk_dataset **dataset, yk_failure *failure);

/* Opens a list of picture files for prediction, and otherwise works like yk_dataset_open. The
 * result is a test part that holds these pictures, and all its labels are YK_IGNORED_LABEL. */
YK_API yk_status yk_dataset_open_pictures(const char *const *paths, size_t count,
                                          const yk_dataset_options *options, yk_dataset **dataset,
                                          yk_failure *failure);

/* Opens a data set without any file, in which every input and every label is 0. Use it to explain
 * or time a step. The shape [N, T] gives N sequences of tokens, with a label for each token. The
 * shape [N, C, H, W] gives N pictures. Any other shape fails with YK_ERROR_ARGUMENT. */
YK_API yk_status yk_dataset_open_blank(yk_shape shape, const yk_dataset_options *options,
                                       yk_dataset **dataset, yk_failure *failure);

/* Frees a data set. Passing NULL does nothing. */
YK_API void yk_dataset_close(yk_dataset *dataset);

/* Describes a data set. The library owns this struct, and a later release may append fields. */
typedef struct yk_dataset_info {
    int64_t samples;
    /* The number of named classes. If the classes have no names, it is the largest label or token
     * plus one. */
    int64_t classes;
    yk_shape sample_shape; /* such as [1, 28, 28] for MNIST, or [T] for tokens */
    yk_dtype input_type;   /* YK_F32, or YK_I32 for tokens */
    yk_shape label_shape;  /* a scalar, or [T] for tokens */
    bool has_test_part;    /* whether there is held-out data, whichever part this is */
    const yk_recipe *recipe;
    /* The names of this part and of the held-out part, for messages. Examples are "train/",
     * "val.bin" and "10% of the training data". */
    const char *part_name;
    const char *test_part_name; /* NULL if there is no held-out data */
    /* The type of the inputs or tokens in the file, such as "u16". It is NULL for picture files. */
    const char *stored_type;
    bool channels_last;  /* whether the file stores the channels in the last axis */
    bool labels_shifted; /* whether Yoke shifted labels that equal their tokens */
    /* The names of the files, folders and tensors that belong to neither part, and of the files
     * inside this part that are not samples. */
    const char *const *left_out;
    int64_t left_out_count;
    int64_t damaged; /* the number of pictures that `skip_damaged` left out */
    /* A hash of the part's samples and labels. It does not depend on where the files are stored. */
    uint64_t fingerprint;
    /* These describe sequences that are stored with their `lengths`, and the two numbers are 0 for
     * other data. Each batch is padded to one of at most eight lengths, which are in rising order.
     * The last is that of the longest sample, which is also the T of `sample_shape`. */
    int64_t shortest_sample;
    const int64_t *batch_lengths;
    int64_t batch_length_count;
} yk_dataset_info;

/* Describes the data set. The result is valid until the data set is closed. A NULL data set gives
 * NULL. */
YK_API const yk_dataset_info *yk_dataset_describe(const yk_dataset *dataset);

/* Checks that the data suits a model with this number of classes. It fails with YK_ERROR_INPUT, and
 * names the sample, if a label or a token is too large for that model. */
YK_API yk_status yk_dataset_check_labels(const yk_dataset *dataset, int64_t classes,
                                         yk_failure *failure);

/* One batch, as tensors of the open step. */
typedef struct yk_batch {
    yk_tensor inputs; /* [size, ...] */
    yk_tensor labels; /* i32 [size], or [size, T] */
    int64_t size;     /* the number of samples */
    int64_t labelled; /* the number of labels that are not YK_IGNORED_LABEL */
} yk_batch;

/* Returns the next `size` samples as inputs of the open step, and advances the position past them.
 * The last batch of an epoch may be smaller, and the position then moves to the start of the next
 * epoch.
 *
 * Sequences of unequal length are padded at their ends, with the token 0 and ignored labels, to the
 * shortest of the data set's `batch_lengths` that holds them all. The first batch of an epoch has
 * the longest of those lengths, and so has a smaller last batch of shuffled samples.
 *
 * If a file cannot be read, the step fails with YK_ERROR_INPUT. The batch's size is then 0, and the
 * position does not move. The same happens if the step had already failed. */
YK_API yk_batch yk_dataset_next(yk_dataset *dataset, yk_context *yk, int64_t size);

/* A position in a data set, which starts at {0, 0}. The position and the data set's options
 * together determine every batch that follows. */
typedef struct yk_dataset_position {
    int64_t epoch;
    int64_t sample; /* the number of samples that have been taken in this epoch */
} yk_dataset_position;

/* Returns the position of the next batch. Store it in a checkpoint to resume a run. */
YK_API yk_dataset_position yk_dataset_tell(const yk_dataset *dataset);

/* Moves to a position. It fails with YK_ERROR_ARGUMENT if the position is outside the data. */
YK_API yk_status yk_dataset_seek(yk_dataset *dataset, yk_dataset_position position,
                                 yk_failure *failure);

#endif
