/* What the OpenCL back end does about drivers that are absent, fail, or are a GPU's. */
#include "injector/injector.h"
#include "opencl_mock/mock.h"
#include "support/contexts.h"
#include "support/harness.h"
#include "support/scratch.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "executor/device.h"
#include "runtime/parts.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* CL_MEM_OBJECT_ALLOCATION_FAILURE and CL_OUT_OF_RESOURCES */
enum { ALLOCATION_FAILURE = -4, OUT_OF_RESOURCES = -5 };

static mock *the_mock(void) {
    void *library = dlopen(OPENCL_MOCK, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        fail_msg("%s", dlerror());
    }
    return dlsym(library, "opencl_mock");
}

static void imitate(mock_settings settings) {
    setenv("YOKE_OPENCL_LIBRARY", OPENCL_MOCK, 1);
    the_mock()->settings = settings;
}

static void imitate_on_new_devices(void) {
    imitate((mock_settings){0});
    injector_restart();
}

static void assert_absent(const char *reason, const char *remedy) {
    yk_failure failure;
    hal_inventory inventory;
    HAL_SUCCEEDS(hal_enumerate(&inventory, &failure));
    for (size_t i = 0; i < inventory.count; i++) {
        assert_int_equal(inventory.devices[i].api, HAL_VULKAN);
    }
    assert_contains(inventory.absent[HAL_OPENCL], reason);
    assert_contains(inventory.absent[HAL_OPENCL], remedy);
    hal_inventory_free(&inventory);
}

static void a_missing_loader_or_platform_is_explained(void **state) {
    setenv("YOKE_OPENCL_LIBRARY", scratch_file(*state, "absent.so").path, 1);
    assert_absent("no OpenCL loader", "YOKE_OPENCL_LIBRARY");
    setenv("YOKE_OPENCL_LIBRARY", "libm.so.6", 1);
    assert_absent("lacks clGetPlatformIDs", "YOKE_OPENCL_LIBRARY");
    imitate((mock_settings){.no_platform = true});
    assert_absent("no OpenCL platform", "pocl-opencl-icd");
}

static void an_old_device_is_listed_but_does_not_open(void **state) {
    (void)state;
    yk_failure failure;
    imitate((mock_settings){.version_1_1 = true});
    hal_info info = harness_info();
    hal_device *opened;
    HAL_FAILS(hal_open(&info, 0, 1, &opened, &failure), YK_ERROR_NO_DEVICE, "lacks OpenCL 1.2");
}

static void a_gpu_has_a_copy_queue_and_an_address_by_any_extension(void **state) {
    (void)state;
    for (mock_identity identity = MOCK_KHRONOS; identity <= MOCK_INTEL; identity++) {
        imitate((mock_settings){.identity = identity});
        hal_info info = harness_info();
        assert_string_equal(info.pci_address, "0000:c1:02.3");
        assert_int_equal(info.type, YK_DEVICE_DISCRETE);
        assert_true(info.limits.transfer_queue);
        assert_false(info.limits.host_import);
    }
}

static void compute_units_are_counted_as_under_vulkan(void **state) {
    (void)state;
    static const struct {
        mock_settings reported;
        uint32_t units;
    } cards[] = {
        {{.identity = MOCK_INTEL, .compute_units = 512}, 32},                /* Arc A770 */
        {{.identity = MOCK_AMD, .compute_units = 48, .simd_width = 32}, 96}, /* RX 7900 XTX */
        {{.identity = MOCK_AMD, .compute_units = 60, .simd_width = 16}, 60}, /* Radeon VII */
        {{.identity = MOCK_NVIDIA, .compute_units = 132}, 132},              /* H100 */
    };
    for (size_t i = 0; i < COUNT_OF(cards); i++) {
        imitate(cards[i].reported);
        assert_int_equal(harness_info().limits.compute_units, cards[i].units);
    }
}

static void a_cpu_is_divided_unless_it_has_too_few_cores(void **state) {
    (void)state;
    imitate((mock_settings){0});
    uint32_t cores = harness_info().limits.compute_units;
    harness *part = harness_open(cores - 1, cores);
    harness *whole = harness_open(cores, cores + 1);
    assert_int_equal(harness_limits(part)->compute_units, 1);
    assert_int_equal(harness_limits(whole)->compute_units, cores);
    harness_close(part);
    harness_close(whole);
}

static hal_range word_range(harness *h, uint32_t word) {
    return (hal_range){harness_upload(h, &word, 1), 0, sizeof word};
}

