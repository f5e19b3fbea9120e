/* Order, position and batches, for any kind of data. */
#include <yoke/context.h>
#include <yoke/data.h>
#include <yoke/ops.h>

#include "base/numbers.h"
#include "base/options.h"
#include "base/random.h"
#include "base/shape.h"
#include "data/buckets.h"
#include "data/pixels.h"
#include "data/prefetch.h"
#include "data/transform.h"
#include "graph/handles.h"
#include "os/system.h"
#include "runtime/ranks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_MAX_THREADS = 16, MAX_THREADS = 256 };

/* Of batches of `size` places from `origin` on, this process reads `count` from `first`. */
typedef struct portion {
    int64_t origin;
    int64_t size;
    int64_t first;
    int64_t count;
} portion;

static const portion everything = {0, 1, 0, 1};

struct yk_dataset {
    data_source source;
    transform transform;
    buckets buckets; /* none unless the samples differ in length */
    yk_dataset_info info;
    yk_recipe recipe;
    yk_transform recipe_transform;
    phrase stored_type;
    uint64_t seed;
    yk_dataset_position position;

    /* A record is a sample's inputs and then its labels; they are numbered through the portion. */
    portion portion;
    prefetcher *records;
    size_t input_bytes;
    int64_t *order; /* the sample at each place; NULL without shuffling */
    uint64_t chance_key;
};

/* A record holds a sample's inputs, which may be bytes, and then its labels. */
static size_t label_offset(const yk_dataset *dataset) {
    return ROUND_UP(dataset->input_bytes, sizeof(int32_t));
}

/* Fisher and Yates. The bias of taking a remainder is below samples / 2^64. */
static void shuffle(int64_t *order, int64_t samples, uint64_t key) {
    for (int64_t place = 0; place < samples; place++) {
        order[place] = place;
    }
    for (uint64_t last = (uint64_t)samples - 1; last > 0; last--) {
        uint64_t other = random_bits(key, last) % (last + 1);
        int64_t swapped = order[last];
        order[last] = order[other];
        order[other] = swapped;
    }
}

static void begin_epoch(yk_dataset *dataset, int64_t epoch) {
    prefetch_stop(dataset->records);
    dataset->position = (yk_dataset_position){epoch, 0};
    dataset->portion = everything;
    dataset->chance_key = random_key(dataset->seed, "transform", (uint64_t)epoch, 0);
    if (dataset->order) {
        shuffle(dataset->order, dataset->info.samples,
                random_key(dataset->seed, "shuffle", (uint64_t)epoch, 0));
    }
}

static int64_t sample_at(const yk_dataset *dataset, int64_t place) {
    return dataset->order ? dataset->order[place] : place;
}

static int64_t place_of(const portion *p, int64_t number) {
    return p->origin + number / p->count * p->size + p->first + number % p->count;
}

static yk_status make_record(const void *user, int64_t number, void *made, yk_failure *failure) {
    const yk_dataset *dataset = user;
    int64_t place = place_of(&dataset->portion, number);
    if (place >= dataset->info.samples) {
        return YK_OK; /* the last batch is short, and has a portion of its own */
    }
    int64_t sample = sample_at(dataset, place);
    TRY(transform_read(&dataset->transform, &dataset->source, sample,
                       random_bits(dataset->chance_key, (uint64_t)sample), made, failure));
    void *labels = (uint8_t *)made + label_offset(dataset);
    return source_read_labels(&dataset->source, sample, labels, failure);
}

