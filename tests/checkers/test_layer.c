/* The discrete-GPU layer is only worth having if it bites: each test plants a fault that a CPU
 * driver forgives, beside the correct code. */
#include "injector/injector.h"
#include "os/clock.h"
#include "support/bare_vulkan.h"
#include "support/child.h"
#include "support/testing.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define ATOM UINT64_C(256)
#define ATOM_FLOATS (ATOM / sizeof(float))
#define BYTES (2 * ATOM)
#define TIMEOUT 60.0 /* seconds, for work that must finish */
#define GLANCE 0.05  /* seconds, for work that must not */
#define AT_ONCE ((bare_point){0})
#define NANOSECONDS(seconds) ((uint64_t)((seconds)*1e9))

static int clear_settings(void **state) {
    (void)state;
    const char *const names[] = {"YOKE_LAYER_MAX_BINDING",    "YOKE_LAYER_MAX_ALLOCATION",
                                 "YOKE_LAYER_MAX_GROUPS",     "YOKE_LAYER_HEAP",
                                 "YOKE_LAYER_DELAY_US",       "YOKE_LAYER_LATE_COMPUTE",
                                 "YOKE_LAYER_MAX_ALLOCATIONS"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        unsetenv(names[i]);
    }
    injector_restart();
    return 0;
}

static bare_gpu open_with_small_limits(void) {
    setenv("YOKE_LAYER_MAX_BINDING", "1024", 1);
    setenv("YOKE_LAYER_MAX_ALLOCATION", "4096", 1);
    setenv("YOKE_LAYER_MAX_GROUPS", "7", 1);
    setenv("YOKE_LAYER_HEAP", "6144", 1);
    return bare_open();
}

static void copy_and_wait(bare_gpu *gpu, bare_buffer from, bare_buffer to) {
    assert_true(bare_wait(gpu, bare_copy(gpu, BARE_COMPUTE, from, to, BYTES, AT_ONCE), TIMEOUT));
}

static bare_buffer filled_buffer(bare_gpu *gpu, uint32_t type, float value) {
    bare_buffer buffer = bare_create_buffer(gpu, type, BYTES);
    for (size_t i = 0; i < BYTES / sizeof(float); i++) {
        buffer.host[i] = value;
    }
    return buffer;
}

static bool has_extension(const bare_gpu *gpu, const char *name) {
    VkExtensionProperties extensions[512];
    uint32_t count = sizeof extensions / sizeof *extensions;
    assert_int_equal(vkEnumerateDeviceExtensionProperties(gpu->physical, NULL, &count, extensions),
                     VK_SUCCESS);
    bool found = false;
    for (uint32_t i = 0; i < count; i++) {
        found |= strcmp(extensions[i].extensionName, name) == 0;
    }
    return found;
}

static void the_device_is_a_discrete_card_with_lowered_limits(void **state) {
    (void)state;
    bare_gpu gpu = open_with_small_limits();
    VkPhysicalDevicePCIBusInfoPropertiesEXT pci = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
    VkPhysicalDeviceVulkan11Properties core = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &pci};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &core};
    vkGetPhysicalDeviceProperties2(gpu.physical, &all);
    const VkPhysicalDeviceLimits *limits = &all.properties.limits;
    assert_int_equal(all.properties.deviceType, VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU);
    assert_int_equal(pci.pciBus, 0xf0);
    assert_int_equal(core.maxMemoryAllocationSize, 4096);
    assert_int_equal(limits->maxStorageBufferRange, 1024);
    assert_int_equal(limits->maxComputeWorkGroupCount[1], 7);
    assert_int_equal(limits->maxComputeWorkGroupInvocations, 256);
    assert_int_equal(limits->minStorageBufferOffsetAlignment, 256);
    assert_int_equal(limits->nonCoherentAtomSize, ATOM);
    assert_true(has_extension(&gpu, VK_EXT_PCI_BUS_INFO_EXTENSION_NAME));
    assert_false(has_extension(&gpu, VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME));
    bare_close(&gpu);
}

