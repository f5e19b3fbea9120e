/* Which parts and classes a data path holds. Each test runs in its own folder. */
#include "support/data_parts.h"
#include "support/pictures.h"
#include "support/testing.h"
#include "support/token_files.h"

#include "base/numbers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRAINING(...) ((yk_dataset_options){.part = YK_PART_TRAINING, __VA_ARGS__})
#define HELD_OUT(...) ((yk_dataset_options){.part = YK_PART_TEST, __VA_ARGS__})

static const yk_dataset_options training = {.part = YK_PART_TRAINING};
static const yk_dataset_options held_out = {.part = YK_PART_TEST};

static int enter(void **state) {
    return scratch_create(state) || chdir(*state) || setenv("YOKE_CACHE_DIR", ".cache", 1);
}

static int leave(void **state) {
    return chdir("/") || scratch_remove(state);
}

static void put_part(const char *root, const char *part, const char *first, const char *second) {
    PUT(".", phrase_format("%s/%s/%s/1.png", root, part, first).text,
        phrase_format("%s/%s/%s/2.png", root, part, second).text);
}

static void assert_left_out(const char *path, yk_dataset_options options, const char *expected) {
    data_source source = open_source(path, options);
    text names = {0};
    for (int i = 0; i < source.left_out.count; i++) {
        text_add(&names, "%s%s", i ? " " : "", source.left_out.items[i]);
    }
    assert_string_equal(text_string(&names), expected);
    text_free(&names);
    source_close(&source);
}

