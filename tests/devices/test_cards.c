/* Which cards a context takes by default, when lavapipe and SwiftShader pose as their drivers. */
#include "injector/injector.h"
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "support/tiny_run.h"

#include "base/text.h"
#include "devices/survey.h"

#include <stdlib.h>
#include <string.h>

static scratch_name both_drivers; /* VK_DRIVER_FILES, as the variant sets it */

/* A second manifest makes the loader list the driver's device again, with the same name and UUID.
 */
static void list_lavapipe_twice(const char *folder) {
    scratch_name first = both_drivers;
    *strchr(first.path, ':') = '\0';
    size_t bytes;
    char *manifest = read_bytes(first.path, &bytes);
    scratch_name second = scratch_file(folder, "again.json");
    write_bytes(second.path, manifest, bytes);
    free(manifest);
    text files = {0};
    text_add(&files, "%s:%s", first.path, second.path);
    setenv("VK_DRIVER_FILES", text_string(&files), 1);
    text_free(&files);
}

static void assert_trains_on(size_t devices, const char *second_reason) {
    yk_failure failure;
    yk_device_list *list;
    assert_int_equal(yk_device_list_open(NULL, &list, &failure), YK_OK);
    assert_string_equal(yk_device_list_at(list, 1)->id, "vulkan:1");
    assert_string_equal(yk_device_list_at(list, 1)->reason, second_reason);
    yk_device_list_close(list);

    injector_restart();
    yk_context *yk;
    yk_optimizer *optimizer;
    tiny_weights weights;
    assert_int_equal(yk_open(NULL, &yk, &failure), YK_OK);
    assert_int_equal(yk_device_count(yk), devices);
    assert_int_equal(injector_books(2).objects > 0, devices == 2);
    assert_ok(yk, tiny_optimizer(yk, &optimizer));
    assert_ok(yk, tiny_step(yk, optimizer, 6));
    assert_ok(yk, tiny_read(yk, &weights));
    assert_close("weights", weights.values, tiny_expected(1).values, TINY_FEATURES, 1e-6);
    yk_close(yk);
}

static void two_drivers_for_one_card_give_one_device(void **state) {
    (void)state;
    setenv("VK_DRIVER_FILES", both_drivers.path, 1);
    setenv("YOKE_LAYER_ONE_CARD", "1", 1);
    assert_trains_on(1, "the same card as vulkan:0");
}

static void a_driver_that_is_installed_twice_gives_one_device(void **state) {
    list_lavapipe_twice(*state);
    setenv("YOKE_LAYER_ONE_CARD", "1", 1);
    assert_trains_on(1, "the same card as vulkan:0");
}

static void two_equal_cards_give_two_devices(void **state) {
    list_lavapipe_twice(*state);
    setenv("YOKE_LAYER_ONE_CARD", "0", 1);
    assert_trains_on(2, "a discrete GPU");
}

static void a_card_is_found_again_when_an_earlier_one_has_left(void **state) {
    (void)state;
    hal_info cards[] = {{HAL_VULKAN, 0, .name = "twin", .pci_address = "0000:01:00.0"},
                        {HAL_VULKAN, 1, .name = "twin", .pci_address = "0000:02:00.0"}};
    hal_info left[] = {cards[1], cards[0]};
    left[0].index = 0;
    left[1].api = HAL_OPENCL;
    const hal_inventory now = {left, 2};
    assert_null(hal_find_again(&now, &cards[0]));
    assert_ptr_equal(hal_find_again(&now, &cards[1]), &left[0]);
}

int main(void) {
    const char *drivers = getenv("VK_DRIVER_FILES");
    strncat(both_drivers.path, drivers ? drivers : ":", sizeof both_drivers.path - 1);
    unsetenv("YOKE_DEVICES");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_drivers_for_one_card_give_one_device),
        SCRATCH_TEST(a_driver_that_is_installed_twice_gives_one_device),
        SCRATCH_TEST(two_equal_cards_give_two_devices),
        cmocka_unit_test(a_card_is_found_again_when_an_earlier_one_has_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
