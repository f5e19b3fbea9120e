/* The life of an instance. */
#include "layer.h"
#include "support.h"

#include <stdlib.h>
#include <vulkan/vk_layer.h>

/* Takes this layer's link off the loader's chain. */
static PFN_vkGetInstanceProcAddr take_link(const VkInstanceCreateInfo *info) {
    const VkStructureType type = VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO;
    VkLayerInstanceCreateInfo *chain = find_in_chain(info->pNext, type);
    while (chain->function != VK_LAYER_LINK_INFO) {
        chain = find_in_chain(chain->pNext, type);
    }
    const VkLayerInstanceLink *link = chain->u.pLayerInfo;
    chain->u.pLayerInfo = link->pNext;
    return link->pfnNextGetInstanceProcAddr;
}

static VkResult create_instance(const VkInstanceCreateInfo *info,
                                const VkAllocationCallbacks *allocator, VkInstance *handle) {
    if (account_call(account_without_device(), "vkCreateInstance") == FAULT_REFUSE) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    PFN_vkGetInstanceProcAddr find_next = take_link(info);
    PFN_vkCreateInstance create = (PFN_vkCreateInstance)find_next(NULL, "vkCreateInstance");
    VkResult result = create(info, allocator, handle);
    if (result != VK_SUCCESS) {
        return result;
    }
    layer_instance *instance = allocate(1, sizeof *instance);
    instance->handle = *handle;
    instance->find_next = find_next;
    instance->settings = settings_read();
#define LOAD(name) instance->next.name = (PFN_vk##name)find_next(*handle, "vk" #name);
    INSTANCE_CALLS(LOAD)
#undef LOAD
    registry_add(*handle, instance);
    account_add_objects(account_without_device(), 1);
    return VK_SUCCESS;
}

static void destroy_instance(VkInstance handle, const VkAllocationCallbacks *allocator) {
    layer_instance *instance = instance_of(handle);
    registry_remove(handle);
    instance->next.DestroyInstance(handle, allocator);
    account_add_objects(account_without_device(), -1);
    free(instance);
}

const hook instance_hooks[] = {
    HOOK("vkCreateInstance", create_instance),
    HOOK("vkDestroyInstance", destroy_instance),
    {0},
};