static void folders_are_parts_under_their_usual_names(void **state) {
    (void)state;
    static const char *const names[][2] = {
        {"train", "dev"},
        {"Training", "evaluation"},
        {"seg_train", "seg_test"},
        {"train2017", "val2017"},
        {"trainset", "testset"},
        {"TrainData", "HeldOut"},
        {"training set", "hold-out"},
        {"seg_train/seg_train", "seg_test/seg_test"},
        {"train/images", "eval/images"},
        {"archive/train", "archive/VAL"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        phrase root = phrase_format("%zu", i);
        put_part(root.text, names[i][0], "a", "b");
        put_part(root.text, names[i][1], "b", "b");
        assert_part(root.text, training, phrase_format("%s/ a,b: 01", names[i][0]).text);
        assert_part(root.text, held_out, phrase_format("%s/ a,b: 11", names[i][1]).text);
        assert_left_out(root.text, training, "");
    }
    PUT("0", "test/a/1.png", "extra/a/1.png", "notes.txt", "train/a/Thumbs.db");
    assert_left_out("0", training, "extra/ test/ notes.txt train/a/Thumbs.db");
    PUT("2", "seg_pred/1.png");
    assert_left_out("2/", held_out, "seg_pred/");
}

static void training_data_is_not_scored_in_place_of_a_doubtful_part(void **state) {
    (void)state;
    put_part("flat", "train", "a", "b");
    assert_part("flat", held_out, "the training data in train/ a,b: 01");
    PUT("flat", "val/1.png");
    assert_left_out("flat", training, "val/");
    assert_contains(assert_source_refused("flat", held_out, "flat/val").message, "--val");
    assert_part("flat", HELD_OUT(.test_path = "flat/train"), "flat/train/ a,b: 01");

    put_part("odd", "train", "a", "b");
    put_part("odd", "kontrolle", "b", "b");
    assert_source_refused("odd", training, "--val");
    assert_part("odd", TRAINING(.test_path = "odd/kontrolle"), "train/ a,b: 01");
    assert_part("odd", HELD_OUT(.test_path = "odd/kontrolle"), "odd/kontrolle/ a,b: 11");

    put_part("twins", "lernen", "a", "b");
    put_part("twins", "pruefen", "a", "b");
    assert_source_refused("twins", training, "--data twins/lernen");
    assert_part("twins", TRAINING(.test_path = "twins/pruefen"), "lernen/ a,b: 01");
    put_part("voc", "test", "a", "b");
    put_part("voc", "trainval", "a", "b");
    assert_source_refused("voc", training, "--data voc/trainval");
    assert_part("twins", TRAINING(.no_parts = true), "twins/ lernen,pruefen: 0011");
}

static void a_held_out_folder_among_the_classes_is_no_class(void **state) {
    (void)state;
    PUT("d", "a/1.png", "b/1.png", "val/b/1.png");
    assert_part("d", training, "d/ a,b: 01");
    assert_part("d", held_out, "val/ a,b: 1");
    PUT("words", "invalid/1.png", "valid/1.png", "test_tube/1.png", "train/1.png");
    assert_source_refused("words", training, "--no-parts");
    PUT("two", "invalid/1.png", "valid/1.png");
    assert_part("two", training, "two/ invalid,valid: 01");
}

static void classes_beside_a_class_named_train_are_not_dropped(void **state) {
    (void)state;
    PUT("d", "bus/1.png", "car/1.png", "train/diesel/1.png", "train/steam/1.png");
    assert_contains(assert_source_refused("d", training, "\"bus\"").message, "--no-parts");
    assert_part("d", TRAINING(.no_parts = true), "d/ bus,car,train: 0122");
    assert_part("d/train", training, "d/train/ diesel,steam: 01");
    assert_part("d", TRAINING(.as_release_1 = true), "train/ diesel,steam: 01");
    PUT("e", "bus/1.png", "train/1.png", "train/steam/1.png", "test_tube/1.png");
    assert_part("e", training, "e/ bus,test_tube,train: 0122");
}

/* Two samples of one token each, whose labels are both `label`. */
static void write_part_file(const char *path, int32_t label) {
    if (name_has_ending(path, ".safetensors")) {
        write_samples(path, (float[]){0, 1}, YK_SHAPE(2, 1), (int32_t[]){label, label}, 2);
        return;
    }
    const char *header = "{'descr': '<u2', 'fortran_order': False, 'shape': (3,), }";
    write_tokens(path, (token_format){2, name_has_ending(path, ".npy") ? header : NULL},
                 (int32_t[]){label, label, label}, 3);
}

static void files_are_parts_under_their_usual_names(void **state) {
    (void)state;
    static const char *const names[][2] = {
        {"train.bin", "valid.bin"},
        {"train.bin", "test.bin"},
        {"train.npy", "dev.bin"},
        {"tiny_shakespeare_train.bin", "tiny_shakespeare_val.bin"},
        {"fineweb_train_000001.bin", "fineweb_val_000000.bin"},
        {"train.safetensors", "val.safetensors"},
        {"cifar-Train.safetensors", "cifar-Test.safetensors"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        phrase root = phrase_format("%zu", i);
        assert_int_equal(mkdir(root.text, 0700), 0);
        write_part_file(scratch_file(root.text, names[i][0]).path, 1);
        write_part_file(scratch_file(root.text, names[i][1]).path, 2);
        assert_part(root.text, TRAINING(.sequence_length = 1),
                    phrase_format("%s: 11", names[i][0]).text);
        assert_part(root.text, HELD_OUT(.sequence_length = 1),
                    phrase_format("%s: 22", names[i][1]).text);
    }
    write_part_file("0/test.bin", 3);
    write_bytes("0/meta.pkl", "", 0);
    assert_left_out("0", training, "meta.pkl test.bin");
    assert_left_out("0", TRAINING(.test_path = "0/test.bin"), "valid.bin meta.pkl");
    assert_part("0", HELD_OUT(.sequence_length = 1, .as_release_1 = true),
                "the training data in train.bin: 11");
    assert_int_equal(rename("1/test.bin", "1/other.bin"), 0);
    assert_contains(assert_source_refused("1", held_out, "other.bin").message, "--val");
    assert_int_equal(mkdir("repository", 0700), 0);
    assert_int_equal(rename("5", "repository/data"), 0);
    assert_part("repository", held_out, "data/val.safetensors: 22");
}

static void write_shard(const char *path, size_t bytes, const int32_t *ids, size_t count) {
    write_tokens(path, (token_format){bytes, .magic = bytes == 2 ? 20240520 : 20240801}, ids,
                 count);
}

static void shards_of_tokens_are_joined_in_the_order_of_their_numbers(void **state) {
    (void)state;
    write_shard("web_train_9.bin", 2, (int32_t[]){0, 1, 2, 3}, 4);
    write_shard("web_train_10.bin", 2, (int32_t[]){4}, 1);
    write_shard("web_train_11.bin", 2, (int32_t[]){5, 6, 7, 8, 9}, 5);
    write_shard("web_val_000.bin", 2, (int32_t[]){7}, 1);
    write_shard("web_val_001.bin", 2, (int32_t[]){8, 9}, 2);
    assert_part(".", TRAINING(.sequence_length = 1),
                "web_train_9.bin to web_train_11.bin: 123456789");
    assert_part(".", HELD_OUT(.sequence_length = 1), "web_val_000.bin to web_val_001.bin: 89");
    assert_part("web_train_9.bin", TRAINING(.sequence_length = 1), "web_train_9.bin: 123");
    assert_left_out(".", training, "");
    assert_left_out(".", TRAINING(.sequence_length = 1, .test_fraction = 0.5),
                    "web_val_000.bin web_val_001.bin");
    data_source source = open_source(".", TRAINING(.sequence_length = 3));
    int32_t ids[3];
    assert_int_equal(source.samples, 3);
    assert_int_equal(source_read_inputs(&source, 1, YK_I32, ids, NULL), YK_OK);
    assert_memory_equal(ids, ((int32_t[]){3, 4, 5}), sizeof ids);
    source_close(&source);

    write_shard("web_train_10.bin", 4, (int32_t[]){4}, 1);
    assert_source_refused(".", training, "web_train_10.bin has U32 [1], which cannot be joined");
    assert_int_equal(unlink("web_train_10.bin"), 0);
    assert_source_refused(".", training, "web_train_9.bin and web_train_11.bin");
}

static void only_files_that_are_numbered_as_shards_are_joined(void **state) {
    (void)state;
    static const char *const names[][2] = {
        {"train-00000-of-00002.safetensors", "train-00001-of-00002.safetensors"},
        {"gpt_1_train.bin", "gpt_2_train.bin"},
        {"train_v1.bin", "train_v2.bin"},
        {"train_16.bin", "train_32.bin"},
        {"train_1.bin", "train_2.npy"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        phrase root = phrase_format("%zu", i);
        assert_int_equal(mkdir(root.text, 0700), 0);
        write_part_file(scratch_file(root.text, names[i][0]).path, 1);
        write_part_file(scratch_file(root.text, names[i][1]).path, 2);
        if (i > 0) {
            assert_source_refused(root.text, training, "several files for training");
        }
    }
    assert_part("0", training, phrase_format("%s to %s: 1122", names[0][0], names[0][1]).text);
    write_samples(scratch_file("0", names[0][1]).path, (float[]){0, 1}, YK_SHAPE(2, 1),
                  (int32_t[]){1}, 1);
    assert_source_refused("0", training, "as many labels as samples");
}

static void parts_further_down_are_not_taken_for_one_class(void **state) {
    (void)state;
    put_part("deep/ILSVRC/Data/CLS-LOC", "train", "a", "b");
    assert_part("deep", training, "ILSVRC/Data/CLS-LOC/train/ a,b: 01");
    put_part("d/data", "train", "a", "b");
    put_part("d/data", "val", "b", "b");
    PUT("d", "data/cover.png");
    assert_part("d", held_out, "data/val/ a,b: 11");
    PUT("d", "samples/1.png");
    assert_source_refused("d", training, "--data d/data");
    assert_part("d", TRAINING(.no_parts = true), "d/ data,samples: 000001");
    PUT("kinds", "land/train/1.png", "land/bus/1.png", "sea/1.png");
    assert_part("kinds", training, "kinds/ land,sea: 001");
}

static void idx_files_are_parts_under_other_prefixes(void **state) {
    (void)state;
    write_idx("emnist-train-images-idx3-ubyte", 0x08, YK_SHAPE(1, 1, 1), "a", 1);
    write_idx("emnist-train-labels-idx1-ubyte", 0x08, YK_SHAPE(1), "\1", 1);
    write_idx("emnist-test-images-idx3-ubyte.gz", 0x08, YK_SHAPE(1, 1, 1), "a", 1);
    write_idx("emnist-test-labels-idx1-ubyte.gz", 0x08, YK_SHAPE(1), "\2", 1);
    assert_part(".", training, "emnist-train-images-idx3-ubyte: 1");
    assert_part(".", held_out, "emnist-test-images-idx3-ubyte.gz: 2");
    assert_left_out(".", training, "");
}

static void a_renamed_class_leaves_the_others_their_labels(void **state) {
    (void)state;
    const yk_recipe like = {.class_names = (const char *[]){"ant", "bee", "cat"},
                            .class_name_count = 3};
    PUT("d", "bee/1.png", "cat/1.png", "worker ant/1.png");
    text notices = {0};
    assert_part("d", TRAINING(.like = &like, .on_notice = keep_notice, .user = &notices),
                "d/ worker ant,bee,cat: 120");
    assert_contains(text_string(&notices), "\"worker ant\" takes the label of \"ant\"");
    text_free(&notices);
    assert_source_refused("d", HELD_OUT(.like = &like), "\"worker ant\"");
    PUT("d", "dog/1.png");
    assert_part("d", TRAINING(.like = &like), "d/ dog,bee,cat,worker ant: 1203");
}

#define COMPOSED "caf\xC3\xA9"
#define DECOMPOSED "cafe\xCC\x81"

static void a_class_is_the_same_in_either_unicode_form(void **state) {
    (void)state;
    PUT("d", "train/bar/1.png", "train/" COMPOSED "/1.png", "val/" DECOMPOSED "/1.png");
    assert_part("d", held_out, "val/ bar," COMPOSED ": 1");
    PUT("d", "train/" DECOMPOSED "/1.png");
    assert_part("d", training, "train/ bar," DECOMPOSED ": 011");
}

/* The header and the end stay whole. */
static void damage_in_the_middle(const char *path) {
    size_t bytes = 0;
    char *content = read_bytes(path, &bytes);
    content[bytes - 25] ^= 0x55;
    write_bytes(path, content, bytes);
    free(content);
}

static void all_damaged_pictures_are_listed_at_once_and_can_be_skipped(void **state) {
    (void)state;
    static const char *const damaged[] = {"d/train/a/2.png", "d/train/a/3.png", "d/train/b/2.png",
                                          "d/train/b/3.png", "d/val/b/2.png"};
    PUT("d", "train/a/1.png", "train/b/1.png", "val/b/1.png");
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
        damage_in_the_middle(put_picture(".", damaged[i], "rgb.png").path);
    }
    assert_int_equal(truncate(damaged[1], 0), 0);
    yk_failure failure = assert_source_refused("d", training, "5 pictures cannot be read");
    assert_contains(failure.message, "--skip-damaged");
    text notices = {0};
    yk_dataset_options skipping = {
        .on_notice = keep_notice, .user = &notices, .skip_damaged = true};
    assert_part("d", skipping, "train/ a,b: 01");
    skipping.part = YK_PART_TEST;
    assert_part("d", skipping, "val/ a,b: 1");
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
        assert_contains(failure.message, damaged[i]);
        assert_contains(text_string(&notices), damaged[i]);
    }
    text_free(&notices);
    assert_int_equal(unlink("d/val/b/1.png"), 0);
    assert_source_refused("d", HELD_OUT(.skip_damaged = true), "1 picture cannot be read");
}

static void a_picture_that_changes_after_it_was_cached_is_checked_again(void **state) {
    (void)state;
    enum { COUNT = 300, DAMAGED = 40 };
    size_t bytes = 0;
    char *content = read_bytes(put_picture(".", "d/a/0.png", "rgb.png").path, &bytes);
    for (int i = 1; i < COUNT; i++) {
        write_bytes(phrase_format("d/a/%d.png", i).text, content, bytes);
    }
    data_source first = open_source("d", training);
    assert_int_equal(scratch_count(".cache"), 1);
    data_source again = open_source("d", training);
    assert_int_equal(again.fingerprint, first.fingerprint);
    assert_int_equal(again.picture_sizes[COUNT - 1].width, 22);
    for (int i = 0; i < DAMAGED; i++) {
        write_bytes(phrase_format("d/a/%d.png", i).text, content, bytes / 2);
    }
    text notices = {0};
    assert_source_refused("d", TRAINING(.on_notice = keep_notice, .user = &notices),
                          "40 pictures cannot be read");
    for (int i = 0; i < DAMAGED; i++) {
        assert_contains(text_string(&notices), phrase_format("d/a/%d.png", i).text);
    }
    text_free(&notices);
    source_close(&first);
    source_close(&again);
    free(content);
}

/* A bit for each sample of the part, whose label is its number. */
static uint32_t samples_of(const char *path, yk_dataset_options options) {
    data_source source = open_source(path, options);
    uint32_t found = 0;
    for (int64_t sample = 0; sample < source.samples; sample++) {
        int32_t label = 0;
        assert_int_equal(source_read_labels(&source, sample, &label, NULL), YK_OK);
        found |= 1U << label;
    }
    assert_int_equal(__builtin_popcount(found), source.samples);
    source_close(&source);
    return found;
}

static void a_fraction_divides_every_kind_of_data_by_the_seed(void **state) {
    (void)state;
    enum { COUNT = 20 };
    int32_t numbers[COUNT + 1] = {1};
    uint8_t bytes[COUNT];
    for (int32_t i = 0; i < COUNT; i++) {
        numbers[i + 1] = i;
        bytes[i] = (uint8_t)i;
        PUT("pictures", phrase_format("%02d/1.png", i).text);
    }
    write_samples("samples", (float[COUNT]){0}, YK_SHAPE(COUNT, 1), numbers + 1, COUNT);
    write_tokens("tokens.bin", (token_format){2}, numbers, COUNT + 1);
    write_idx("train-images-idx3-ubyte", 0x08, YK_SHAPE(COUNT, 1, 1), bytes, COUNT);
    write_idx("train-labels-idx1-ubyte", 0x08, YK_SHAPE(COUNT), bytes, COUNT);
    static const char *const paths[] = {"pictures", "samples", "tokens.bin", "."};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        yk_dataset_options options = {.seed = 3, .sequence_length = 1, .test_fraction = 0.25};
        uint32_t trained = samples_of(paths[i], options);
        options.part = YK_PART_TEST;
        uint32_t held = samples_of(paths[i], options);
        assert_int_equal(__builtin_popcount(held), COUNT / 4);
        assert_int_equal(trained ^ held, (1U << COUNT) - 1);
        assert_int_equal(samples_of(scratch_file(*state, paths[i]).path, options), held);
        options.seed = 4;
        assert_int_not_equal(samples_of(paths[i], options), held);
        options.test_fraction = 0.001;
        assert_int_equal(__builtin_popcount(samples_of(paths[i], options)), 1);
    }
}

