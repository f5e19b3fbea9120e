/* The loader's way in: finds the hook for a call, and the layer's object for a handle. */
#include "layer.h"
#include "support.h"

#include <string.h>
#include <vulkan/vk_layer.h>

/* Vulkan gives a layer no pointer of its own, so this has to be global. */
static handle_table registry = TABLE_EMPTY;

/* An instance shares its dispatch table with its physical devices, and a device with its queues and
 * command buffers. A pointer to the table is the first word of each. */
static uint64_t dispatch_key(const void *handle) {
    return *(const uintptr_t *)handle;
}

void registry_add(const void *handle, void *object) {
    table_set(&registry, dispatch_key(handle), (table_value){.pointer = object});
}

void registry_remove(const void *handle) {
    table_take(&registry, dispatch_key(handle));
}

layer_instance *instance_of(const void *handle) {
    return table_get(&registry, dispatch_key(handle)).pointer;
}

layer_device *device_of(const void *handle) {
    return table_get(&registry, dispatch_key(handle)).pointer;
}

void *find_in_chain(const void *chain, VkStructureType type) {
    VkBaseOutStructure *link = (VkBaseOutStructure *)chain;
    while (link && link->sType != type) {
        link = link->pNext;
    }
    return link;
}

static void refuse_call(void) {
    fail_loudly("this call would get past the layer's checks: see unmodelled_calls in %s",
                __FILE__);
}

static const hook unmodelled_calls[] = {
    HOOK("vkBindBufferMemory2", refuse_call),
    HOOK("vkCmdCopyBuffer2", refuse_call),
    HOOK("vkCmdDispatchBase", refuse_call),
    HOOK("vkCmdDispatchIndirect", refuse_call),
    HOOK("vkCmdPipelineBarrier2", refuse_call),
    HOOK("vkCmdPushDescriptorSet", refuse_call),
    HOOK("vkCmdPushDescriptorSetWithTemplate", refuse_call),
    HOOK("vkGetDeviceBufferMemoryRequirements", refuse_call),
    HOOK("vkGetDeviceQueue2", refuse_call),
    HOOK("vkMapMemory2", refuse_call),
    HOOK("vkQueueBindSparse", refuse_call),
    HOOK("vkQueueSubmit2", refuse_call),
    HOOK("vkUpdateDescriptorSetWithTemplate", refuse_call),
    {0},
};

/* A hook serves its call with the suffix KHR too. */
static PFN_vkVoidFunction find_hook(const hook *const *tables, const char *name) {
    for (; *tables; tables++) {
        for (const hook *entry = *tables; entry->name; entry++) {
            size_t length = strlen(entry->name);
            if (strncmp(name, entry->name, length) == 0 &&
                (name[length] == '\0' || strcmp(name + length, "KHR") == 0)) {
                return entry->function;
            }
        }
    }
    return NULL;
}

static PFN_vkVoidFunction find_device_call(VkDevice handle, const char *name) {
    if (strcmp(name, "vkGetDeviceProcAddr") == 0) {
        return (PFN_vkVoidFunction)find_device_call;
    }
    const hook *const tables[] = {device_hooks,         memory_hooks, command_hooks,
                                  command_buffer_hooks, object_hooks, queue_hooks,
                                  unmodelled_calls,     NULL};
    PFN_vkVoidFunction next = device_of(handle)->find_next(handle, name);
    PFN_vkVoidFunction own = find_hook(tables, name);
    return next && own ? own : next;
}

static PFN_vkVoidFunction find_instance_call(VkInstance handle, const char *name) {
    if (strcmp(name, "vkGetInstanceProcAddr") == 0) {
        return (PFN_vkVoidFunction)find_instance_call;
    }
    const hook *const tables[] = {instance_hooks, physical_device_hooks, device_hooks, NULL};
    PFN_vkVoidFunction own = find_hook(tables, name);
    return own || !handle ? own : instance_of(handle)->find_next(handle, name);
}

__attribute__((visibility("default"))) VkResult
vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *pVersionStruct) {
    if (pVersionStruct->loaderLayerInterfaceVersion < 2) {
        return VK_ERROR_INITIALIZATION_FAILED;
    }
    pVersionStruct->loaderLayerInterfaceVersion = 2;
    pVersionStruct->pfnGetInstanceProcAddr = find_instance_call;
    pVersionStruct->pfnGetDeviceProcAddr = find_device_call;
    pVersionStruct->pfnGetPhysicalDeviceProcAddr = NULL;
    return VK_SUCCESS;
}