static void memory_types_and_queues_are_those_of_a_card(void **state) {
    (void)state;
    bare_gpu gpu = bare_open();
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(gpu.physical, &memory);
    assert_int_equal(memory.memoryTypeCount, 3);
    assert_int_equal(memory.memoryTypes[0].propertyFlags, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    assert_int_equal(memory.memoryTypes[1].propertyFlags,
                     VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
    assert_int_equal(memory.memoryTypes[2].propertyFlags,
                     VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    VkQueueFamilyProperties families[BARE_QUEUE_COUNT] = {0};
    vkGetPhysicalDeviceQueueFamilyProperties(gpu.physical, &gpu.queue_count, families);
    assert_true(families[BARE_COMPUTE].queueFlags & VK_QUEUE_COMPUTE_BIT);
    assert_int_equal(families[BARE_TRANSFER].queueFlags, VK_QUEUE_TRANSFER_BIT);
    bare_close(&gpu);
}

static void new_memory_holds_nan(void **state) {
    (void)state;
    bare_gpu gpu = bare_open();
    bare_buffer seen = filled_buffer(&gpu, BARE_UNCACHED, 1);
    copy_and_wait(&gpu, bare_create_buffer(&gpu, BARE_DEVICE_LOCAL, BYTES), seen);
    bare_buffer uncached = bare_create_buffer(&gpu, BARE_UNCACHED, BYTES);
    bare_buffer cached = bare_create_buffer(&gpu, BARE_CACHED, BYTES);
    for (size_t i = 0; i < BYTES / sizeof(float); i++) {
        assert_true(isnan(seen.host[i]) && isnan(uncached.host[i]) && isnan(cached.host[i]));
    }
    bare_close(&gpu);
}

static void the_device_sees_only_flushed_atoms(void **state) {
    (void)state;
    bare_gpu gpu = bare_open();
    bare_buffer cached = filled_buffer(&gpu, BARE_CACHED, 5);
    bare_buffer seen = filled_buffer(&gpu, BARE_UNCACHED, 1);
    copy_and_wait(&gpu, cached, seen);
    assert_true(isnan(seen.host[0]) && isnan(seen.host[ATOM_FLOATS]));
    bare_flush(&gpu, cached, ATOM, ATOM);
    copy_and_wait(&gpu, cached, seen);
    assert_true(isnan(seen.host[ATOM_FLOATS - 1]) && seen.host[ATOM_FLOATS] == 5);
    bare_close(&gpu);
}

static void the_host_sees_only_invalidated_atoms(void **state) {
    (void)state;
    bare_gpu gpu = bare_open();
    bare_buffer cached = filled_buffer(&gpu, BARE_CACHED, 1);
    bare_flush(&gpu, cached, 0, VK_WHOLE_SIZE);
    copy_and_wait(&gpu, filled_buffer(&gpu, BARE_UNCACHED, 5), cached);
    assert_true(cached.host[0] == 1 && cached.host[ATOM_FLOATS] == 1);
    bare_invalidate(&gpu, cached, 0, ATOM);
    assert_true(cached.host[ATOM_FLOATS - 1] == 5 && cached.host[ATOM_FLOATS] == 1);
    bare_close(&gpu);
}

/* Writes 5 on one queue, then reads it on the other. The gate lets both start together, so the
 * outcome does not depend on how fast this thread submits. */
static float pass_between_queues(uint32_t writer, uint32_t reader, bool reader_waits) {
    bare_gpu gpu = bare_open();
    bare_buffer source = filled_buffer(&gpu, BARE_UNCACHED, 5);
    bare_buffer middle = bare_create_buffer(&gpu, BARE_DEVICE_LOCAL, BYTES);
    bare_buffer seen = filled_buffer(&gpu, BARE_UNCACHED, 1);
    bare_point written = bare_copy(&gpu, writer, source, middle, BYTES, gpu.gate);
    bare_copy(&gpu, reader, middle, seen, BYTES, reader_waits ? written : gpu.gate);
    bare_open_gate(&gpu);
    assert_int_equal(vkDeviceWaitIdle(gpu.device), VK_SUCCESS);
    float value = seen.host[0];
    bare_close(&gpu);
    return value;
}

static void compute_overtakes_a_transfer_that_it_does_not_wait_for(void **state) {
    (void)state;
    assert_true(isnan(pass_between_queues(BARE_TRANSFER, BARE_COMPUTE, false)));
    assert_true(pass_between_queues(BARE_TRANSFER, BARE_COMPUTE, true) == 5);
}

static void a_transfer_overtakes_late_compute_that_it_does_not_wait_for(void **state) {
    (void)state;
    setenv("YOKE_LAYER_LATE_COMPUTE", "1", 1);
    assert_true(isnan(pass_between_queues(BARE_COMPUTE, BARE_TRANSFER, false)));
    assert_true(pass_between_queues(BARE_COMPUTE, BARE_TRANSFER, true) == 5);
}

static void a_transfer_never_ends_before_its_delay(void **state) {
    (void)state;
    setenv("YOKE_LAYER_DELAY_US", "200000", 1);
    bare_gpu gpu = bare_open();
    bare_buffer source = filled_buffer(&gpu, BARE_UNCACHED, 5);
    bare_buffer seen = filled_buffer(&gpu, BARE_UNCACHED, 1);
    double start = clock_seconds();
    bare_point end = bare_copy(&gpu, BARE_TRANSFER, source, seen, BYTES, AT_ONCE);
    assert_true(bare_wait(&gpu, end, TIMEOUT));
    assert_true(clock_seconds() - start >= 0.2);
    assert_true(seen.host[0] == 5);
    bare_close(&gpu);
}

static void a_fence_waits_for_held_work(void **state) {
    (void)state;
    bare_gpu gpu = bare_open();
    bare_buffer seen = filled_buffer(&gpu, BARE_UNCACHED, 1);
    bare_copy(&gpu, BARE_TRANSFER, filled_buffer(&gpu, BARE_UNCACHED, 5), seen, BYTES, gpu.gate);
    VkFence fence = VK_NULL_HANDLE;
    const VkFenceCreateInfo info = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    assert_int_equal(vkCreateFence(gpu.device, &info, NULL, &fence), VK_SUCCESS);
    assert_int_equal(vkQueueSubmit(gpu.queues[BARE_TRANSFER], 0, NULL, fence), VK_SUCCESS);
    assert_int_equal(vkWaitForFences(gpu.device, 1, &fence, true, NANOSECONDS(GLANCE)), VK_TIMEOUT);
    bare_open_gate(&gpu);
    assert_int_equal(vkWaitForFences(gpu.device, 1, &fence, true, NANOSECONDS(TIMEOUT)),
                     VK_SUCCESS);
    assert_true(seen.host[0] == 5);
    vkDestroyFence(gpu.device, fence, NULL);
    bare_close(&gpu);
}

static void allocations_are_held_to_the_limit_and_the_heap(void **state) {
    (void)state;
    bare_gpu gpu = open_with_small_limits();
    VkDeviceMemory memory = VK_NULL_HANDLE;
    const VkResult refused = VK_ERROR_OUT_OF_DEVICE_MEMORY;
    assert_int_equal(bare_allocate(&gpu, BARE_DEVICE_LOCAL, 4097, &memory), refused);
    assert_int_equal(bare_allocate(&gpu, BARE_CACHED, 4097, &memory), refused);
    bare_create_buffer(&gpu, BARE_DEVICE_LOCAL, 4096);
    assert_int_equal(bare_allocate(&gpu, BARE_DEVICE_LOCAL, 2049, &memory), refused);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(bare_allocate(&gpu, BARE_DEVICE_LOCAL, 2048, &memory), VK_SUCCESS);
        vkFreeMemory(gpu.device, memory, NULL);
    }
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                             &budget};
    vkGetPhysicalDeviceMemoryProperties2(gpu.physical, &all);
    assert_int_equal(budget.heapBudget[0], 6144);
    assert_int_equal(budget.heapUsage[0], 4096);
    bare_close(&gpu);
}

static void bind(uint64_t offset, uint64_t bytes) {
    bare_gpu gpu = open_with_small_limits();
    bare_bind(&gpu, bare_create_buffer(&gpu, BARE_DEVICE_LOCAL, 2048), offset, bytes);
    bare_close(&gpu);
}

static void bind_too_much(void) {
    bind(0, 1028);
}

static void bind_too_much_as_the_whole(void) {
    bind(768, VK_WHOLE_SIZE);
}

static void bind_past_the_end(void) {
    bind(1792, 512);
}

static void bind_unaligned(void) {
    bind(128, 4);
}

static void bad_bindings_are_fatal(void **state) {
    (void)state;
    bind(1024, VK_WHOLE_SIZE);
    assert_child_fails(bind_too_much, "a binding of 1028 bytes exceeds the limit of 1024");
    assert_child_fails(bind_too_much_as_the_whole, "a binding of 1280 bytes exceeds");
    assert_child_fails(bind_past_the_end, "leaves its buffer");
    assert_child_fails(bind_unaligned, "offset of 128 is no multiple of 256");
}

static void dispatch(uint32_t queue, uint32_t group_size, uint32_t groups_y) {
    bare_gpu gpu = open_with_small_limits();
    bare_dispatch(&gpu, bare_begin(&gpu, queue), group_size, 7, groups_y);
    bare_close(&gpu);
}

static void dispatch_too_many_groups(void) {
    dispatch(BARE_COMPUTE, 256, 8);
}

static void dispatch_too_large_groups(void) {
    dispatch(BARE_COMPUTE, 257, 7);
}

static void dispatch_on_the_transfer_queue(void) {
    dispatch(BARE_TRANSFER, 256, 7);
}

static void bad_dispatches_are_fatal(void **state) {
    (void)state;
    dispatch(BARE_COMPUTE, 256, 7);
    assert_child_fails(dispatch_too_many_groups, "7 x 8 x 1 workgroups exceeds");
    assert_child_fails(dispatch_too_large_groups, "257 invocations exceeds");
    assert_child_fails(dispatch_on_the_transfer_queue, "a queue of family 1 cannot dispatch");
}

static void map_device_memory(void) {
    bare_gpu gpu = bare_open();
    bare_buffer buffer = bare_create_buffer(&gpu, BARE_DEVICE_LOCAL, BYTES);
    vkMapMemory(gpu.device, buffer.memory, 0, VK_WHOLE_SIZE, 0, &(void *){NULL});
}

static void flush_half_an_atom(void) {
    bare_gpu gpu = bare_open();
    bare_flush(&gpu, bare_create_buffer(&gpu, BARE_CACHED, BYTES), 0, ATOM / 2);
}

static void import_host_memory(void) {
    bare_gpu gpu = bare_open();
    const VkImportMemoryHostPointerInfoEXT import = {
        VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT};
    const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &import, BYTES};
    vkAllocateMemory(gpu.device, &info, NULL, &(VkDeviceMemory){VK_NULL_HANDLE});
}

