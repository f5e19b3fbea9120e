/* The calls that only need counting, and a chance to fail. */
#include "layer.h"
#include "support.h"

bool call_is_refused(const layer_device *device, const char *name) {
    return account_call(device->account, name) == FAULT_REFUSE;
}

VkResult count_if_made(const layer_device *device, VkResult result) {
    account_add_objects(device->account, result == VK_SUCCESS);
    return result;
}

#define DESTROY_HOOK(Object)                                               \
    static void destroy_##Object(VkDevice handle, Vk##Object object,       \
                                 const VkAllocationCallbacks *allocator) { \
        const layer_device *device = device_of(handle);                    \
        account_add_objects(device->account, object ? -1 : 0);             \
        device->next.Destroy##Object(handle, object, allocator);           \
    }

#define CREATE_HOOK(Object, refusal)                                                              \
    static VkResult create_##Object(VkDevice handle, const Vk##Object##CreateInfo *info,          \
                                    const VkAllocationCallbacks *allocator, Vk##Object *made) {   \
        const layer_device *device = device_of(handle);                                           \
        REFUSE_CREATION(device, "vkCreate" #Object, made, refusal);                               \
        return count_if_made(device, device->next.Create##Object(handle, info, allocator, made)); \
    }

CREATE_HOOK(DescriptorPool, VK_ERROR_FRAGMENTATION)
CREATE_HOOK(DescriptorSetLayout, VK_ERROR_OUT_OF_HOST_MEMORY)
CREATE_HOOK(PipelineLayout, VK_ERROR_OUT_OF_HOST_MEMORY)
CREATE_HOOK(QueryPool, VK_ERROR_OUT_OF_DEVICE_MEMORY)
CREATE_HOOK(Semaphore, VK_ERROR_OUT_OF_DEVICE_MEMORY)
DESTROY_HOOK(DescriptorPool)
DESTROY_HOOK(DescriptorSetLayout)
DESTROY_HOOK(Pipeline)
DESTROY_HOOK(PipelineLayout)
DESTROY_HOOK(QueryPool)
DESTROY_HOOK(ShaderModule)

/* Unlike the others, these two must clear their outputs when they fail. */
static VkResult create_pipelines(VkDevice handle, VkPipelineCache cache, uint32_t count,
                                 const VkComputePipelineCreateInfo *infos,
                                 const VkAllocationCallbacks *allocator, VkPipeline *pipelines) {
    const layer_device *device = device_of(handle);
    for (uint32_t i = 0; i < count && device->instance->settings.fixed_subgroups; i++) {
        if (find_in_chain(
                infos[i].stage.pNext,
                VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO)) {
            fail_loudly("a pipeline asks for a subgroup size, which no stage of this device can");
        }
    }
    if (call_is_refused(device, "vkCreateComputePipelines")) {
        memset(pipelines, 0, count * sizeof(VkPipeline));
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }
    VkResult result =
        device->next.CreateComputePipelines(handle, cache, count, infos, allocator, pipelines);
    for (uint32_t i = 0; i < count; i++) {
        account_add_objects(device->account, pipelines[i] != VK_NULL_HANDLE);
    }
    return result;
}

static VkResult allocate_sets(VkDevice handle, const VkDescriptorSetAllocateInfo *info,
                              VkDescriptorSet *sets) {
    const layer_device *device = device_of(handle);
    if (call_is_refused(device, "vkAllocateDescriptorSets")) {
        memset(sets, 0, info->descriptorSetCount * sizeof(VkDescriptorSet));
        return VK_ERROR_FRAGMENTED_POOL;
    }
    return device->next.AllocateDescriptorSets(handle, info, sets);
}

const hook object_hooks[] = {
    HOOK("vkAllocateDescriptorSets", allocate_sets),
    HOOK("vkCreateComputePipelines", create_pipelines),
    HOOK("vkCreateDescriptorPool", create_DescriptorPool),
    HOOK("vkCreateDescriptorSetLayout", create_DescriptorSetLayout),
    HOOK("vkCreatePipelineLayout", create_PipelineLayout),
    HOOK("vkCreateQueryPool", create_QueryPool),
    HOOK("vkCreateSemaphore", create_Semaphore),
    HOOK("vkDestroyDescriptorPool", destroy_DescriptorPool),
    HOOK("vkDestroyDescriptorSetLayout", destroy_DescriptorSetLayout),
    HOOK("vkDestroyPipeline", destroy_Pipeline),
    HOOK("vkDestroyPipelineLayout", destroy_PipelineLayout),
    HOOK("vkDestroyQueryPool", destroy_QueryPool),
    HOOK("vkDestroyShaderModule", destroy_ShaderModule),
    {0},
};
