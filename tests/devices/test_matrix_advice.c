/* What a 16-bit run is told when it cannot reach its card's matrix units. */
#include "base/numbers.h"
#include "devices/matrix_advice.h"
#include "support/testing.h"

#define CARD .pci_address = "0000:03:00.0"
#define OLD_BUILD "this build's shaderc is too old"

static const hal_info radv = {.id = "vulkan:0",
                              .name = "AMD Radeon RX 7900 XTX (RADV NAVI31)",
                              .driver = "radv",
                              CARD,
                              .matrices = {1, {{YK_F16, 16, 16, 16}}, 32, .offered = true}};
static const hal_info old_build = {.id = "vulkan:0",
                                   .name = "a new card",
                                   .driver = "radv",
                                   CARD,
                                   .matrices = {.lacking = OLD_BUILD, .offered = true}};
static const hal_info old_radv = {.index = 1,
                                  .id = "vulkan:1",
                                  .name = "AMD Radeon Graphics (RADV GFX1100)",
                                  .driver = "old radv",
                                  CARD,
                                  .matrices.lacking = "the driver offers none"};
static const hal_info rocm = {.api = HAL_OPENCL, .id = "opencl:0", .name = "gfx1100", CARD};
static const hal_info rdna2 = {.index = 2,
                               .id = "vulkan:2",
                               .name = "AMD Radeon RX 6800 (RADV NAVI21)",
                               .driver = "radv",
                               .pci_address = "0000:04:00.0",
                               .matrices.lacking = "the driver offers none"};
static const hal_info cpu = {
    .id = "vulkan:0", .type = YK_DEVICE_CPU, .matrices = {.lacking = OLD_BUILD, .offered = true}};

static void each_cause_has_its_remedy_and_other_runs_hear_nothing(void **state) {
    (void)state;
    static const struct {
        const hal_info *used;
        const hal_info *other; /* on the host, or NULL */
        yk_dtype precision;
        const char *expected; /* NULL for silence */
    } cases[] = {
        {&radv, NULL, YK_F16, NULL},
        {&old_build, NULL, YK_F32, NULL},
        {&rdna2, &radv, YK_F16, NULL},
        {&cpu, NULL, YK_F16, NULL},
        {&radv, NULL, YK_BF16, "--precision f16"},
        {&old_build, NULL, YK_F16, OLD_BUILD},
        {&old_radv, NULL, YK_F16, "Install a driver with VK_KHR_cooperative_matrix"},
        {&old_radv, &radv, YK_F16, "use the same card as vulkan:0"},
        {&rocm, &radv, YK_F16, "use the same card as vulkan:0"},
        {&rocm, &old_build, YK_F16, "as vulkan:0. There, " OLD_BUILD},
        {&rocm, NULL, YK_BF16, "through a current Vulkan driver"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        hal_info devices[] = {*cases[i].used, cases[i].other ? *cases[i].other : cpu};
        text words = {0};
        matrix_advice(&(hal_inventory){devices, cases[i].other ? 2 : 1}, devices,
                      cases[i].precision, &words);
        if (cases[i].expected) {
            assert_contains(text_string(&words), cases[i].expected);
        } else {
            assert_string_equal(text_string(&words), "");
        }
        text_free(&words);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_cause_has_its_remedy_and_other_runs_hear_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
