/* The layer's rules for queue families and for imported pages, each with a planted fault. */
#include "support/bare_vulkan.h"
#include "support/child.h"
#include "support/harness.h"
#include "support/testing.h"

#include "hal/vulkan/objects.h"
#include "injector/injector.h"

#include <stdlib.h>

#define PAGES HAL_IMPORT_ALIGNMENT
#define BYTES UINT64_C(1024)
#define FOREIGN VK_QUEUE_FAMILY_FOREIGN_EXT

static int clear_settings(void **state) {
    (void)state;
    injector_restart();
    return unsetenv("YOKE_LAYER_QUEUES") || setenv("YOKE_LAYER_IMPORTS", "work", 1);
}

static const vulkan_device *open_with(const char *queues) {
    setenv("YOKE_LAYER_QUEUES", queues, 1);
    return (const vulkan_device *)harness_device(harness_open(0, 1));
}

static void ask_for_a_queue_too_many(void) {
    const vulkan_device *device = open_with("anv");
    const VkDeviceQueueCreateInfo queues = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                            .queueCount = 2, .pQueuePriorities = (float[]){1, 1}};
    const VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     .queueCreateInfoCount = 1, .pQueueCreateInfos = &queues};
    vkCreateDevice(device->physical.handle, &info, NULL, &(VkDevice){NULL});
}

static void take_a_queue_that_was_not_asked_for(void) {
    vkGetDeviceQueue(open_with("radv")->handle, 1, 2, &(VkQueue){NULL});
}

static void share_with_one_family_twice(void) {
    const VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                     .size = BYTES,
                                     .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT,
                                     .sharingMode = VK_SHARING_MODE_CONCURRENT,
                                     .queueFamilyIndexCount = 2,
                                     .pQueueFamilyIndices = (uint32_t[]){1, 1}};
    vkCreateBuffer(open_with("radv")->handle, &info, NULL, &(VkBuffer){VK_NULL_HANDLE});
}

static void reset_queries_on_a_copy_engine(void) {
    bare_gpu gpu = bare_open();
    vkCmdResetQueryPool(bare_begin(&gpu, BARE_TRANSFER), VK_NULL_HANDLE, 0, 1);
}

static void bad_uses_of_families_are_fatal(void **state) {
    (void)state;
    assert_child_fails(ask_for_a_queue_too_many, "family 0 cannot give 2 queues");
    assert_child_fails(take_a_queue_that_was_not_asked_for, "not asked for queue 2 of family 1");
    assert_child_fails(share_with_one_family_twice, "each of them once");
    assert_child_fails(reset_queries_on_a_copy_engine, "family 1 cannot reset queries");
}

/* A device with imported pages, and commands of its first queue that are being recorded. */
typedef struct importer {
    harness *h;
    hal_buffer *pages;
    VkCommandBuffer commands;
    VkPipelineStageFlags stage; /* after its barriers */
} importer;

static importer open_importer(void *pages) {
    importer made = {harness_open(0, 1), .stage = VK_PIPELINE_STAGE_TRANSFER_BIT};
    yk_failure failure;
    HAL_SUCCEEDS(hal_buffer_import(harness_device(made.h), pages, PAGES, &made.pages, &failure));
    const vulkan_device *device = (const vulkan_device *)harness_device(made.h);
    const VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                              .commandPool = device->queues[0].pool,
                                              .commandBufferCount = 1};
    assert_int_equal(vkAllocateCommandBuffers(device->handle, &info, &made.commands), VK_SUCCESS);
    vkBeginCommandBuffer(made.commands,
                         &(VkCommandBufferBeginInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO});
    return made;
}

static importer pass(importer to, uint32_t from_family, uint32_t to_family) {
    const VkBufferMemoryBarrier barrier = {
        VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER, .srcQueueFamilyIndex = from_family,
        .dstQueueFamilyIndex = to_family, .buffer = ((const vulkan_buffer *)to.pages)->handle,
        .size = BYTES};
    vkCmdPipelineBarrier(to.commands, VK_PIPELINE_STAGE_TRANSFER_BIT, to.stage, 0, 0, NULL, 1,
                         &barrier, 0, NULL);
    return to;
}

static importer start_with(uint32_t from_family, uint32_t to_family) {
    return pass(open_importer(aligned_alloc(PAGES, PAGES)), from_family, to_family);
}

static void write_past_what_was_acquired(void) {
    importer one = start_with(FOREIGN, 0);
    vkCmdFillBuffer(one.commands, ((const vulkan_buffer *)one.pages)->handle, 4, BYTES, 0);
}

static void acquire_twice(void) {
    pass(start_with(FOREIGN, 0), FOREIGN, 0);
}

static void acquire_from_the_same_card(void) {
    start_with(VK_QUEUE_FAMILY_EXTERNAL, 0);
}

static void acquire_for_another_family(void) {
    start_with(FOREIGN, 1);
}

static void release_without_acquiring(void) {
    start_with(0, FOREIGN);
}

static void release_in_a_barrier_for_the_host(void) {
    importer one = start_with(FOREIGN, 0);
    one.stage = VK_PIPELINE_STAGE_HOST_BIT;
    pass(one, 0, FOREIGN);
}

static void end_without_releasing(void) {
    vkEndCommandBuffer(start_with(FOREIGN, 0).commands);
}

static void imported_pages_must_be_acquired_and_released(void **state) {
    (void)state;
    assert_child_fails(write_past_what_was_acquired, "use imported pages that they have not");
    assert_child_fails(acquire_twice, "that they own already");
    assert_child_fails(acquire_from_the_same_card, "which alone can be another card");
    assert_child_fails(acquire_for_another_family, "between the commands' own family");
    assert_child_fails(release_without_acquiring, "release imported pages that they have not");
    assert_child_fails(release_in_a_barrier_for_the_host, "cannot change a buffer's owner");
    assert_child_fails(end_without_releasing, "end without releasing");
}

static hal_list *copy_list(importer on, uint64_t offset, bool writes) {
    hal_buffer *own = harness_buffer(on.h, HAL_MEMORY_DEVICE, BYTES);
    return HARNESS_LIST(on.h, HAL_QUEUE_COMPUTE,
                        writes ? harness_copy(own, 0, on.pages, offset, BYTES)
                               : harness_copy(on.pages, offset, own, 0, BYTES));
}

/* The first device's copy never ends. The second may use the bytes beside it, and read with it. */
static void meet(bool first_writes) {
    injector_plant("hang 1 vkQueueSubmit 1");
    void *pages = aligned_alloc(PAGES, PAGES);
    harness_submit(copy_list(open_importer(pages), 0, first_writes), NULL);
    importer second = open_importer(pages);
    harness_run(copy_list(second, BYTES, true));
    harness_run(copy_list(second, first_writes ? BYTES : 0, false));
    print_error("so far so good; ");
    harness_run(copy_list(second, BYTES - 1, !first_writes));
}

static void read_what_is_being_written(void) {
    meet(true);
}

static void write_what_is_being_read(void) {
    meet(false);
}

static void a_race_between_devices_on_imported_pages_is_fatal(void **state) {
    (void)state;
    assert_child_fails(
        read_what_is_being_written,
        "good; test driver: a device reads imported pages while another device writes");
    assert_child_fails(
        write_what_is_being_read,
        "good; test driver: a device writes imported pages while another device reads");
}

#define TEST(name) cmocka_unit_test_setup(name, clear_settings)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(bad_uses_of_families_are_fatal),
        TEST(imported_pages_must_be_acquired_and_released),
        TEST(a_race_between_devices_on_imported_pages_is_fatal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
