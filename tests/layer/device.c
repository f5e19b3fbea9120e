/* The life of a device. */
#include "layer.h"
#include "scheduler.h"
#include "support.h"

#include <stdlib.h>
#include <vulkan/vk_layer.h>

/* Takes this layer's link off the loader's chain. */
static const VkLayerDeviceLink *take_link(const VkDeviceCreateInfo *info) {
    const VkStructureType type = VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO;
    VkLayerDeviceCreateInfo *chain = find_in_chain(info->pNext, type);
    while (chain->function != VK_LAYER_LINK_INFO) {
        chain = find_in_chain(chain->pNext, type);
    }
    const VkLayerDeviceLink *link = chain->u.pLayerInfo;
    chain->u.pLayerInfo = link->pNext;
    return link;
}

/* Asks the driver for its one queue, and for those extensions that are its own. */
static VkResult create_real_device(PFN_vkCreateDevice create, VkPhysicalDevice physical,
                                   const VkDeviceCreateInfo *info,
                                   const VkAllocationCallbacks *allocator, VkDevice *handle) {
    const char **extensions = allocate(info->enabledExtensionCount, sizeof *extensions);
    uint32_t count = 0;
    bool refused = false;
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++) {
        const char *name = info->ppEnabledExtensionNames[i];
        refused |= extension_is_hidden(physical, name);
        if (!extension_is_added(name)) {
            extensions[count++] = name;
        }
    }
    const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueCount = 1,
                                           .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo real = *info;
    real.queueCreateInfoCount = 1;
    real.pQueueCreateInfos = &queue;
    real.enabledExtensionCount = count;
    real.ppEnabledExtensionNames = extensions;
    VkResult result =
        refused ? VK_ERROR_EXTENSION_NOT_PRESENT : create(physical, &real, allocator, handle);
    free(extensions);
    return result;
}

static bool enables(const VkDeviceCreateInfo *info, const char *extension) {
    bool found = false;
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++) {
        found |= strcmp(info->ppEnabledExtensionNames[i], extension) == 0;
    }
    return found;
}

static void load_calls(layer_device *device) {
#define LOAD(name) device->next.name = (PFN_vk##name)device->find_next(device->handle, "vk" #name);
#define LOAD_EITHER(name)                                                                      \
    LOAD(name)                                                                                 \
    if (!device->next.name) {                                                                  \
        device->next.name = (PFN_vk##name)device->find_next(device->handle, "vk" #name "KHR"); \
    }
    DEVICE_CALLS(LOAD)
    TIMELINE_CALLS(LOAD_EITHER)
#undef LOAD_EITHER
#undef LOAD
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *handle) {
    layer_instance *instance = instance_of(physical);
    if (account_call(account_without_device(), "vkCreateDevice") == FAULT_REFUSE) {
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }
    const VkLayerDeviceLink *link = take_link(info);
    PFN_vkCreateDevice create =
        (PFN_vkCreateDevice)link->pfnNextGetInstanceProcAddr(instance->handle, "vkCreateDevice");
    VkResult result = create_real_device(create, physical, info, allocator, handle);
    if (result != VK_SUCCESS) {
        return result;
    }
    VkPhysicalDeviceProperties properties;
    describe_device(physical, &properties);
    layer_device *device = allocate(1, sizeof *device);
    *device = (layer_device){.handle = *handle,
                             .instance = instance,
                             .find_next = link->pfnNextGetDeviceProcAddr,
                             .limits = properties.limits,
                             .queues = queues_requested(instance, info),
                             .has_foreign_queues =
                                 enables(info, VK_EXT_QUEUE_FAMILY_FOREIGN_EXTENSION_NAME),
                             .account = account_open(),
                             .allocations = TABLE_EMPTY,
                             .buffers = TABLE_EMPTY,
                             .pools = TABLE_EMPTY,
                             .command_buffers = TABLE_EMPTY};
    instance->device = device->account;
    load_calls(device);
    device->scheduler = scheduler_start(device);
    registry_add(*handle, device);
    return count_if_made(device, VK_SUCCESS);
}

static void destroy_device(VkDevice handle, const VkAllocationCallbacks *allocator) {
    layer_device *device = device_of(handle);
    scheduler_stop(device->scheduler);
    if (device->allocation_count) {
        fail_loudly("a device was destroyed before %u of its allocations",
                    device->allocation_count);
    }
    registry_remove(handle);
    device->next.DestroyDevice(handle, allocator);
    account_add_objects(device->account, -1);
    free(device);
}

const hook device_hooks[] = {
    HOOK("vkCreateDevice", create_device),
    HOOK("vkDestroyDevice", destroy_device),
    {0},
};