static void describe(yk_dataset *dataset) {
    const data_source *source = &dataset->source;
    dataset->recipe_transform = transform_without_chance(&dataset->transform);
    dataset->recipe =
        (yk_recipe){dataset->transform.shape, &dataset->recipe_transform,
                    (const char *const *)source->class_names.items, source->class_names.count};
    dataset->info = (yk_dataset_info){
        .samples = source->samples,
        .classes = MAX(source->class_names.count, (int64_t)source->largest.value + 1),
        .sample_shape = dataset->transform.shape,
        .input_type = source->input_type,
        .label_shape = source->label_shape,
        .has_test_part = source->test_part_name.length > 0,
        .recipe = &dataset->recipe,
        .part_name = text_string(&source->part_name),
        .test_part_name = source->test_part_name.length ? source->test_part_name.data : NULL,
        .stored_type = source_has_pictures(source) ? NULL : dataset->stored_type.text,
        .channels_last = source->channels_last,
        .labels_shifted = source->labels_shifted,
        .left_out = (const char *const *)source->left_out.items,
        .left_out_count = source->left_out.count,
        .damaged = source->damaged,
        .fingerprint = source->fingerprint,
        .shortest_sample = source->shortest,
        .batch_lengths = dataset->buckets.lengths,
        .batch_length_count = dataset->buckets.count};
    dataset->stored_type = phrase_format("%s", element_name(source->inputs.type));
    for (char *letter = dataset->stored_type.text; *letter; letter++) {
        *letter = (char)(*letter >= 'A' ? *letter - 'A' + 'a' : *letter);
    }
}

static yk_status prepare(yk_dataset *dataset, const source_request *request) {
    TRY(transform_choose(request, &dataset->source, &dataset->transform, request->failure));
    if (dataset->source.starts) {
        dataset->buckets = buckets_choose(&dataset->source);
    }
    describe(dataset);
    const yk_dataset_info *info = &dataset->info;
    dataset->seed = request->options.seed;
    dataset->input_bytes =
        (size_t)shape_elements(info->sample_shape) * dtype_size(dataset->transform.type);
    size_t label_bytes = (size_t)shape_elements(info->label_shape) * sizeof(int32_t);
    prefetch_spec spec = {.make = make_record,
                          .user = dataset,
                          .record_bytes = label_offset(dataset) + label_bytes,
                          .records = info->samples,
                          .threads = request->options.threads};
    spec.run = source_has_pictures(&dataset->source)
                   ? 1
                   : (int64_t)DIVIDE_UP(256 * KIB, spec.record_bytes);
    TRY(prefetch_create(&spec, &dataset->records, request->failure));
    if (request->options.shuffle) {
        dataset->order = calloc((size_t)info->samples, sizeof *dataset->order);
        TRY(dataset->order ? YK_OK : FAIL_HOST_MEMORY(request->failure));
    }
    begin_epoch(dataset, 0);
    return YK_OK;
}

/* NULL if they are all in range. */
static const char *find_option_fault(const yk_dataset_options *options) {
    if (!(options->test_fraction >= 0 && options->test_fraction < 1)) {
        return "the test fraction must be at least 0, and below 1";
    }
    if (options->test_fraction > 0 && options->test_path) {
        return "give either a test path or a test fraction";
    }
    if ((unsigned)options->token_type > YK_TOKENS_I64 ||
        (unsigned)options->channel_axis > YK_CHANNELS_LAST) {
        return "the token type or the channel axis is unknown";
    }
    return NULL;
}

static yk_status read_request(const char *call, const yk_dataset_options *options,
                              source_request *request) {
    yk_dataset_options *chosen = &request->options;
    OPTIONS_READ(*chosen, options);
    if (!request->path || (chosen->part != YK_PART_TRAINING && chosen->part != YK_PART_TEST)) {
        return FAIL(request->failure, YK_ERROR_ARGUMENT, "%s: %s", call,
                    request->path ? "the part is unknown" : "a path is missing");
    }
    if (chosen->sequence_length < 0 || chosen->threads < 0 || chosen->threads > MAX_THREADS) {
        return FAIL(request->failure, YK_ERROR_ARGUMENT,
                    "%s: the sequence length must not be negative, and the threads must be from 0 "
                    "to %d",
                    call, MAX_THREADS);
    }
    const char *fault = find_option_fault(chosen);
    if (fault) {
        return FAIL(request->failure, YK_ERROR_ARGUMENT, "%s: %s", call, fault);
    }
    if (chosen->threads == 0) {
        uint32_t cores = system_cores();
        chosen->threads = (int32_t)MIN(cores, DEFAULT_MAX_THREADS);
    }
    return YK_OK;
}

