/* yoke tune and its profiles, through the command. Which setting wins depends on timing, so the
 * tests of what a profile does write their own. */
#include "support/command_runs.h"

#include "base/numbers.h"
#include "devices/host_import.h"
#include "devices/profile.h"
#include "devices/survey.h"
#include "kernels/knobs.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* On one lavapipe thread, the knob "product" splits its longest sum into 8 parts and not 17, which
 * changes the rounding. With more threads or a shorter sum, both may have the same parts. */
#define TRAIN "train mlp --data data.safetensors --hidden 2200 --batch 10 --optimizer sgd --lr 0.1"

static int make_profile_folder(void **state) {
    int result = make_folder(state);
    return result ? result : setenv("YOKE_PROFILE_DIR", scratch_file(*state, "profiles").path, 1);
}
#define PROFILE_TEST(test) \
    cmocka_unit_test_setup_teardown(test, make_profile_folder, scratch_remove)

static hal_info tested_device(void) {
    yk_device_list *list;
    assert_int_equal(yk_device_list_open(test_device(), &list, NULL), YK_OK);
    hal_info info = list->inventory.devices[list->selection.chosen[0]];
    yk_device_list_close(list);
    return info;
}

/* Gives the file. */
static profile write_profile(const hal_info *device) {
    uint8_t settings[KNOB_COUNT] = {[KNOB_PRODUCT] = (uint8_t)knob_find(KNOB_PRODUCT, "shared")};
    assert_int_equal(profile_write(device, settings, NULL), YK_OK);
    profile written;
    profile_read(device, &written);
    return written;
}

static process_result run(const char *folder, const char *line) {
    process_result result = process_run(folder, line, (process_options){0});
    assert_int_equal(result.status, 0);
    return result;
}

static void assert_listed(const char *folder, const char *state, const char *settings) {
    json_t *devices = process_events(folder, "devices --json");
    const json_t *listed = json_object_get(find_by_field(devices, "id", test_device()), "profile");
    assert_string_equal(string(listed, "state"), state);
    assert_field(listed, "settings", settings);
    json_decref(devices);
}

static bool same_files(const char *folder, const char *name, const char *other_name) {
    return same_bytes(scratch_file(folder, name).path, scratch_file(folder, other_name).path);
}

static void tuning_a_knob_checks_each_setting_and_keeps_the_other_knobs(void **state) {
    hal_info device = tested_device();
    profile before = write_profile(&device);
    json_t *events = process_events(*state, "tune attention --json");
    const char *chosen = NULL;
    uint32_t row = 0;
    for (; knob_setting(KNOB_ATTENTION, row); row++) {
        const json_t *event = json_array_get(events, row);
        assert_string_equal(string(event, "setting"), knob_setting(KNOB_ATTENTION, row));
        assert_null(json_object_get(event, "message"));
        assert_true(row == 0 ? number(event, "speed") == 1 : number(event, "speed") > 0);
        if (json_is_true(json_object_get(event, "chosen"))) {
            assert_null(chosen);
            assert_true(number(event, "speed") >= 1);
            chosen = knob_setting(KNOB_ATTENTION, row);
        }
    }
    assert_non_null(chosen);
    assert_int_equal(json_array_size(events), row + 1);
    assert_string_equal(string(json_array_get(events, row), "path"), before.path);
    phrase more = phrase_format(",\"attention\":\"%s\"", chosen);
    bool stayed = chosen == knob_setting(KNOB_ATTENTION, 0);
    assert_listed(*state, "in_use",
                  phrase_format("{\"product\":\"shared\"%s}", stayed ? "" : more.text).text);
    json_decref(events);
}

static void runs_use_the_profile_and_repeat_unless_a_style_is_forced(void **state) {
    hal_info device = tested_device();
    if (device.type != YK_DEVICE_CPU || !strstr(device.driver, "llvmpipe")) {
        skip();
    }
    assert_listed(*state, "absent", "{}");
    run(*state, TRAIN " --steps 3 --save untuned");
    write_profile(&device);
    assert_contains(run(*state, "devices").output, "is in use, with product shared");
    assert_contains(run(*state, "explain mlp --data data.safetensors").output,
                    "profile or its first-use check: product shared");
    run(*state, TRAIN " --steps 3 --save tuned");
    run(*state, TRAIN " --steps 3 --save again");
    run(*state, TRAIN " --steps 3 --save forced --kernels register");
    assert_false(same_files(*state, "untuned", "tuned"));
    assert_true(same_files(*state, "tuned", "again"));
    assert_true(same_files(*state, "untuned", "forced"));
}

static void a_run_resumes_with_its_own_settings_whatever_the_profile_says(void **state) {
    run(*state, TRAIN " --steps 3 --save untuned");
    run(*state, TRAIN " --steps 1 --checkpoint before");
    hal_info device = tested_device();
    profile written = write_profile(&device);
    run(*state, TRAIN " --steps 3 --save tuned");
    run(*state, TRAIN " --steps 1 --checkpoint after");
    assert_contains(run(*state, TRAIN " --steps 3 --resume before --save resumed").errors,
                    "keeps the kernel settings of its checkpoint");
    assert_true(same_files(*state, "untuned", "resumed"));
    assert_int_equal(unlink(written.path), 0);
    run(*state, TRAIN " --steps 3 --resume after --save resumed");
    assert_true(same_files(*state, "tuned", "resumed"));
}