static void allocate_too_often(void) {
    setenv("YOKE_LAYER_MAX_ALLOCATIONS", "1", 1);
    bare_gpu gpu = bare_open();
    bare_create_buffer(&gpu, BARE_CACHED, BYTES);
    bare_create_buffer(&gpu, BARE_CACHED, BYTES);
}

static void bad_uses_of_memory_are_fatal(void **state) {
    (void)state;
    assert_child_fails(allocate_too_often, "may have only 1 allocations");
    assert_child_fails(map_device_memory, "device-local memory cannot be mapped");
    assert_child_fails(flush_half_an_atom, "128 bytes at 0 are not whole atoms");
    assert_child_fails(import_host_memory, "cannot import host pointers");
}

static void write_for_the_host_without_a_barrier(void) {
    bare_gpu gpu = bare_open();
    VkCommandBuffer commands = bare_begin(&gpu, BARE_COMPUTE);
    vkCmdFillBuffer(commands, bare_create_buffer(&gpu, BARE_UNCACHED, BYTES).handle, 0, BYTES, 0);
    vkEndCommandBuffer(commands);
}

static void share_an_exclusive_buffer(void) {
    bare_gpu gpu = bare_open();
    const VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = BYTES,
                                     .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkBuffer buffer = VK_NULL_HANDLE;
    vkCreateBuffer(gpu.device, &info, NULL, &buffer);
    vkBindBufferMemory(gpu.device, buffer,
                       bare_create_buffer(&gpu, BARE_DEVICE_LOCAL, BYTES).memory, 0);
    vkCmdFillBuffer(bare_begin(&gpu, BARE_COMPUTE), buffer, 0, BYTES, 0);
    vkCmdFillBuffer(bare_begin(&gpu, BARE_TRANSFER), buffer, 0, BYTES, 0);
}

