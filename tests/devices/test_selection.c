/* Choosing among imagined devices. */
#include "base/numbers.h"
#include "devices/selection.h"
#include "support/testing.h"

#define GPU(api, index, id, driver, ...) \
    { api, index, id, "a card", driver, .type = YK_DEVICE_DISCRETE, __VA_ARGS__ }

static hal_info host[] = {
    {HAL_VULKAN, 0, "vulkan:0", "lavapipe", "Mesa", .type = YK_DEVICE_CPU},
    {HAL_VULKAN, 1, "vulkan:1", "built in", "ANV", .type = YK_DEVICE_INTEGRATED},
    GPU(HAL_VULKAN, 2, "vulkan:2", "old", .unusable = "it lacks timeline semaphores"),
    GPU(HAL_VULKAN, 3, "vulkan:3", "RADV", .pci_address = "0000:0a:00.0", .uuid = {1}),
    GPU(HAL_VULKAN, 4, "vulkan:4", "RADV", .pci_address = "0000:0b:00.0", .uuid = {1}),
    GPU(HAL_VULKAN, 5, "vulkan:5", "AMDVLK", .pci_address = "0000:0a:00.0", .uuid = {2}),
    GPU(HAL_OPENCL, 0, "opencl:0", "ROCm", .pci_address = "0000:0b:00.0"),
    GPU(HAL_OPENCL, 1, "opencl:1", "rusticl", .uuid = {1}),
    GPU(HAL_OPENCL, 2, "opencl:2", "Clover", .uuid = {0}),
    GPU(HAL_OPENCL, 3, "opencl:3", "NEO", .pci_address = "0000:0c:00.0"),
};

/* Among the host's first `count` devices. Gives their places as digits. */
static phrase choose(size_t count, const char *names, selection *s) {
    assert_int_equal(selection_make(&(hal_inventory){host, count}, names, s, NULL), YK_OK);
    phrase digits = {""};
    for (int i = 0; i < s->count; i++) {
        digits = phrase_format("%s%zu", digits.text, s->chosen[i]);
    }
    return digits;
}

static void each_card_counts_once_and_twins_count_twice(void **state) {
    (void)state;
    const hal_inventory all = {host, COUNT_OF(host)};
    selection s;
    assert_string_equal(choose(all.count, NULL, &s).text, "349");
    assert_string_equal(selection_reason(&all, &s, 5).text, "the same card as vulkan:3");
    assert_string_equal(selection_reason(&all, &s, 6).text, "the same card as vulkan:4");
    assert_contains(selection_reason(&all, &s, 8).text, "name it to use it");
    assert_string_equal(selection_reason(&all, &s, 2).text, "it lacks timeline semaphores");
}

static void a_driver_that_is_installed_twice_adds_no_card(void **state) {
    (void)state;
    hal_info devices[] = {
        GPU(HAL_VULKAN, 0, "vulkan:0", "NVIDIA", .pci_address = "0000:0a:00.0", .uuid = {1}),
        GPU(HAL_VULKAN, 1, "vulkan:1", "NVIDIA", .pci_address = "0000:0a:00.0", .uuid = {1}),
        GPU(HAL_OPENCL, 0, "opencl:0", "two tiles", .pci_address = "0000:0b:00.0", .uuid = {2}),
        GPU(HAL_OPENCL, 1, "opencl:1", "two tiles", .pci_address = "0000:0b:00.0", .uuid = {3}),
    };
    const hal_inventory all = {devices, COUNT_OF(devices)};
    selection s;
    assert_int_equal(selection_make(&all, NULL, &s, NULL), YK_OK);
    assert_int_equal(s.count, 3);
    assert_string_equal(selection_reason(&all, &s, 1).text, "the same card as vulkan:0");
}

static phrase choose_after_settling(hal_info integrated, hal_info again) {
    hal_info devices[] = {integrated, again,
                          GPU(HAL_OPENCL, 1, "opencl:1", "ROCm", .pci_address = "0000:03:00.0",
                              .vendor = integrated.vendor)};
    hal_inventory all = {devices, COUNT_OF(devices)};
    selection_settle_types(&all);
    selection s;
    assert_int_equal(selection_make(&all, NULL, &s, NULL), YK_OK);
    return phrase_format("%d from %s", s.count, devices[s.chosen[0]].id);
}

