/* Folders of pictures, as people have them. */
#include "support/contexts.h"
#include "support/data_parts.h"
#include "support/datasets.h"
#include "support/pictures.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <stdlib.h>
#include <unistd.h>

/* Gives, and checks, words such as "a,b: 001". Closes the data. */
static void assert_labels(yk_dataset *data, const char *expected) {
    const yk_dataset_info *info = yk_dataset_describe(data);
    assert_int_equal(info->classes, info->recipe->class_name_count);
    text words = {0};
    for (int64_t i = 0; i < info->classes; i++) {
        text_add(&words, "%s%s", info->recipe->class_names[i], i + 1 < info->classes ? "," : ": ");
    }
    yk_context *yk = open_devices(1, NULL);
    float *inputs = calloc((size_t)shape_elements(info->sample_shape), sizeof *inputs);
    for (int64_t i = 0; i < info->samples; i++) {
        int32_t label = 0;
        fetch_batch(data, yk, 1, inputs, &label);
        text_add(&words, "%d", label);
    }
    assert_string_equal(text_string(&words), expected);
    text_free(&words);
    free(inputs);
    yk_close(yk);
    yk_dataset_close(data);
}

static void classes_are_sorted_by_code_point_and_strays_are_passed_over(void **state) {
    PUT(*state, "été/un café.JPG", "b/1.jpeg", "b/trip/2.Png", "Z z/1.png", "10/1.png", "9/1.png");
    PUT(*state, ".hidden/1.png", "b/._1.jpeg", "__MACOSX/b/1.png", "b/@eaDir/1.png", ".DS_Store");
    PUT(*state, "9/Thumbs.db", "b/3.heic", "cover.png", "notes/read me.txt");
    assert_int_equal(symlink("9", scratch_file(*state, "linked").path), 0);
    text notices = {0};
    assert_labels(open_data(*state, YK_OPTIONS(yk_dataset_options, .on_notice = keep_notice,
                                               .user = &notices)),
                  "10,9,Z z,b,linked,été: 0123345");
    assert_contains(text_string(&notices), "passed over 6 ");
    assert_contains(text_string(&notices), "9/Thumbs.db");
    text_free(&notices);
}

static void a_test_part_is_labelled_by_the_training_classes(void **state) {
    PUT(*state, "train/a/1.png", "train/b/1.png", "train/c/1.png", "test/unlabelled.png");
    PUT(*state, "val/c/1.png", "val/c/2.png");
    assert_labels(open_part(*state, YK_PART_TRAINING), "a,b,c: 012");
    assert_labels(open_part(*state, YK_PART_TEST), "a,b,c: 22");
    PUT(*state, "val/B/1.png");
    assert_data_refused(*state, YK_PART_TEST, "val has the class \"B\"");
}

static void a_recipe_travels_with_the_weights(void **state) {
    PUT(*state, "old/a/1.png", "old/b \"é\"\\/1.png", "some/b \"é\"\\/1.png", "new/a/1.png",
        "new/x/1.png");
    const yk_transform chosen = {
        .channels = 1, .resize = 6, .height = 2, .flip = true, .mean = {0.1F}};
    yk_dataset *data =
        open_data(scratch_file(*state, "old").path, &(yk_dataset_options){.transform = &chosen});
    scratch_name saved = scratch_file(*state, "weights");
    yk_context *yk = open_devices(1, NULL);
    assert_ok(yk, yk_weights_save(
                      yk, saved.path,
                      YK_OPTIONS(yk_weights_options, .recipe = yk_dataset_describe(data)->recipe)));
    yk_close(yk);
    yk_dataset_close(data);

    yk_weights *weights = NULL;
    assert_int_equal(yk_weights_open(saved.path, &weights, NULL), YK_OK);
    yk_dataset_options like = {.like = yk_weights_describe(weights)->recipe};
    data = open_data(scratch_file(*state, "some").path, &like);
    const yk_recipe *kept = yk_dataset_describe(data)->recipe;
    assert_true(shape_equal(kept->sample_shape, YK_SHAPE(1, 2, 2)));
    assert_true(kept->transform->resize == 6 && kept->transform->mean[0] == 0.1F &&
                !like.like->transform->flip);
    assert_labels(data, "a,b \"é\"\\: 1");
    assert_labels(open_data(scratch_file(*state, "new").path, &like), "a,x: 01");
    like.own_classes = true;
    like.transform = YK_OPTIONS(yk_transform, .height = 7);
    data = open_data(scratch_file(*state, "some").path, &like);
    assert_true(shape_equal(yk_dataset_describe(data)->sample_shape, YK_SHAPE(1, 7, 7)));
    assert_labels(data, "b \"é\"\\: 0");

    scratch_name floats = scratch_file(*state, "floats");
    const float prepared[] = {-1, 0, 2};
    write_samples(floats.path, prepared, YK_SHAPE(1, 3, 1, 1), (int32_t[]){0}, 1);
    data = open_data(floats.path, &(yk_dataset_options){.like = like.like});
    assert_true(shape_equal(yk_dataset_describe(data)->sample_shape, YK_SHAPE(3, 1, 1)));
    assert_true(yk_dataset_describe(data)->recipe->transform->mean[0] == 0);
    yk_dataset_close(data);
    yk_weights_close(weights);
}