static void free_commands_in_flight(void) {
    injector_plant("hang 1 vkQueueSubmit 1");
    bare_gpu gpu = bare_open();
    VkCommandBuffer commands = bare_begin(&gpu, BARE_COMPUTE);
    vkEndCommandBuffer(commands);
    const VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                               .pCommandBuffers = &commands};
    vkQueueSubmit(gpu.queues[BARE_COMPUTE], 1, &info, VK_NULL_HANDLE);
    vkFreeCommandBuffers(gpu.device, gpu.pools[BARE_COMPUTE], 1, &commands);
}

static void bad_uses_of_commands_are_fatal(void **state) {
    (void)state;
    assert_child_fails(write_for_the_host_without_a_barrier, "no barrier makes that available");
    assert_child_fails(share_an_exclusive_buffer, "two queue families use an exclusive buffer");
    assert_child_fails(free_commands_in_flight, "freed while in flight");
}

/* The device, two pools, three semaphores, and a buffer with its memory. */
static void the_books_count_what_exists(void **state) {
    (void)state;
    bare_gpu gpu = bare_open();
    bare_create_buffer(&gpu, BARE_DEVICE_LOCAL, BYTES);
    assert_int_equal(injector_books(1).objects, 8);
    assert_int_equal(injector_books(1).bytes, BYTES);
    bare_close(&gpu);
    assert_int_equal(injector_books(1).objects, 0);
    assert_int_equal(injector_books(1).bytes, 0);
}