static uint64_t fingerprint_of(const char *path) {
    data_source source = open_source(path, training);
    uint64_t fingerprint = source.fingerprint;
    source_close(&source);
    return fingerprint;
}

static void the_fingerprint_depends_on_contents_and_not_on_places(void **state) {
    (void)state;
    PUT(".", "here/a/1.png", "here/b/1.png", "there/a/1.png", "there/b/1.png");
    assert_int_equal(fingerprint_of("here"), fingerprint_of("there"));
    put_picture(".", "there/b/1.png", "rgb.png");
    assert_int_not_equal(fingerprint_of("here"), fingerprint_of("there"));
    write_idx("train-labels-idx1-ubyte", 0x08, YK_SHAPE(1), "\1", 1);
    write_idx("train-images-idx3-ubyte", 0x08, YK_SHAPE(1, 1, 2), "ab", 2);
    uint64_t before = fingerprint_of(".");
    write_idx("train-images-idx3-ubyte", 0x08, YK_SHAPE(1, 1, 2), "ac", 2);
    assert_int_not_equal(fingerprint_of("."), before);
}

#define FOLDER_TEST(test) cmocka_unit_test_setup_teardown(test, enter, leave)

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_TEST(folders_are_parts_under_their_usual_names),
        FOLDER_TEST(training_data_is_not_scored_in_place_of_a_doubtful_part),
        FOLDER_TEST(a_held_out_folder_among_the_classes_is_no_class),
        FOLDER_TEST(classes_beside_a_class_named_train_are_not_dropped),
        FOLDER_TEST(files_are_parts_under_their_usual_names),
        FOLDER_TEST(shards_of_tokens_are_joined_in_the_order_of_their_numbers),
        FOLDER_TEST(only_files_that_are_numbered_as_shards_are_joined),
        FOLDER_TEST(parts_further_down_are_not_taken_for_one_class),
        FOLDER_TEST(idx_files_are_parts_under_other_prefixes),
        FOLDER_TEST(a_renamed_class_leaves_the_others_their_labels),
        FOLDER_TEST(a_class_is_the_same_in_either_unicode_form),
        FOLDER_TEST(all_damaged_pictures_are_listed_at_once_and_can_be_skipped),
        FOLDER_TEST(a_picture_that_changes_after_it_was_cached_is_checked_again),
        FOLDER_TEST(a_fraction_divides_every_kind_of_data_by_the_seed),
        FOLDER_TEST(the_fingerprint_depends_on_contents_and_not_on_places),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