static void assert_default_shape(const char *folder, yk_shape expected) {
    yk_dataset *data = open_part(folder, YK_PART_TRAINING);
    assert_true(shape_equal(yk_dataset_describe(data)->sample_shape, expected));
    yk_dataset_close(data);
}

static void pictures_keep_their_size_only_if_it_is_small_and_the_same(void **state) {
    put_picture(*state, "a/1.png", "photograph.png");
    assert_default_shape(*state, YK_SHAPE(3, 224, 224));
    PUT(*state, "a/1.png", "a/3.png");
    assert_default_shape(*state, YK_SHAPE(3, 4, 5));
    put_picture(*state, "a/2.png", "rgb.jpg");
    assert_default_shape(*state, YK_SHAPE(3, 224, 224));
}

static void the_first_unreadable_picture_is_named_whichever_thread_meets_it(void **state) {
    enum { COUNT = 60, FIRST_BAD = 31 };
    scratch_name names[COUNT];
    for (int i = 0; i < COUNT; i++) {
        names[i] = put_picture(*state, phrase_format("a/%02d.png", i).text, "rgb.png");
    }
    yk_dataset *data = open_data(*state, YK_OPTIONS(yk_dataset_options, .threads = 8));
    for (int i = FIRST_BAD; i < COUNT; i++) {
        assert_int_equal(truncate(names[i].path, 200), 0);
    }
    yk_context *yk = open_devices(1, NULL);
    float *inputs = calloc(COUNT, sizeof(float[3][13][22]));
    fetch_batch(data, yk, 30, inputs, (int32_t[COUNT]){0});
    assert_batch_refused(data, yk, 30, names[FIRST_BAD].path);
    free(inputs);
    yk_close(yk);
    yk_dataset_close(data);
    assert_data_refused(*state, YK_PART_TRAINING, names[FIRST_BAD].path);
}

static void folders_that_cannot_be_data_are_refused(void **state) {
    PUT(*state, "flat/1.png", "latin/caf\xE9/1.png", "loop/a/1.png", "broken/a/1.png");
    assert_int_equal(symlink(".", scratch_file(*state, "loop/a/again").path), 0);
    assert_int_equal(symlink("gone", scratch_file(*state, "broken/a/2.png").path), 0);
    static const char *const cases[][2] = {{"flat", "a sub-folder of pictures"},
                                           {"latin", "is not UTF-8"},
                                           {"loop", "16 folders deep"},
                                           {"broken", "2.png: No such file"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_data_refused(scratch_file(*state, cases[i][0]).path, YK_PART_TRAINING, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(classes_are_sorted_by_code_point_and_strays_are_passed_over),
        SCRATCH_TEST(a_test_part_is_labelled_by_the_training_classes),
        SCRATCH_TEST(a_recipe_travels_with_the_weights),
        SCRATCH_TEST(pictures_keep_their_size_only_if_it_is_small_and_the_same),
        SCRATCH_TEST(the_first_unreadable_picture_is_named_whichever_thread_meets_it),
        SCRATCH_TEST(folders_that_cannot_be_data_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