/* Gives a data set whose source has been opened, with that status, or frees it. */
static yk_status finish(yk_dataset *created, yk_status status, const source_request *request,
                        yk_dataset **dataset) {
    if (status == YK_OK) {
        status = prepare(created, request);
    }
    if (status != YK_OK) {
        yk_dataset_close(created);
        return status;
    }
    *dataset = created;
    return YK_OK;
}

/* Of the request's path, unless there are pictures. */
static yk_status create(const source_request *request, const char *const *pictures, size_t count,
                        yk_dataset **dataset) {
    yk_dataset *created = calloc(1, sizeof *created);
    if (!created) {
        return FAIL_HOST_MEMORY(request->failure);
    }
    yk_status status = pictures ? source_open_pictures(request, pictures, count, &created->source)
                                : source_open(request, &created->source);
    return finish(created, status, request, dataset);
}

yk_status yk_dataset_open_blank(yk_shape shape, const yk_dataset_options *options,
                                yk_dataset **dataset, yk_failure *failure) {
    *dataset = NULL;
    source_request request = {.path = "the blank batch", .failure = failure};
    TRY(read_request(__func__, options, &request));
    if (!shape_valid(shape) || (shape.rank != 2 && shape.rank != 4)) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "blank data must be [N, T] or [N, C, H, W], of a size that a tensor can have, "
                    "and not %s",
                    shape_phrase(shape).text);
    }
    yk_dataset *created = calloc(1, sizeof *created);
    if (!created) {
        return FAIL_HOST_MEMORY(failure);
    }
    created->source = source_blank(shape);
    return finish(created, YK_OK, &request, dataset);
}

yk_status yk_dataset_open(const char *path, const yk_dataset_options *options, yk_dataset **dataset,
                          yk_failure *failure) {
    *dataset = NULL;
    source_request request = {.path = path, .failure = failure};
    TRY(read_request(__func__, options, &request));
    return create(&request, NULL, 0, dataset);
}

yk_status yk_dataset_open_pictures(const char *const *paths, size_t count,
                                   const yk_dataset_options *options, yk_dataset **dataset,
                                   yk_failure *failure) {
    *dataset = NULL;
    bool complete = paths && count > 0;
    for (size_t i = 0; complete && i < count; i++) {
        complete = paths[i] != NULL;
    }
    source_request request = {.path = complete ? "the pictures" : NULL, .failure = failure};
    TRY(read_request(__func__, options, &request));
    request.options.part = YK_PART_TEST;
    return create(&request, paths, count, dataset);
}

void yk_dataset_close(yk_dataset *dataset) {
    if (dataset) {
        prefetch_free(dataset->records);
        source_close(&dataset->source);
        free(dataset->order);
        free(dataset);
    }
}

const yk_dataset_info *yk_dataset_describe(const yk_dataset *dataset) {
    return dataset ? &dataset->info : NULL;
}

yk_status yk_dataset_check_labels(const yk_dataset *dataset, int64_t classes, yk_failure *failure) {
    if (!dataset) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: the data set is NULL", __func__);
    }
    const data_source *source = &dataset->source;
    largest_value largest = source->largest;
    if (largest.value < classes) {
        return YK_OK;
    }
    const char *path =
        largest.array ? largest.array->input.path : source->pictures.items[largest.sample];
    const char *noun =
        largest.array == &source->inputs || source->labels_overlap ? "token" : "label";
    return FAIL(failure, YK_ERROR_INPUT,
                "%s: sample %" PRId64 " has the %s %" PRId32
                ", which is out of range for a model of %" PRId64
                " classes; these %ss need %" PRId64,
                path, largest.sample, noun, largest.value, classes, noun, dataset->info.classes);
}

/* A batch on its way into a step. */
typedef struct batch_rows {
    yk_dataset *dataset;
    graph *graph;
    int64_t size;
    yk_shape sample_shape; /* shorter than a record's, where that ends in padding */
    yk_shape label_shape;
    int64_t first; /* the place of the row at `inputs` */
    int64_t count; /* of the rows that were read */
    uint8_t *inputs;
    int32_t *labels; /* of the whole batch */
} batch_rows;