static void lack_of_memory_at_the_first_enqueue_is_a_memory_error(void **state) {
    (void)state;
    yk_failure failure;
    imitate_on_new_devices();
    harness *h = harness_open(0, 1);
    hal_range out = word_range(h, 0);
    hal_list *list =
        HARNESS_LIST(h, HAL_QUEUE_COMPUTE, harness_triple(h, word_range(h, 5), out, 1));

    const int codes[] = {ALLOCATION_FAILURE, OUT_OF_RESOURCES};
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        imitate((mock_settings){.write_error = codes[i]});
        hal_buffer *buffer;
        HAL_FAILS(
            hal_buffer_create(harness_device(h), HAL_MEMORY_DEVICE, 3 * MIB, &buffer, &failure),
            YK_ERROR_MEMORY, "3.0 MiB of device memory: the device is out of memory");
    }
    imitate((mock_settings){0});
    injector_plant("refuse 1 clEnqueueNDRangeKernel 1");
    HAL_FAILS(hal_list_submit(list, NULL, &failure), YK_ERROR_MEMORY, "device is out of memory");

    harness_run(list);
    assert_int_equal(*harness_download(h, out.buffer, 1), 16);
    harness_close(h);
}

static void a_kernels_own_group_limit_is_reported(void **state) {
    (void)state;
    yk_failure failure;
    imitate((mock_settings){.kernel_group_limit = 32});
    harness *h = harness_open(0, 1);
    text words;
    hal_source source = harness_source(h, "greedy", 1, "b0[i] = i;", &words);
    hal_program *built;
    HAL_FAILS(hal_program_create(harness_device(h), &source, &built, &failure), YK_ERROR_DEVICE,
              "kernel greedy: it has workgroups of 64, but the driver allows this kernel only 32");
    text_free(&words);
    harness_close(h);
}

static void work_that_is_silently_dropped_is_an_error(void **state) {
    (void)state;
    yk_failure failure;
    imitate_on_new_devices();
    harness *h = harness_open(0, 1);
    hal_list *list = harness_list(h, HAL_QUEUE_COMPUTE, NULL, 0);
    for (int round = 0; round < 1500; round++) { /* so that every marker has been used before */
        harness_run(list);
    }
    injector_plant("drop 1 clEnqueueReadBuffer 1");
    harness_submit(list, NULL);
    HAL_FAILS(hal_list_wait(list, HARNESS_TIMEOUT_SECONDS, NULL, &failure), YK_ERROR_DEVICE,
              "did not run to its end");
    harness_close(h);
}

static void compute_passes_an_upload_that_is_stuck(void **state) {
    (void)state;
    yk_failure failure;
    imitate((mock_settings){.identity = MOCK_KHRONOS});
    harness *h = harness_open(0, 1);
    hal_range in = word_range(h, 0);
    hal_range out = word_range(h, 0);
    hal_buffer *staging = harness_buffer(h, HAL_MEMORY_STAGING, 4);
    *(uint32_t *)hal_buffer_host(staging) = 10;
    hal_list *upload =
        HARNESS_LIST(h, HAL_QUEUE_TRANSFER, harness_copy(staging, 0, in.buffer, 0, 4));
    hal_list *unrelated =
        HARNESS_LIST(h, HAL_QUEUE_COMPUTE, harness_triple(h, word_range(h, 1), out, 0));
    hal_list *consumer = HARNESS_LIST(h, HAL_QUEUE_COMPUTE, harness_triple(h, in, out, 2));

    the_mock()->settings.hold_writes = true;
    harness_submit(upload, NULL);
    harness_run(unrelated);
    harness_submit(consumer, upload);
    HAL_FAILS(hal_list_wait(upload, 0.01, NULL, &failure), YK_ERROR_TIMEOUT, "0.01 s");
    HAL_FAILS(hal_list_wait(consumer, 0.01, NULL, &failure), YK_ERROR_TIMEOUT, "0.01 s");
    the_mock()->release_writes();
    harness_wait(upload);
    harness_wait(consumer);
    assert_int_equal(*harness_download(h, out.buffer, 1), 32);
    harness_close(h);
}

static int source_builds_to_triple(mock_identity identity, bool refuse_binaries) {
    imitate((mock_settings){.identity = identity, .refuse_binaries = refuse_binaries});
    int before = the_mock()->source_builds;
    harness *h = harness_open(0, 1);
    hal_range out = word_range(h, 0);
    harness_run(HARNESS_LIST(h, HAL_QUEUE_COMPUTE, harness_triple(h, word_range(h, 7), out, 0)));
    assert_int_equal(*harness_download(h, out.buffer, 1), 21);
    harness_close(h);
    return the_mock()->source_builds - before;
}

static void a_cached_binary_is_used_unless_the_driver_refuses_it(void **state) {
    setenv("YOKE_CACHE_DIR", *state, 1);
    assert_int_equal(source_builds_to_triple(MOCK_KHRONOS, false), 1);
    assert_int_equal(source_builds_to_triple(MOCK_KHRONOS, false), 0);
    assert_int_equal(source_builds_to_triple(MOCK_KHRONOS, true), 1);
}

