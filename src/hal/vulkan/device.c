/* Logical devices and their queues, and the back end's table. */
#include "hal/vulkan/objects.h"

/* A new instance need not list devices in the old order. The search starts at the old index, which
 * tells twins apart where nothing else does. */
static yk_status find_physical(vulkan_device *device, yk_failure *failure) {
    uint32_t count = device->instance.device_count;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = (device->base.info.index + i) % count;
        yk_status status =
            vulkan_physical_describe(&device->instance, index, &device->physical, failure);
        TRY(status == YK_ERROR_MEMORY ? status : YK_OK);
        if (status == YK_OK && info_is_same_device(&device->physical.info, &device->base.info)) {
            return YK_OK;
        }
    }
    return FAIL(failure, YK_ERROR_NO_DEVICE, "its driver no longer offers it");
}

static uint32_t choose_extensions(const vulkan_physical *physical,
                                  const char *names[EXTENSION_COUNT]) {
    bool promoted = physical->version >= VK_API_VERSION_1_2;
    const bool wanted[EXTENSION_COUNT] = {
        [EXTENSION_TIMELINE] = !promoted,
        [EXTENSION_HOST_QUERY_RESET] = !promoted,
        [EXTENSION_HOST_IMPORT] = true,
        [EXTENSION_FOREIGN_QUEUES] = physical->info.limits.host_import,
        [EXTENSION_PORTABILITY] = true, /* the specification demands it where it is offered */
        [EXTENSION_MATRICES] = physical->info.matrices.count > 0,
        [EXTENSION_SUBGROUP_SIZE] = physical->info.matrices.count > 0,
        [EXTENSION_BF16] = physical->bf16_matrices,
    };
    uint32_t count = 0;
    for (size_t i = 0; i < EXTENSION_COUNT; i++) {
        if (wanted[i] && physical->extensions[i]) {
            names[count++] = vulkan_extension_names[i];
        }
    }
    return count;
}

static yk_status create_device(vulkan_device *device, yk_failure *failure) {
    const vulkan_physical *physical = &device->physical;
    const float priorities[HAL_QUEUE_COUNT] = {0.5f, 0.5f};
    VkDeviceQueueCreateInfo queues[HAL_QUEUE_COUNT];
    device->queue_count = physical->info.limits.transfer_queue ? 2 : 1;
    uint32_t family_count = queues_differ_in_family(physical) ? 2 : 1;
    for (uint32_t i = 0; i < family_count; i++) {
        queues[i] = (VkDeviceQueueCreateInfo){
            VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = physical->families[i],
            .queueCount = device->queue_count / family_count, .pQueuePriorities = priorities};
    }
    VkPhysicalDeviceHostQueryResetFeatures reset = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_HOST_QUERY_RESET_FEATURES, .hostQueryReset = VK_TRUE};
    VkPhysicalDeviceTimelineSemaphoreFeatures timeline = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES,
        .pNext = physical->host_query_reset ? &reset : NULL, .timelineSemaphore = VK_TRUE};
    half_features halves;
    const char *extensions[EXTENSION_COUNT];
    VkDeviceCreateInfo description = {
        VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = halves_enable(physical, &halves, &timeline),
        .queueCreateInfoCount = family_count,
        .pQueueCreateInfos = queues,
        .enabledExtensionCount = choose_extensions(physical, extensions),
        .ppEnabledExtensionNames = extensions,
    };
    VkDevice handle;
    TRY(vulkan_check(matrices_create_device(physical, description, &handle), "vkCreateDevice",
                     failure));
    device->handle = handle;
    return YK_OK;
}

static void load_functions(vulkan_device *device) {
    bool promoted = device->physical.version >= VK_API_VERSION_1_2;
    device->wait_semaphores = (PFN_vkWaitSemaphores)vkGetDeviceProcAddr(
        device->handle, promoted ? "vkWaitSemaphores" : "vkWaitSemaphoresKHR");
    device->reset_queries = (PFN_vkResetQueryPool)vkGetDeviceProcAddr(
        device->handle, promoted ? "vkResetQueryPool" : "vkResetQueryPoolEXT");
    device->host_pointer_properties = (PFN_vkGetMemoryHostPointerPropertiesEXT)vkGetDeviceProcAddr(
        device->handle, "vkGetMemoryHostPointerPropertiesEXT");
}

static yk_status open_queue(vulkan_device *device, hal_queue kind, yk_failure *failure) {
    vulkan_queue *queue = &device->queues[kind];
    uint32_t family = device->physical.families[kind];
    bool second = kind == HAL_QUEUE_TRANSFER && !queues_differ_in_family(&device->physical);
    vkGetDeviceQueue(device->handle, family, second, &queue->handle);
    VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .queueFamilyIndex = family};
    VULKAN_CREATE(vkCreateCommandPool, device->handle, &pool, queue->pool);
    VkSemaphoreTypeCreateInfo type = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                      .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo semaphore = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type};
    VULKAN_CREATE(vkCreateSemaphore, device->handle, &semaphore, queue->timeline);
    return YK_OK;
}

/* Each logical device has its own instance: those of one instance share a CPU driver's threads. */
static yk_status open_device(hal_device *base, uint32_t ordinal, uint32_t count,
                             yk_failure *failure) {
    (void)ordinal;
    (void)count;
    vulkan_device *device = (vulkan_device *)base;
    TRY(vulkan_instance_create(&device->instance, failure));
    TRY(find_physical(device, failure));
    TRY(create_device(device, failure));
    load_functions(device);
    for (hal_queue kind = 0; kind < device->queue_count; kind++) {
        TRY(open_queue(device, kind, failure));
    }
    return YK_OK;
}

static void close_device(hal_device *base) {
    vulkan_device *device = (vulkan_device *)base;
    if (device->handle) {
        vkDeviceWaitIdle(device->handle);
        marker_pages_destroy(device);
        for (uint32_t i = 0; i < device->queue_count; i++) {
            vkDestroySemaphore(device->handle, device->queues[i].timeline, NULL);
            vkDestroyCommandPool(device->handle, device->queues[i].pool, NULL);
        }
        vkDestroyDevice(device->handle, NULL);
    }
    if (device->compiler) {
        shaderc_compiler_release(device->compiler);
    }
    vulkan_instance_destroy(&device->instance);
}

const back_end vulkan_back_end = {
    .device_size = sizeof(vulkan_device),
    .buffer_size = sizeof(vulkan_buffer),
    .program_size = sizeof(vulkan_program),
    .list_size = sizeof(vulkan_list),
    .enumerate = vulkan_enumerate,
    .open = open_device,
    .close = close_device,
    .buffer_create = vulkan_buffer_create,
    .buffer_destroy = vulkan_buffer_destroy,
    .buffer_flush = vulkan_buffer_flush,
    .buffer_invalidate = vulkan_buffer_invalidate,
    .program_create = vulkan_program_create,
    .program_destroy = vulkan_program_destroy,
    .list_create = vulkan_list_create,
    .list_destroy = vulkan_list_destroy,
    .list_submit = vulkan_list_submit,
    .list_wait = vulkan_list_wait,
    .list_times = vulkan_list_times,
};