static void copy_record(void *user, int64_t number, const void *made) {
    const batch_rows *rows = user;
    const yk_dataset *dataset = rows->dataset;
    int64_t place = place_of(&dataset->portion, number);
    size_t input_bytes =
        (size_t)shape_elements(rows->sample_shape) * dtype_size(dataset->transform.type);
    int64_t labels = shape_elements(rows->label_shape);
    memcpy(rows->inputs + (size_t)(place - rows->first) * input_bytes, made, input_bytes);
    memcpy(rows->labels + (place - dataset->position.sample) * labels,
           (const uint8_t *)made + label_offset(dataset), (size_t)labels * sizeof *rows->labels);
}

/* Gives the number of the first record. */
static int64_t choose_portion(yk_dataset *dataset, int64_t size, int64_t first, int64_t count) {
    int64_t start = dataset->position.sample;
    portion wanted = count == size ? everything : (portion){start % size, size, first, count};
    if (memcmp(&wanted, &dataset->portion, sizeof wanted) != 0) {
        prefetch_stop(dataset->records);
        dataset->portion = wanted;
    }
    return start / wanted.size * wanted.count;
}

static bool fill_inputs(void *user, int64_t first, int64_t count, void *inputs) {
    batch_rows *rows = user;
    rows->first = rows->dataset->position.sample + first;
    rows->count = count;
    rows->inputs = inputs;
    int64_t number = choose_portion(rows->dataset, rows->size, first, count);
    yk_failure failure;
    yk_status status =
        prefetch_take(rows->dataset->records, number, count, copy_record, rows, &failure);
    if (status != YK_OK) {
        graph_fail(rows->graph, &failure);
    }
    return status == YK_OK;
}

static yk_status read_labels(const batch_rows *rows, int64_t row, yk_failure *failure) {
    const data_source *source = &rows->dataset->source;
    int64_t sample = sample_at(rows->dataset, rows->dataset->position.sample + row);
    int64_t width = shape_elements(rows->label_shape);
    int32_t *labels = rows->labels + row * width;
    return source->starts
               ? source_read_padded(source, &source->labels, sample, width, labels, failure)
               : source_read_labels(source, sample, labels, failure);
}

/* Every device counts the labels of the whole batch, so they are read for other ranks' rows too. */
static void read_other_labels(const batch_rows *rows) {
    const yk_dataset *dataset = rows->dataset;
    for (int64_t row = 0; row < rows->size && !graph_failed(rows->graph); row++) {
        int64_t place = dataset->position.sample + row;
        yk_failure failure;
        if ((place < rows->first || place >= rows->first + rows->count) &&
            read_labels(rows, row, &failure) != YK_OK) {
            graph_fail(rows->graph, &failure);
        }
    }
}

static yk_shape with_batch_axis(int64_t size, yk_shape sample) {
    yk_shape shape = {sample.rank + 1, {size}};
    memcpy(shape.dims + 1, sample.dims, (size_t)sample.rank * sizeof *shape.dims);
    return shape;
}

static void note_reading(const yk_dataset *dataset, yk_context *yk) {
    const yk_transform *t = &dataset->transform.chosen;
    const int64_t facts[] = {dataset->info.samples,
                             dataset->position.sample,
                             dataset->order != NULL,
                             t->resize,
                             t->padding,
                             t->random_crop,
                             t->flip};
    ranks_note_reading(yk, facts, sizeof facts);
    ranks_note_reading(yk, &dataset->info.fingerprint, sizeof dataset->info.fingerprint);
    ranks_note_reading(yk, t->mean, sizeof t->mean);
    ranks_note_reading(yk, t->deviation, sizeof t->deviation);
    ranks_note_reading(yk, &dataset->chance_key, sizeof dataset->chance_key);
}

static yk_tensor take_inputs(batch_rows *rows, yk_context *yk) {
    graph *g = call_begin(yk, "yk_dataset_next");
    if (!g) {
        return (yk_tensor){yk};
    }
    const transform *t = &rows->dataset->transform;
    int id = ranks_input_rows(yk, t->type, with_batch_axis(rows->size, rows->sample_shape),
                              fill_inputs, rows);
    return call_result(g, t->type == YK_U8 ? pixels_to_floats(g, id, t) : id);
}

