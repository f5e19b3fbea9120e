#include "support/bare_vulkan.h"

#include "support/testing.h"

#define assert_success(call) assert_int_equal(call, VK_SUCCESS)

static void open_instance(bare_gpu *gpu) {
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                       .pApplicationInfo = &application};
    assert_success(vkCreateInstance(&info, NULL, &gpu->instance));
    vkEnumeratePhysicalDevices(gpu->instance, &(uint32_t){1}, &gpu->physical);
    assert_non_null(gpu->physical);
    vkGetPhysicalDeviceQueueFamilyProperties(gpu->physical, &gpu->queue_count, NULL);
    assert_in_range(gpu->queue_count, 1, BARE_QUEUE_COUNT);
}

static void open_device(bare_gpu *gpu) {
    const float priority = 1;
    VkDeviceQueueCreateInfo queues[BARE_QUEUE_COUNT];
    for (uint32_t i = 0; i < BARE_QUEUE_COUNT; i++) {
        queues[i] = (VkDeviceQueueCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                              .queueFamilyIndex = i,
                                              .queueCount = 1,
                                              .pQueuePriorities = &priority};
    }
    const VkPhysicalDeviceTimelineSemaphoreFeatures timelines = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES,
        .timelineSemaphore = VK_TRUE};
    const VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     .pNext = &timelines,
                                     .queueCreateInfoCount = gpu->queue_count,
                                     .pQueueCreateInfos = queues};
    assert_success(vkCreateDevice(gpu->physical, &info, NULL, &gpu->device));
}

static VkSemaphore create_timeline(const bare_gpu *gpu) {
    const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                            .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
    VkSemaphore semaphore = VK_NULL_HANDLE;
    assert_success(vkCreateSemaphore(gpu->device, &info, NULL, &semaphore));
    return semaphore;
}

bare_gpu bare_open(void) {
    bare_gpu gpu = {0};
    open_instance(&gpu);
    open_device(&gpu);
    gpu.gate = (bare_point){create_timeline(&gpu), 1};
    for (uint32_t i = 0; i < gpu.queue_count; i++) {
        vkGetDeviceQueue(gpu.device, i, 0, &gpu.queues[i]);
        const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                              .queueFamilyIndex = i};
        assert_success(vkCreateCommandPool(gpu.device, &pool, NULL, &gpu.pools[i]));
        gpu.submitted[i].semaphore = create_timeline(&gpu);
    }
    return gpu;
}

void bare_close(bare_gpu *gpu) {
    for (uint32_t i = 0; i < gpu->queue_count; i++) {
        vkDestroyCommandPool(gpu->device, gpu->pools[i], NULL);
        vkDestroySemaphore(gpu->device, gpu->submitted[i].semaphore, NULL);
    }
    vkDestroySemaphore(gpu->device, gpu->gate.semaphore, NULL);
    for (uint32_t i = 0; i < gpu->buffer_count; i++) {
        vkDestroyBuffer(gpu->device, gpu->buffers[i].handle, NULL);
        vkFreeMemory(gpu->device, gpu->buffers[i].memory, NULL);
    }
    vkDestroyDevice(gpu->device, NULL);
    vkDestroyInstance(gpu->instance, NULL);
}

VkResult bare_allocate(const bare_gpu *gpu, uint32_t type, uint64_t bytes, VkDeviceMemory *memory) {
    const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, bytes, type};
    return vkAllocateMemory(gpu->device, &info, NULL, memory);
}

bare_buffer bare_create_buffer(bare_gpu *gpu, uint32_t type, uint64_t bytes) {
    const uint32_t families[] = {BARE_COMPUTE, BARE_TRANSFER};
    const VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = bytes,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 VK_BUFFER_USAGE_STORAGE_BUFFER_BIT,
        .sharingMode =
            gpu->queue_count > 1 ? VK_SHARING_MODE_CONCURRENT : VK_SHARING_MODE_EXCLUSIVE,
        .queueFamilyIndexCount = gpu->queue_count,
        .pQueueFamilyIndices = families};
    bare_buffer buffer = {0};
    assert_success(vkCreateBuffer(gpu->device, &info, NULL, &buffer.handle));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(gpu->device, buffer.handle, &needs);
    assert_true(needs.memoryTypeBits & (1U << type));
    assert_success(bare_allocate(gpu, type, needs.size, &buffer.memory));
    assert_success(vkBindBufferMemory(gpu->device, buffer.handle, buffer.memory, 0));
    if (type != BARE_DEVICE_LOCAL) {
        void *host = NULL;
        assert_success(vkMapMemory(gpu->device, buffer.memory, 0, VK_WHOLE_SIZE, 0, &host));
        buffer.host = host;
    }
    assert_true(gpu->buffer_count < BARE_MAX_BUFFERS);
    gpu->buffers[gpu->buffer_count++] = buffer;
    return buffer;
}