static void an_integrated_gpu_is_not_discrete_through_opencl(void **state) {
    (void)state;
    const hal_info built_in = {HAL_VULKAN,  0,
                               "vulkan:0",  .pci_address = "0000:c5:00.0",
                               .uuid = {1}, .type = YK_DEVICE_INTEGRATED,
                               .vendor = 2};
    const hal_info may_be_it[] = {
        GPU(HAL_OPENCL, 0, "opencl:0", "ROCm", .vendor = 2, .pci_address = "0000:c5:00.0"),
        GPU(HAL_OPENCL, 0, "opencl:0", "rusticl", .vendor = 2, .uuid = {1}),
        GPU(HAL_OPENCL, 0, "opencl:0", "its own UUID", .vendor = 2, .uuid = {7}),
        GPU(HAL_OPENCL, 0, "opencl:0", "Clover", .vendor = 2),
    };
    for (size_t i = 0; i < COUNT_OF(may_be_it); i++) {
        assert_string_equal(choose_after_settling(built_in, may_be_it[i]).text, "1 from opencl:1");
    }
    const hal_info of_another_vendor = GPU(HAL_OPENCL, 0, "opencl:0", "other", .vendor = 3);
    assert_string_equal(choose_after_settling(built_in, of_another_vendor).text, "2 from opencl:0");
}

static void the_default_falls_to_integrated_then_to_cpu(void **state) {
    (void)state;
    selection s;
    assert_string_equal(choose(3, NULL, &s).text, "1");
    assert_false(s.fell_back);
    assert_string_equal(choose(1, NULL, &s).text, "0");
    assert_true(s.fell_back);
    assert_string_equal(choose(1, "vulkan:0", &s).text, "0");
    assert_false(s.fell_back);
}

static void devices_are_named_by_id_or_address_and_may_repeat(void **state) {
    (void)state;
    selection s;
    assert_string_equal(choose(COUNT_OF(host), "opencl:0, 0000:0A:00.0 ,0c:00.0,opencl:0", &s).text,
                        "6396");
}

static void assert_refused(size_t count, const char *names, yk_status status, const char *words) {
    yk_failure failure;
    hal_inventory inventory = {host, count, .absent = {"install a Vulkan driver"}};
    assert_int_equal(selection_make(&inventory, names, &(selection){0}, &failure), status);
    assert_contains(failure.message, words);
}

static void bad_names_say_what_there_is(void **state) {
    (void)state;
    assert_refused(3, "vulkan:7", YK_ERROR_ARGUMENT,
                   "no device \"vulkan:7\"; the drivers offer vulkan:0");
    assert_refused(3, "vulkan:0,", YK_ERROR_ARGUMENT, "no device \"\"");
    assert_refused(3, "vulkan:2", YK_ERROR_NO_DEVICE, "it lacks timeline semaphores");
    assert_refused(0, NULL, YK_ERROR_NO_DEVICE, "install a Vulkan driver");
    text many = {0};
    for (int i = 0; i <= YK_MAX_LOCAL_DEVICES; i++) {
        text_add(&many, "%svulkan:0", i ? "," : "");
    }
    assert_refused(3, many.data, YK_ERROR_ARGUMENT, "more than 32 devices");
    text_free(&many);
}

static void the_ranks_of_a_host_divide_its_cards_or_share_them(void **state) {
    (void)state;
    static const struct {
        int cards, ranks, rank, count;
        size_t first;
    } cases[] = {{8, 2, 1, 4, 14}, {8, 8, 7, 1, 17}, {3, 2, 0, 1, 10}, {3, 2, 1, 2, 11},
                 {2, 4, 1, 1, 10}, {2, 4, 2, 1, 11}, {1, 3, 2, 1, 10}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        selection s = {cases[i].cards, {10, 11, 12, 13, 14, 15, 16, 17}};
        selection_take_part(&s, cases[i].rank, cases[i].ranks);
        assert_int_equal(s.count, cases[i].count);
        assert_int_equal(s.chosen[0], cases[i].first);
        assert_int_equal(s.chosen[s.count - 1], cases[i].first + (size_t)s.count - 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ranks_of_a_host_divide_its_cards_or_share_them),
        cmocka_unit_test(each_card_counts_once_and_twins_count_twice),
        cmocka_unit_test(a_driver_that_is_installed_twice_adds_no_card),
        cmocka_unit_test(an_integrated_gpu_is_not_discrete_through_opencl),
        cmocka_unit_test(the_default_falls_to_integrated_then_to_cpu),
        cmocka_unit_test(devices_are_named_by_id_or_address_and_may_repeat),
        cmocka_unit_test(bad_names_say_what_there_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
