/* When devices import each other's outboxes, decided for inventories that are written by hand. */
#include "devices/host_import.h"
#include "os/host_gpus.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "tools/bench/import_timing.h"

#include <stdlib.h>

enum { RADV, RADV_TWIN, ANV, ANV_TWIN, NVIDIA, NVK, UNKNOWN, LAVAPIPE, INTEGRATED, UNABLE };

#define CARD(number, maker, its_driver)     \
    [number] = {.index = (number),          \
                .id = #number,              \
                .driver = #its_driver,      \
                .uuid = {1 + (number)},     \
                .type = YK_DEVICE_DISCRETE, \
                .vendor = (maker),          \
                .limits.host_import = (number) != UNABLE}

static hal_info host[] = {
    CARD(RADV, PCI_VENDOR_AMD, radv Mesa 26.1),
    CARD(RADV_TWIN, PCI_VENDOR_AMD, radv Mesa 26.1),
    CARD(ANV, PCI_VENDOR_INTEL, Intel Mesa 26.1),
    CARD(ANV_TWIN, PCI_VENDOR_INTEL, Intel Mesa 26.1),
    CARD(NVIDIA, PCI_VENDOR_NVIDIA, NVIDIA 580.1),
    CARD(NVK, PCI_VENDOR_NVIDIA, NVK Mesa 26.1),
    CARD(UNKNOWN, 0x1234, other),
    CARD(UNABLE, PCI_VENDOR_INTEL, older),
    [LAVAPIPE] = {.index = LAVAPIPE, .type = YK_DEVICE_CPU, .limits.host_import = true},
    [INTEGRATED] = {HAL_OPENCL, .type = YK_DEVICE_INTEGRATED, .vendor = PCI_VENDOR_AMD,
                    .limits.host_import = true},
};

#define LIST_OF(...)                              \
    (&(yk_device_list){.inventory.devices = host, \
                       .selection = {sizeof((int[]){__VA_ARGS__}) / sizeof(int), {__VA_ARGS__}}})

static bool imports(const yk_device_list *list, const char *wanted) {
    bool chosen = false;
    assert_int_equal(host_import_choose(list, wanted, &chosen, NULL), YK_OK);
    return chosen;
}

static int start_afresh(void **state) {
    unsetenv("YOKE_HOST_IMPORT");
    return scratch_create(state) || setenv("YOKE_PROFILE_DIR", *state, 1);
}

static void only_drivers_that_are_known_to_be_cheap_import_by_default(void **state) {
    (void)state;
    assert_true(imports(LIST_OF(ANV, ANV_TWIN, NVIDIA, LAVAPIPE, INTEGRATED), NULL));
    const size_t others[] = {RADV, NVK, UNKNOWN, UNABLE};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        assert_false(imports(LIST_OF(ANV, others[i], NVIDIA), NULL));
    }
    assert_false(imports(LIST_OF(ANV), NULL));
}

static void a_card_imports_the_same_pages_twice_only_on_request(void **state) {
    (void)state;
    char path[PATH_MAX];
    assert_int_equal(host_import_keep(LIST_OF(ANV, ANV_TWIN), true, path, NULL), YK_OK);
    assert_false(imports(LIST_OF(ANV, ANV_TWIN, ANV), NULL));
    assert_true(imports(LIST_OF(ANV, ANV), "on"));
    assert_true(imports(LIST_OF(LAVAPIPE, LAVAPIPE), NULL));
}

static void the_option_overrules_the_variable_which_overrules_the_driver(void **state) {
    (void)state;
    setenv("YOKE_HOST_IMPORT", "on", 1);
    assert_true(imports(LIST_OF(RADV, RADV_TWIN), NULL));
    assert_false(imports(LIST_OF(RADV, RADV_TWIN), "auto"));
    assert_false(imports(LIST_OF(ANV, ANV_TWIN), "off"));
    assert_false(imports(LIST_OF(UNABLE), NULL));
    setenv("YOKE_HOST_IMPORT", "off", 1);
    assert_false(imports(LIST_OF(ANV, ANV_TWIN), NULL));
}

static void an_unknown_word_or_an_unable_device_is_refused(void **state) {
    (void)state;
    bool chosen;
    yk_failure failure;
    assert_int_equal(host_import_choose(LIST_OF(ANV), "1", &chosen, &failure), YK_ERROR_ARGUMENT);
    assert_contains(failure.message, "use auto, on or off");
    assert_int_equal(host_import_choose(LIST_OF(ANV, UNABLE), "on", &chosen, &failure),
                     YK_ERROR_ARGUMENT);
    assert_contains(failure.message, "UNABLE cannot import");
}

static void a_profile_serves_the_same_models_in_any_number_and_order(void **state) {
    (void)state;
    char path[PATH_MAX];
    assert_int_equal(host_import_keep(LIST_OF(ANV, ANV_TWIN), false, path, NULL), YK_OK);
    assert_int_equal(host_import_keep(LIST_OF(RADV, ANV), true, path, NULL), YK_OK);
    assert_true(imports(LIST_OF(ANV, RADV_TWIN, ANV_TWIN, RADV), NULL));
    assert_false(imports(LIST_OF(RADV, ANV), "off"));
    assert_false(imports(LIST_OF(ANV, ANV_TWIN), NULL));
    assert_false(imports(LIST_OF(RADV, RADV_TWIN), NULL));
    assert_true(imports(LIST_OF(ANV, NVIDIA), NULL));

    yk_device_list *imagined = LIST_OF(RADV, ANV);
    imagined->imagined = true;
    assert_false(imports(imagined, NULL));
    host[RADV].driver[0] = 'R';
    assert_false(imports(LIST_OF(RADV, ANV), NULL));
    host[RADV].driver[0] = 'r';
    write_bytes(path, "on", 2); /* an entry has a checksum */
    assert_false(imports(LIST_OF(RADV, ANV), NULL));
}

static void timing_changes_the_usual_choice_only_for_a_clear_gain(void **state) {
    (void)state;
    for (int usual = 0; usual < 2; usual++) {
        assert_int_equal(import_timing_decide(&(import_timing){0.97}, usual), usual);
        assert_int_equal(import_timing_decide(&(import_timing){1.03}, usual), usual);
        assert_true(import_timing_decide(&(import_timing){1.05}, usual));
        assert_false(import_timing_decide(&(import_timing){0.95}, usual));
        assert_false(import_timing_decide(&(import_timing){0, {"wrong"}}, usual));
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start_afresh, scratch_remove)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(only_drivers_that_are_known_to_be_cheap_import_by_default),
        TEST(a_card_imports_the_same_pages_twice_only_on_request),
        TEST(the_option_overrules_the_variable_which_overrules_the_driver),
        TEST(an_unknown_word_or_an_unable_device_is_refused),
        TEST(a_profile_serves_the_same_models_in_any_number_and_order),
        TEST(timing_changes_the_usual_choice_only_for_a_clear_gain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