static VkMappedMemoryRange mapped_range(bare_buffer buffer, uint64_t offset, uint64_t bytes) {
    return (VkMappedMemoryRange){VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE, NULL, buffer.memory, offset,
                                 bytes};
}

void bare_flush(const bare_gpu *gpu, bare_buffer buffer, uint64_t offset, uint64_t bytes) {
    const VkMappedMemoryRange range = mapped_range(buffer, offset, bytes);
    assert_success(vkFlushMappedMemoryRanges(gpu->device, 1, &range));
}

void bare_invalidate(const bare_gpu *gpu, bare_buffer buffer, uint64_t offset, uint64_t bytes) {
    const VkMappedMemoryRange range = mapped_range(buffer, offset, bytes);
    assert_success(vkInvalidateMappedMemoryRanges(gpu->device, 1, &range));
}

static VkDescriptorSetLayout create_set_layout(const bare_gpu *gpu) {
    const VkDescriptorSetLayoutBinding binding = {0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                  VK_SHADER_STAGE_COMPUTE_BIT};
    const VkDescriptorSetLayoutCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = 1,
        .pBindings = &binding};
    VkDescriptorSetLayout layout = VK_NULL_HANDLE;
    assert_success(vkCreateDescriptorSetLayout(gpu->device, &info, NULL, &layout));
    return layout;
}

static VkDescriptorPool create_descriptor_pool(const bare_gpu *gpu) {
    const VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1};
    const VkDescriptorPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = 1,
                                             .poolSizeCount = 1,
                                             .pPoolSizes = &size};
    VkDescriptorPool pool = VK_NULL_HANDLE;
    assert_success(vkCreateDescriptorPool(gpu->device, &info, NULL, &pool));
    return pool;
}

void bare_bind(const bare_gpu *gpu, bare_buffer buffer, uint64_t offset, uint64_t bytes) {
    VkDescriptorSetLayout layout = create_set_layout(gpu);
    VkDescriptorPool pool = create_descriptor_pool(gpu);
    const VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
                                              pool, 1, &layout};
    const VkDescriptorBufferInfo range = {buffer.handle, offset, bytes};
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .descriptorCount = 1,
                                  .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                  .pBufferInfo = &range};
    assert_success(vkAllocateDescriptorSets(gpu->device, &info, &write.dstSet));
    vkUpdateDescriptorSets(gpu->device, 1, &write, 0, NULL);
    vkDestroyDescriptorPool(gpu->device, pool, NULL);
    vkDestroyDescriptorSetLayout(gpu->device, layout, NULL);
}

VkCommandBuffer bare_begin(const bare_gpu *gpu, uint32_t queue) {
    const VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                              gpu->pools[queue], VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                              1};
    VkCommandBuffer commands = VK_NULL_HANDLE;
    assert_success(vkAllocateCommandBuffers(gpu->device, &info, &commands));
    const VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    assert_success(vkBeginCommandBuffer(commands, &begin));
    return commands;
}

