/* The files beside published weights. The expected sizes follow timm's and transformers' rules. */
#include "support/scratch.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "formats/preprocessing.h"

#include <string.h>
#include <unistd.h>
#include <yoke/models.h>

#define CONFIG "config.json"
#define PROCESSOR "preprocessor_config.json"

/* Single quotes stand for double ones. */
static scratch_name write_json(const char *folder, const char *name, const char *json) {
    char content[512];
    size_t length = strlen(json);
    for (size_t i = 0; i < length; i++) {
        content[i] = (char)(json[i] == '\'' ? '"' : json[i]);
    }
    scratch_name file = scratch_file(folder, name);
    write_bytes(file.path, content, length);
    return file;
}

static void assert_states(const char *folder, const yk_transform *expected) {
    yk_transform t;
    yk_failure failure;
    if (preprocessing_read(folder, &t, &failure) != YK_OK) {
        fail_msg("%s", failure.message);
    }
    assert_int_equal(t.channels, expected->channels);
    assert_int_equal(t.resize, expected->resize);
    assert_int_equal(t.height, expected->height);
    assert_int_equal(t.width, expected->width);
    assert_close("mean", t.mean, expected->mean, 3, 1e-6);
    assert_close("deviation", t.deviation, expected->deviation, 3, 1e-6);
}

static void each_spelling_gives_its_sizes_and_normalisation(void **state) {
    static const struct {
        const char *name;
        const char *json;
        yk_transform expected;
    } cases[] = {
        {CONFIG,
         "{'architecture':'resnet18','pretrained_cfg':{'input_size':[3,224,224],'crop_pct':0.95,"
         "'test_input_size':[3,288,288],'mean':[0.1,0.2,0.3],'std':[0.4,0.5,0.6]}}",
         {0, 3, 235, 0, 224, 224, .mean = {0.1F, 0.2F, 0.3F}, .deviation = {0.4F, 0.5F, 0.6F}}},
        {CONFIG,
         "{'architecture':'resnet18','input_size':[1,28,28],'mean':[0.5],'std':[2]}",
         {0, 1, 32, 0, 28, 28, .mean = {0.5F, 0.5F, 0.5F}, .deviation = {2, 2, 2}}},
        {CONFIG, "{'model_type':'resnet','mean':120,'std':60}", {0}},
        {PROCESSOR,
         "{'size':224,'crop_pct':0.875,'image_mean':[0,0,1],'image_std':[1,2,3]}",
         {0, 0, 256, 0, 224, 224, .mean = {0, 0, 1}, .deviation = {1, 2, 3}}},
        {PROCESSOR,
         "{'size':{'shortest_edge':384},'crop_pct':0.875}",
         {.height = 384, .width = 384}},
        {PROCESSOR,
         "{'size':{'shortest_edge':40},'do_center_crop':true,'crop_size':{'height':32,'width':24}}",
         {.resize = 40, .height = 32, .width = 24}},
        {PROCESSOR,
         "{'size':{'height':8,'width':6},'do_center_crop':false,'crop_size':4,"
         "'do_normalize':false,'image_mean':0.5,'image_std':0.5}",
         {.height = 8, .width = 6, .deviation = {1, 1, 1}}},
        {PROCESSOR,
         "{'do_resize':false,'size':9,'do_rescale':false,'image_mean':51,'image_std':127.5}",
         {.mean = {0.2F, 0.2F, 0.2F}, .deviation = {0.5F, 0.5F, 0.5F}}},
        {PROCESSOR,
         "{'data_config':{'input_size':[3,8,8],'crop_pct':1,'mean':0,'std':3}}",
         {0, 3, 8, 0, 8, 8, .deviation = {3, 3, 3}}},
    };
    assert_states(*state, &(yk_transform){0});
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scratch_name file = write_json(*state, cases[i].name, cases[i].json);
        assert_states(*state, &cases[i].expected);
        assert_int_equal(unlink(file.path), 0);
    }
    write_json(*state, CONFIG, cases[0].json);
    write_json(*state, PROCESSOR, "{'image_mean':0,'image_std':2}");
    assert_states(*state, &(yk_transform){0, 3, 235, 0, 224, 224, .deviation = {2, 2, 2}});
}

static void a_wrong_field_is_refused_by_name(void **state) {
    static const char *const cases[][2] = {
        {"{'image_mean':[0.5,0.5],'image_std':1}", "\"image_mean\" must be one or three"},
        {"{'image_mean':0.5}", "\"image_std\" must be"},
        {"{'image_mean':0.5,'image_std':[1,0,1]}", "\"image_std\" must be"},
        {"{'do_normalize':'false'}", "\"do_normalize\" must be true or false"},
        {"{'size':'224'}", "\"size\" must be a size"},
        {"{'size':9000}", "limit of 8192"},
        {"{'size':224,'crop_pct':87.5}", "\"crop_pct\" must be"},
        {"{'input_size':[224,224]}", "[channels, height, width]"},
        {"[]", "not a JSON object"},
    };
    yk_failure failure;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scratch_name file = write_json(*state, PROCESSOR, cases[i][0]);
        assert_int_equal(preprocessing_read(*state, &(yk_transform){0}, &failure), YK_ERROR_INPUT);
        assert_contains(failure.message, file.path);
        assert_contains(failure.message, cases[i][1]);
    }
    assert_int_equal(truncate(scratch_file(*state, PROCESSOR).path, 16 * MIB + 1), 0);
    assert_int_equal(preprocessing_read(*state, &(yk_transform){0}, &failure), YK_ERROR_INPUT);
    assert_contains(failure.message, "limit of 16 MiB");
}

/* As in GPT2Config's attribute_map. */
static void gpt2s_config_may_use_the_names_of_other_models(void **state) {
    scratch_name file = write_json(*state, CONFIG,
                                   "{'hidden_size':24,'num_hidden_layers':2,'n_head':12,"
                                   "'num_attention_heads':3,'max_position_embeddings':40}");
    yk_gpt2_options o = {.size = sizeof o};
    assert_int_equal(yk_gpt2_read_config(file.path, &o, NULL), YK_OK);
    assert_true(o.width == 24 && o.layers == 2 && o.heads == 3 && o.positions == 40);
    yk_failure failure;
    write_json(*state, CONFIG, "{'n_embd':8,'num_attention_heads':0}");
    assert_int_equal(yk_gpt2_read_config(file.path, &o, &failure), YK_ERROR_INPUT);
    assert_contains(failure.message, "\"num_attention_heads\" is not a whole number");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(each_spelling_gives_its_sizes_and_normalisation),
        SCRATCH_TEST(a_wrong_field_is_refused_by_name),
        SCRATCH_TEST(gpt2s_config_may_use_the_names_of_other_models),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