static void pocl_is_asked_for_a_binary_only_after_several_builds(void **state) {
    setenv("YOKE_CACHE_DIR", *state, 1);
    int builds = 0;
    while (builds < 20 && source_builds_to_triple(MOCK_AS_IT_IS, false) > 0) {
        builds++;
    }
    assert_in_range(builds, 4, 19);
}

static void opening_without_a_platform_gives_the_remedy(void **state) {
    (void)state;
    imitate((mock_settings){.no_platform = true});
    yk_context *yk;
    yk_failure failure;
    assert_int_not_equal(yk_open(YK_OPTIONS(yk_options, .devices = "opencl:0"), &yk, &failure),
                         YK_OK);
    assert_contains(failure.message, "no OpenCL platform is installed; install");
}

static yk_status rectify(yk_context *yk) {
    float result[2];
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, (float[]){-1, 2}, YK_F32, YK_SHAPE(2));
    yk_fetch(yk_relu(x), result, sizeof result);
    return yk_step_end(yk);
}

static void a_step_whose_kernel_fails_to_build_gives_its_name_and_the_log(void **state) {
    (void)state;
    imitate((mock_settings){.refuse_binaries = true, .source = "#error planted words"});
    yk_context *yk = open_devices(2, NULL);
    assert_int_equal(rectify(yk), YK_ERROR_DEVICE);
    assert_contains(yk_error(yk), "(opencl:0, ");
    assert_contains(yk_error(yk), "cannot build kernel map");
    assert_contains(yk_error(yk), "planted words");
    yk_close(yk);
}

/* The first is found while allocating. After the second, a part of the step may have run. */
static void a_step_that_lacks_memory_at_an_enqueue_says_so(void **state) {
    (void)state;
    imitate_on_new_devices();
    yk_context *yk = open_devices(2, NULL);
    imitate((mock_settings){.write_error = ALLOCATION_FAILURE});
    assert_int_equal(rectify(yk), YK_ERROR_MEMORY);
    assert_contains(yk_error(yk), "of device memory: the device is out of memory");
    imitate((mock_settings){0});
    assert_ok(yk, rectify(yk));
    assert_true(context_manager(yk)->shared_outboxes); /* no import was to blame */

    injector_plant("refuse 1 clEnqueueNDRangeKernel 1, refuse 2 clEnqueueNDRangeKernel 1");
    assert_int_equal(rectify(yk), YK_ERROR_MEMORY);
    assert_contains(yk_error(yk), "(opencl:0, ");
    assert_contains(yk_error(yk), "the device is out of memory (clEnqueueNDRangeKernel)");
    injector_restart();
    assert_int_equal(rectify(yk), YK_ERROR_MEMORY);
    yk_close(yk);
}

/* They take at least 32 MiB. */
static void the_budget_leaves_room_for_the_bounce_buffers(void **state) {
    (void)state;
    imitate((mock_settings){.identity = MOCK_KHRONOS});
    yk_context *yk = open_devices(2, NULL);
    uint64_t half = yk_device_at(yk, 0)->free_bytes / 2;
    assert_in_range(context_machine(yk)->devices[0].memory_bytes, half / 2,
                    (half - 32 * MIB) / 10 * 9);
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_missing_loader_or_platform_is_explained),
        cmocka_unit_test(an_old_device_is_listed_but_does_not_open),
        cmocka_unit_test(a_gpu_has_a_copy_queue_and_an_address_by_any_extension),
        cmocka_unit_test(compute_units_are_counted_as_under_vulkan),
        cmocka_unit_test(a_cpu_is_divided_unless_it_has_too_few_cores),
        cmocka_unit_test(lack_of_memory_at_the_first_enqueue_is_a_memory_error),
        cmocka_unit_test(a_kernels_own_group_limit_is_reported),
        cmocka_unit_test(work_that_is_silently_dropped_is_an_error),
        cmocka_unit_test(compute_passes_an_upload_that_is_stuck),
        SCRATCH_TEST(pocl_is_asked_for_a_binary_only_after_several_builds),
        SCRATCH_TEST(a_cached_binary_is_used_unless_the_driver_refuses_it),
        cmocka_unit_test(opening_without_a_platform_gives_the_remedy),
        cmocka_unit_test(a_step_whose_kernel_fails_to_build_gives_its_name_and_the_log),
        cmocka_unit_test(a_step_that_lacks_memory_at_an_enqueue_says_so),
        cmocka_unit_test(the_budget_leaves_room_for_the_bounce_buffers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