static void the_chosen_device_hangs_from_the_chosen_submission(void **state) {
    (void)state;
    injector_plant("hang 2 vkQueueSubmit 3");
    for (int device = 1; device <= 3; device++) {
        bare_gpu gpu = bare_open();
        bare_buffer from = filled_buffer(&gpu, BARE_UNCACHED, 5);
        bare_buffer to = filled_buffer(&gpu, BARE_UNCACHED, 1);
        for (uint32_t submission = 1; submission <= 4; submission++) {
            bool hangs = device == 2 && submission >= 3;
            bare_point end = bare_copy(&gpu, submission % 2, from, to, BYTES, AT_ONCE);
            assert_int_equal(bare_wait(&gpu, end, hangs ? GLANCE : TIMEOUT), !hangs);
        }
        bare_close(&gpu);
    }
}

static void *pass_on_a_thread(void *total) {
    for (int round = 0; round < 4; round++) {
        *(float *)total += pass_between_queues(BARE_TRANSFER, BARE_COMPUTE, true);
    }
    return NULL;
}

static void threads_open_and_use_devices_side_by_side(void **state) {
    (void)state;
    enum { THREADS = 8 };
    pthread_t threads[THREADS];
    float totals[THREADS] = {0};
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, pass_on_a_thread, &totals[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    for (int i = 0; i < THREADS; i++) {
        assert_true(totals[i] == 4 * 5);
    }
}

#define TEST(name) cmocka_unit_test_setup(name, clear_settings)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_device_is_a_discrete_card_with_lowered_limits),
        TEST(memory_types_and_queues_are_those_of_a_card),
        TEST(new_memory_holds_nan),
        TEST(the_device_sees_only_flushed_atoms),
        TEST(the_host_sees_only_invalidated_atoms),
        TEST(compute_overtakes_a_transfer_that_it_does_not_wait_for),
        TEST(a_transfer_overtakes_late_compute_that_it_does_not_wait_for),
        TEST(a_transfer_never_ends_before_its_delay),
        TEST(a_fence_waits_for_held_work),
        TEST(allocations_are_held_to_the_limit_and_the_heap),
        TEST(bad_bindings_are_fatal),
        TEST(bad_dispatches_are_fatal),
        TEST(bad_uses_of_memory_are_fatal),
        TEST(bad_uses_of_commands_are_fatal),
        TEST(the_books_count_what_exists),
        TEST(the_chosen_device_hangs_from_the_chosen_submission),
        TEST(threads_open_and_use_devices_side_by_side),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
