/* Sequences of unequal length: their batches, and what the command makes of them. */
#include "support/command_runs.h"
#include "support/data_parts.h"
#include "support/datasets.h"
#include "support/token_files.h"

#include "base/numbers.h"
#include "base/random.h"
#include "base/shape.h"

#include <math.h>
#include <stdlib.h>

enum { NONE = YK_IGNORED_LABEL, MANY = 301, LONGEST = 1000, BATCH = 4, VOCABULARY = 7 };

/* A sample's first token is its number. Its second half is the answer. */
static int32_t token_at(int32_t sample, int64_t place) {
    return place == 0 ? sample : (int32_t)((sample + place * place) % VOCABULARY);
}

static int32_t next_label(int32_t sample, int64_t place, int32_t length) {
    return place + 1 < length && 2 * (place + 1) >= length ? token_at(sample, place + 1) : NONE;
}

/* Writes the samples from `first` up to `end`, with labels that equal their tokens. */
static void write_answers(const char *path, const int32_t *lengths, int32_t first, int32_t end) {
    int32_t *ids = calloc((size_t)end * LONGEST, sizeof *ids);
    int32_t *labels = calloc((size_t)end * LONGEST, sizeof *labels);
    size_t count = 0;
    for (int32_t sample = first; sample < end; sample++) {
        for (int32_t place = 0; place < lengths[sample]; place++, count++) {
            ids[count] = token_at(sample, place);
            labels[count] = 2 * place >= lengths[sample] ? ids[count] : NONE;
        }
    }
    write_sequences(path, ids, labels, count, lengths + first, (size_t)(end - first));
    free(ids);
    free(labels);
}

/* Most are short, a few are long, and one is far longer than the rest. */
static void draw_lengths(int32_t lengths[MANY]) {
    for (int i = 0; i < MANY; i++) {
        lengths[i] = (int32_t)(2 + 300 * pow(random_uniform(21, (uint64_t)i), 4));
    }
    lengths[MANY / 2] = LONGEST;
}

typedef struct epoch_record {
    int seen[MANY];
    int64_t padded_tokens;
    int64_t needed_tokens; /* if each batch were as long as its longest sample */
    bool shapes[BATCH + 1][LONGEST + 1];
} epoch_record;

/* Checks every token and label of the rest of an epoch. */
static void read_epoch(yk_dataset *data, yk_context *yk, const int32_t *lengths,
                       epoch_record *record) {
    const yk_dataset_info *info = yk_dataset_describe(data);
    int32_t ids[BATCH * LONGEST];
    int32_t labels[BATCH * LONGEST];
    do {
        bool is_first = yk_dataset_tell(data).sample == 0;
        yk_step_begin(yk);
        yk_batch batch = yk_dataset_next(data, yk, BATCH);
        int64_t width = yk_tensor_shape(batch.inputs).dims[1];
        assert_true(shape_equal(yk_tensor_shape(batch.labels), YK_SHAPE(batch.size, width)));
        assert_true(!is_first || width == info->sample_shape.dims[0]);
        yk_fetch(batch.inputs, ids, (size_t)(batch.size * width) * sizeof *ids);
        yk_fetch(batch.labels, labels, (size_t)(batch.size * width) * sizeof *labels);
        assert_ok(yk, yk_step_end(yk));
        int64_t labelled = 0;
        int64_t longest = 0;
        for (int64_t i = 0; i < batch.size * width; i++) {
            int64_t place = i % width;
            int32_t sample = ids[i - place];
            assert_in_range(sample, 0, MANY - 1);
            longest = MAX(longest, lengths[sample]);
            assert_int_equal(ids[i], place < lengths[sample] ? token_at(sample, place) : 0);
            assert_int_equal(labels[i], next_label(sample, place, lengths[sample]));
            labelled += labels[i] != NONE;
            record->seen[sample] += place == 0;
        }
        assert_int_equal(batch.labelled, labelled);
        assert_true(longest <= width);
        record->needed_tokens += batch.size * longest;
        record->padded_tokens += batch.size * width;
        record->shapes[batch.size][width] = true;
    } while (yk_dataset_tell(data).sample > 0);
}

static void shuffled_epochs_give_each_sample_whole_in_few_shapes(void **state) {
    enum { EPOCHS = 6 };
    int32_t lengths[MANY];
    draw_lengths(lengths);
    scratch_name file = scratch_file(*state, "answers");
    write_answers(file.path, lengths, 0, MANY);
    yk_dataset *data = open_data(file.path, YK_OPTIONS(yk_dataset_options, .shuffle = true));
    const yk_dataset_info *info = yk_dataset_describe(data);
    assert_int_equal(info->shortest_sample, 2);
    assert_int_equal(info->batch_length_count, 8);
    assert_int_equal(info->batch_lengths[7], LONGEST);
    yk_context *yk = open_devices(3, NULL);
    epoch_record record = {0};
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        read_epoch(data, yk, lengths, &record);
    }
    int shapes = 0;
    for (int width = 0; width <= LONGEST; width++) {
        shapes += record.shapes[BATCH][width] + record.shapes[MANY % BATCH][width];
    }
    assert_int_equal(shapes, 9);
    for (int sample = 0; sample < MANY; sample++) {
        assert_int_equal(record.seen[sample], EPOCHS);
    }
    /* The first and the last batch of an epoch have the full length. */
    int64_t at_full_length = (int64_t)EPOCHS * (BATCH + MANY % BATCH) * LONGEST;
    assert_true(record.padded_tokens - at_full_length < record.needed_tokens * 5 / 4);
    yk_close(yk);
    yk_dataset_close(data);
}