static VkShaderModule create_empty_shader(const bare_gpu *gpu, uint32_t group_size) {
    /* clang-format off */
    const uint32_t code[] = {
        0x07230203, 0x00010000, 0, 5, 0,     /* SPIR-V 1.0, with ids below 5 */
        0x00020011, 1,                       /* OpCapability Shader */
        0x0003000e, 0, 1,                    /* OpMemoryModel Logical GLSL450 */
        0x0005000f, 5, 1, 0x6e69616d, 0,     /* OpEntryPoint GLCompute %1 "main" */
        0x00060010, 1, 17, group_size, 1, 1, /* OpExecutionMode %1 LocalSize */
        0x00020013, 2,                       /* %2 = OpTypeVoid */
        0x00030021, 3, 2,                    /* %3 = OpTypeFunction %2 */
        0x00050036, 2, 1, 0, 3,              /* %1 = OpFunction %2 None %3 */
        0x000200f8, 4,                       /* %4 = OpLabel */
        0x000100fd,                          /* OpReturn */
        0x00010038,                          /* OpFunctionEnd */
    };
    /* clang-format on */
    const VkShaderModuleCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = sizeof code,
                                           .pCode = code};
    VkShaderModule shader = VK_NULL_HANDLE;
    assert_success(vkCreateShaderModule(gpu->device, &info, NULL, &shader));
    return shader;
}

void bare_dispatch(const bare_gpu *gpu, VkCommandBuffer commands, uint32_t group_size,
                   uint32_t groups_x, uint32_t groups_y) {
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = create_empty_shader(gpu, group_size),
                  .pName = "main"}};
    const VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO};
    assert_success(vkCreatePipelineLayout(gpu->device, &layout, NULL, &info.layout));
    VkPipeline pipeline = VK_NULL_HANDLE;
    assert_success(
        vkCreateComputePipelines(gpu->device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdDispatch(commands, groups_x, groups_y, 1);
    vkDestroyPipeline(gpu->device, pipeline, NULL);
    vkDestroyPipelineLayout(gpu->device, info.layout, NULL);
    vkDestroyShaderModule(gpu->device, info.stage.module, NULL);
}

static VkCommandBuffer record_copy(const bare_gpu *gpu, uint32_t queue, bare_buffer from,
                                   bare_buffer to, uint64_t bytes) {
    VkCommandBuffer commands = bare_begin(gpu, queue);
    vkCmdCopyBuffer(commands, from.handle, to.handle, 1, &(VkBufferCopy){.size = bytes});
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_TRANSFER_WRITE_BIT,
                                     VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                         VK_PIPELINE_STAGE_TRANSFER_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                         &barrier, 0, NULL, 0, NULL);
    assert_success(vkEndCommandBuffer(commands));
    return commands;
}

bare_point bare_copy(bare_gpu *gpu, uint32_t queue, bare_buffer from, bare_buffer to,
                     uint64_t bytes, bare_point after) {
    VkCommandBuffer commands = record_copy(gpu, queue, from, to, bytes);
    bare_point *end = &gpu->submitted[queue];
    end->value++;
    const uint32_t wait_count = after.semaphore ? 1 : 0;
    const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_TRANSFER_BIT;
    const VkTimelineSemaphoreSubmitInfo values = {
        .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
        .waitSemaphoreValueCount = wait_count,
        .pWaitSemaphoreValues = &after.value,
        .signalSemaphoreValueCount = 1,
        .pSignalSemaphoreValues = &end->value};
    const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .pNext = &values,
                               .waitSemaphoreCount = wait_count,
                               .pWaitSemaphores = &after.semaphore,
                               .pWaitDstStageMask = &stage,
                               .commandBufferCount = 1,
                               .pCommandBuffers = &commands,
                               .signalSemaphoreCount = 1,
                               .pSignalSemaphores = &end->semaphore};
    assert_success(vkQueueSubmit(gpu->queues[queue], 1, &info, VK_NULL_HANDLE));
    return *end;
}

void bare_open_gate(const bare_gpu *gpu) {
    const VkSemaphoreSignalInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, NULL,
                                        gpu->gate.semaphore, gpu->gate.value};
    assert_success(vkSignalSemaphore(gpu->device, &info));
}

bool bare_wait(const bare_gpu *gpu, bare_point point, double seconds) {
    const VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                      .semaphoreCount = 1,
                                      .pSemaphores = &point.semaphore,
                                      .pValues = &point.value};
    VkResult result = vkWaitSemaphores(gpu->device, &info, (uint64_t)(seconds * 1e9));
    assert_true(result == VK_SUCCESS || result == VK_TIMEOUT);
    return result == VK_SUCCESS;
}