/* An epoch opens at the full length, so that a run's first step is its largest: it shows whether
 * the run fits, and a placement that suits it suits every step. A short last batch of shuffled
 * samples has the full length too, or else it would double the number of plans as the epochs go by.
 */
static int64_t padded_length(const yk_dataset *dataset, int64_t size, bool is_short) {
    int64_t start = dataset->position.sample;
    if (start == 0 || (is_short && dataset->order)) {
        return dataset->info.sample_shape.dims[0];
    }
    int64_t longest = 0;
    for (int64_t place = start; place < start + size; place++) {
        int64_t length = source_length(&dataset->source, sample_at(dataset, place));
        longest = MAX(longest, length);
    }
    return buckets_fit(&dataset->buckets, longest);
}

static yk_batch take_batch(yk_dataset *dataset, yk_context *yk, int64_t wanted) {
    note_reading(dataset, yk);
    const yk_dataset_info *info = &dataset->info;
    int64_t size = MIN(wanted, info->samples - dataset->position.sample);
    batch_rows rows = {dataset, graph_of(yk), size, info->sample_shape, info->label_shape};
    if (dataset->buckets.count > 0) {
        rows.sample_shape = rows.label_shape =
            YK_SHAPE(padded_length(dataset, size, size < wanted));
    }
    rows.labels = calloc((size_t)size, (size_t)shape_elements(rows.label_shape) * sizeof(int32_t));
    if (!rows.labels) {
        graph_fail_memory(rows.graph);
        return (yk_batch){.inputs = {yk}, .labels = {yk}};
    }
    yk_shape label_shape = with_batch_axis(size, rows.label_shape);
    yk_batch batch = {0};
    batch.inputs = take_inputs(&rows, yk);
    read_other_labels(&rows);
    batch.labels = yk_input(yk, rows.labels, YK_I32, label_shape);
    batch.size = yk_tensor_shape(batch.labels).rank > 0 ? size : 0;
    int64_t labels = batch.size * shape_elements(rows.label_shape);
    for (int64_t i = 0; i < labels; i++) {
        batch.labelled += rows.labels[i] != YK_IGNORED_LABEL;
    }
    free(rows.labels);
    return batch;
}

yk_batch yk_dataset_next(yk_dataset *dataset, yk_context *yk, int64_t size) {
    if (!yk || !dataset || size < 1) {
        yk_tensor poisoned =
            yk_refuse(yk, dataset ? "yk_dataset_next: a batch must have at least one sample"
                                  : "yk_dataset_next: the data set is NULL");
        return (yk_batch){.inputs = poisoned, .labels = poisoned};
    }
    int64_t samples = dataset->info.samples;
    yk_batch batch = take_batch(dataset, yk, size);
    dataset->position.sample += batch.size;
    if (dataset->position.sample == samples) {
        begin_epoch(dataset, dataset->position.epoch + 1);
        if (yk_rank_count(yk) == 1) {
            /* If this cannot start, the next batch will say why. */
            prefetch_expect(dataset->records, 0, MIN(size, samples), NULL);
        }
    }
    return batch;
}

yk_dataset_position yk_dataset_tell(const yk_dataset *dataset) {
    return dataset ? dataset->position : (yk_dataset_position){0};
}

yk_status yk_dataset_seek(yk_dataset *dataset, yk_dataset_position position, yk_failure *failure) {
    if (!dataset) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: the data set is NULL", __func__);
    }
    if (position.epoch < 0 || position.epoch == INT64_MAX || position.sample < 0 ||
        position.sample >= dataset->info.samples) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "yk_dataset_seek: data of %" PRId64 " samples has no sample %" PRId64
                    " in epoch %" PRId64,
                    dataset->info.samples, position.sample, position.epoch);
    }
    if (position.epoch != dataset->position.epoch) {
        begin_epoch(dataset, position.epoch);
    }
    dataset->position = position;
    return YK_OK;
}