static void a_fraction_of_shards_divides_the_samples(void **state) {
    int32_t lengths[MANY];
    draw_lengths(lengths);
    write_answers(scratch_file(*state, "train-0.safetensors").path, lengths, 0, 100);
    write_answers(scratch_file(*state, "train-1.safetensors").path, lengths, 100, MANY);
    yk_context *yk = open_devices(1, NULL);
    epoch_record record = {0};
    int with_the_longest = 0;
    for (yk_dataset_part part = YK_PART_TRAINING; part <= YK_PART_TEST; part++) {
        yk_dataset *data =
            open_data(*state, YK_OPTIONS(yk_dataset_options, .part = part, .test_fraction = 0.1));
        assert_int_equal(yk_dataset_describe(data)->samples, part == YK_PART_TEST ? 30 : MANY - 30);
        with_the_longest += yk_dataset_describe(data)->sample_shape.dims[0] == LONGEST;
        read_epoch(data, yk, lengths, &record);
        yk_dataset_close(data);
    }
    assert_int_equal(with_the_longest, 1);
    for (int sample = 0; sample < MANY; sample++) {
        assert_int_equal(record.seen[sample], 1);
    }
    yk_close(yk);
}

static uint64_t fingerprint_of(const char *path) {
    data_source source = open_source(path, (yk_dataset_options){0});
    uint64_t fingerprint = source.fingerprint;
    source_close(&source);
    return fingerprint;
}

static void labels_may_be_the_next_tokens_and_a_stream_needs_none(void **state) {
    const int32_t stored[] = {5, 6, 7, 8, 9};
    const int32_t next[] = {NONE, 1, 8, 9, 2};
    scratch_name file = scratch_file(*state, "tokens");
    yk_context *yk = open_devices(2, NULL);
    int32_t ids[6];
    int32_t labels[6];
    write_sequences(file.path, stored, next, 5, (int32_t[]){2, 3}, 2);
    yk_dataset *data = open_part(file.path, YK_PART_TRAINING);
    assert_int_equal(fetch_batch(data, yk, 2, ids, labels).labelled, 4);
    assert_memory_equal(ids, ((int32_t[]){5, 6, 0, 7, 8, 9}), sizeof ids);
    assert_memory_equal(labels, ((int32_t[]){NONE, 1, NONE, 8, 9, 2}), sizeof labels);
    uint64_t fingerprint = yk_dataset_describe(data)->fingerprint;
    yk_dataset_close(data);
    write_sequences(file.path, stored, next, 5, (int32_t[]){3, 2}, 2);
    assert_true(fingerprint_of(file.path) != fingerprint);

    write_sequences(file.path, stored, NULL, 5, NULL, 0);
    data = open_data(file.path, YK_OPTIONS(yk_dataset_options, .sequence_length = 2));
    assert_int_equal(yk_dataset_describe(data)->batch_length_count, 0);
    assert_int_equal(fetch_batch(data, yk, 3, ids, labels).size, 2);
    assert_memory_equal(ids, stored, 4 * sizeof *ids);
    assert_memory_equal(labels, stored + 1, 4 * sizeof *labels);
    yk_dataset_close(data);
    yk_close(yk);
}

static void lengths_that_do_not_suit_the_tokens_are_refused(void **state) {
    static const struct {
        int32_t ids[4];
        int32_t lengths[2];
        const char *words;
    } cases[] = {
        {{1, 2, 3, 4}, {2, 3}, "add up to 5, but the file has 4 tokens"},
        {{1, 2, 3, 4}, {2, 1}, "add up to 3"},
        {{1, 2, 3, 4}, {4, 0}, "sample 1 has the length 0"},
        {{1, 2, 3, 4}, {-1, 5}, "sample 0 has the length -1"},
        {{1, 2, 3, 4}, {INT32_MAX, 1}, "from 1 to 16777216"},
        {{1, -2, 3, 4}, {1, 3}, "sample 1 has the label -2"},
    };
    scratch_name file = scratch_file(*state, "train-0.safetensors");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_sequences(file.path, cases[i].ids, cases[i].ids, 4, cases[i].lengths, 2);
        assert_data_refused(file.path, YK_PART_TRAINING, cases[i].words);
    }
    const int32_t *ids = cases[0].ids;
    write_sequences(file.path, ids, ids, 4, NULL, 0);
    assert_data_refused(file.path, YK_PART_TRAINING, "need the tensor \"lengths\"");
    write_sequences(file.path, ids, NULL, 4, (int32_t[]){4}, 1);
    assert_data_refused(file.path, YK_PART_TRAINING, "no tensor \"labels\"");
    write_sequences(file.path, ids, ids, 4, ids, 0);
    assert_data_refused(file.path, YK_PART_TRAINING, "\"lengths\" is I32 [0]");

    /* Together, these shards have as many tokens as their lengths say. */
    scratch_name second = scratch_file(*state, "train-1.safetensors");
    write_sequences(file.path, ids, ids, 4, cases[0].lengths, 2);
    write_sequences(second.path, ids, ids, 4, cases[1].lengths, 2);
    assert_data_refused(*state, YK_PART_TRAINING, "train-0.safetensors: the lengths add up to 5");
    write_sequences(file.path, ids, ids, 4, (int32_t[]){4}, 1);
    write_sequences(second.path, ids, ids, 4, NULL, 0);
    assert_data_refused(*state, YK_PART_TRAINING, "the shards must be of one kind");
}