static void assert_warned_and_untuned(const char *folder, const char *path, const char *warning) {
    process_result result = run(folder, TRAIN " --steps 3 --save warned");
    assert_contains(result.errors, path);
    assert_contains(result.errors, warning);
    assert_contains(result.errors, "run yoke tune again");
    assert_true(same_files(folder, "untuned", "warned"));
}

static void a_stale_or_damaged_profile_gives_a_warning_and_the_defaults(void **state) {
    run(*state, TRAIN " --steps 3 --save untuned");
    hal_info device = tested_device();
    hal_info older = device;
    older.driver[0] = '\xFF';
    profile written = write_profile(&older);
    assert_listed(*state, "stale", "{}");
    assert_warned_and_untuned(*state, written.path, "is for another driver");

    write_profile(&device);
    profile_read(&older, &written);
    assert_int_equal(written.state, PROFILE_IN_USE);
    size_t bytes;
    char *content = read_bytes(written.path, &bytes);
    write_bytes(written.path, content, bytes - 1);
    free(content);
    assert_listed(*state, "damaged", "{}");
    assert_warned_and_untuned(*state, written.path, "is damaged");
    assert_int_equal(write_profile(&device).state, PROFILE_IN_USE);
}

static void settings_that_this_build_lacks_are_refused_whole(void **state) {
    (void)state;
    static const char *const unknown[] = {"{\"product\":\"shared\",\"packed\":\"1x1\"}",
                                          "{\"product\":\"shared\",\"winograd\":\"default\"}",
                                          "{\"product\":1}", "[]"};
    for (size_t i = 0; i < COUNT_OF(unknown); i++) {
        uint8_t settings[KNOB_COUNT] = {0};
        json_t *names = json_loads(unknown[i], 0, NULL);
        assert_false(settings_import(names, settings));
        assert_int_equal(settings[KNOB_PRODUCT], 0);
        json_decref(names);
    }
}

static void an_unknown_or_useless_knob_and_an_unwritable_folder_are_named(void **state) {
    assert_fails(*state, "tune tiles", 2, "there is no knob \"tiles\"; there are product, shared");
    write_bytes(scratch_file(*state, "profiles").path, "", 0);
    process_result result = process_run(*state, "tune packed", (process_options){0});
    assert_int_equal(result.status, 1);
    assert_contains(result.errors, "the knob packed does not apply to ");
    assert_contains(result.errors, "cannot write the profile");
}

static bool a_run_imports(const yk_device_list *list) {
    bool imports = false;
    assert_int_equal(host_import_choose(list, "auto", &imports, NULL), YK_OK);
    return imports;
}

static void tuning_imports_times_both_ways_and_runs_follow_its_choice(void **state) {
    assert_contains(run(*state, "tune host-import").errors, "does not apply: it needs two devices");
    hal_info device = tested_device();
    if (device.type != YK_DEVICE_CPU) {
        skip(); /* one GPU cannot import the same pages twice */
    }
    phrase both = phrase_format("%s,%s", device.id, device.id);
    json_t *events = process_events(
        *state, phrase_format("tune host-import --json --devices %s", both.text).text);
    const json_t *off = json_array_get(events, 0);
    const json_t *on = json_array_get(events, 1);
    const json_t *kept = json_array_get(events, 2);
    assert_int_equal(json_array_size(events), 3);
    assert_string_equal(string(on, "id"), both.text);
    assert_string_equal(string(on, "setting"), "on");
    assert_true(number(on, "speed") == 1 && number(off, "speed") > 0);
    bool imports = json_is_true(json_object_get(on, "chosen"));
    assert_int_equal(json_is_true(json_object_get(off, "chosen")), !imports);
    assert_true(imports ? number(off, "speed") < 1.05 : number(off, "speed") > 1.03);
    assert_string_equal(string(json_object_get(kept, "settings"), "host-import"),
                        imports ? "on" : "off");

    yk_device_list *list;
    char path[PATH_MAX];
    assert_int_equal(yk_device_list_open(both.text, &list, NULL), YK_OK);
    assert_int_equal(a_run_imports(list), imports);
    assert_int_equal(host_import_keep(list, !imports, path, NULL), YK_OK);
    assert_string_equal(path, string(kept, "path"));
    assert_int_equal(a_run_imports(list), !imports);
    yk_device_list_close(list);
    json_decref(events);
    assert_fails(*state, TRAIN " --host-import yes", 2, "use auto, on or off");
    assert_fails(*state, "bench copy --host-import yes", 2, "use auto, on or off");
}

int main(void) {
    name_test_device();
    setenv("LP_NUM_THREADS", "1", 1);
    const struct CMUnitTest tests[] = {
        PROFILE_TEST(tuning_a_knob_checks_each_setting_and_keeps_the_other_knobs),
        PROFILE_TEST(runs_use_the_profile_and_repeat_unless_a_style_is_forced),
        PROFILE_TEST(a_run_resumes_with_its_own_settings_whatever_the_profile_says),
        PROFILE_TEST(a_stale_or_damaged_profile_gives_a_warning_and_the_defaults),
        PROFILE_TEST(tuning_imports_times_both_ways_and_runs_follow_its_choice),
        cmocka_unit_test(settings_that_this_build_lacks_are_refused_whole),
        PROFILE_TEST(an_unknown_or_useless_knob_and_an_unwritable_folder_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