#define GPT2 "gpt2 --layers 1 --heads 1 --width 4 --classes 7 --batch 2"

static const int32_t few[] = {4, 9, 3, 12, 19, 5, 2};

/* The loss is worked out from the logits, which the file has for the whole of each sample. */
static void the_score_is_a_mean_over_the_tokens_of_the_answers(void **state) {
    enum { COUNT = COUNT_OF(few), WIDTH = 19 };
    write_answers(scratch_file(*state, "few").path, few, 0, COUNT);
    run_well(*state, "train " GPT2 " --data few --positions 19 --steps 1 --lr 0.5 --save w --json");
    json_t *events = process_events(*state, "eval " GPT2 " --data few --init w --logits z --json");
    float logits[COUNT][WIDTH][VOCABULARY];
    read_tensor(*state, "z", "logits", YK_SHAPE(COUNT, WIDTH, VOCABULARY), &logits[0][0][0]);
    double loss = 0;
    double hits = 0;
    double labelled = 0;
    for (int32_t i = 0; i < COUNT * WIDTH; i++) {
        const float *row = logits[i / WIDTH][i % WIDTH];
        int32_t label = next_label(i / WIDTH, i % WIDTH, few[i / WIDTH]);
        double sum = 0;
        int best = 0;
        for (int token = 0; token < VOCABULARY; token++) {
            sum += exp((double)row[token]);
            best = row[token] > row[best] ? token : best;
        }
        loss += label == NONE ? 0 : log(sum) - row[label];
        hits += best == label;
        labelled += label != NONE;
    }
    const json_t *done = json_array_get(events, 0);
    assert_true(fabs(number(done, "loss") - loss / labelled) < 1e-5);
    assert_true(hits > 0 && fabs(number(done, "accuracy") - hits / labelled) < 1e-9);
    assert_true(logits[2][16][0] == 0); /* that batch has 16 positions */
    json_decref(events);
}

static void a_resumed_run_goes_on_bit_for_bit(void **state) {
    write_answers(scratch_file(*state, "few").path, few, 0, COUNT_OF(few));
#define RUN "train " GPT2 " --data few --positions 19 --dropout 0.1 --json"
    run_well(*state, RUN " --steps 7 --save whole");
    run_well(*state, RUN " --steps 2 --checkpoint run");
    run_well(*state, RUN " --steps 7 --resume run --save resumed");
    assert_true(
        same_bytes(scratch_file(*state, "whole").path, scratch_file(*state, "resumed").path));
}

static void samples_must_fit_the_model_in_both_parts(void **state) {
    write_answers(scratch_file(*state, "short").path, few, 0, 4);
    write_answers(scratch_file(*state, "long").path, few, 4, COUNT_OF(few));
#define PARTS GPT2 " --data short --val long"
    assert_fails(*state, "train " PARTS " --positions 16" SAVING, 2,
                 "long has a sample of 19 tokens, but the model's positions end at 16");
    assert_fails(*state, "train " PARTS " --sequence 10" SAVING, 2,
                 "short has a sample of 12 tokens, but --sequence allows 10");
    process_result result =
        process_run(*state, "explain " PARTS " --imagine h100", (process_options){0});
    assert_int_equal(result.status, 0);
    assert_contains(result.output, "short: 4 samples of 3 to 12 tokens");
    assert_contains(result.output, "padded to 16 or 19 tokens\n");
}

int main(void) {
    name_test_device();
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(shuffled_epochs_give_each_sample_whole_in_few_shapes),
        SCRATCH_TEST(a_fraction_of_shards_divides_the_samples),
        SCRATCH_TEST(labels_may_be_the_next_tokens_and_a_stream_needs_none),
        SCRATCH_TEST(lengths_that_do_not_suit_the_tokens_are_refused),
        COMMAND_TEST(the_score_is_a_mean_over_the_tokens_of_the_answers),
        COMMAND_TEST(a_resumed_run_goes_on_bit_for_bit),
        COMMAND_TEST(samples_must_fit_the_model_in_both_parts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
