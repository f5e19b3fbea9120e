/* Holds shaders, bindings and dispatches to the lowered limits, and commands to what their queue
 * can do. The driver would exceed both without a word. */
#include "layer.h"
#include "support.h"

#include <inttypes.h>
#include <stdlib.h>

/* From the SPIR-V specification. */
enum {
    SPIRV_HEADER_WORDS = 5,
    SPIRV_OP_EXECUTION_MODE = 16,
    SPIRV_MODE_LOCAL_SIZE = 17,
    SPIRV_MODE_ROUND_TO_EVEN = 4462
};

static void check_group_size(const uint32_t *size, uint32_t limit) {
    uint64_t invocations = (uint64_t)size[0] * size[1] * size[2];
    if (invocations > limit) {
        fail_loudly("a workgroup of %" PRIu64 " invocations exceeds the limit of %u", invocations,
                    limit);
    }
}

static VkResult create_shader(VkDevice handle, const VkShaderModuleCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkShaderModule *shader) {
    const layer_device *device = device_of(handle);
    REFUSE_CREATION(device, "vkCreateShaderModule", shader, VK_ERROR_OUT_OF_HOST_MEMORY);
    size_t words = info->codeSize / sizeof *info->pCode;
    uint32_t rounded_widths = 0; /* 16 and 32, as bits */
    for (size_t at = SPIRV_HEADER_WORDS; at < words;) {
        const uint32_t *instruction = info->pCode + at;
        uint32_t length = instruction[0] >> 16;
        if (length == 0 || length > words - at) {
            fail_loudly("a shader's SPIR-V is damaged at word %zu", at);
        }
        if ((instruction[0] & 0xffff) == SPIRV_OP_EXECUTION_MODE && length == 6 &&
            instruction[2] == SPIRV_MODE_LOCAL_SIZE) {
            check_group_size(instruction + 3, device->limits.maxComputeWorkGroupInvocations);
        }
        if ((instruction[0] & 0xffff) == SPIRV_OP_EXECUTION_MODE && length == 4 &&
            instruction[2] == SPIRV_MODE_ROUND_TO_EVEN) {
            rounded_widths |= instruction[3];
        }
        at += length;
    }
    if (device->instance->settings.one_rounding_mode &&
        (rounded_widths == 16 || rounded_widths == 32)) {
        fail_loudly(
            "a shader sets the rounding of one width alone, and this device has one mode for all");
    }
    if (device->instance->settings.skip_multiply) {
        return count_if_made(device, create_wrong_shader(handle, *info, allocator, shader));
    }
    VkShaderModuleCreateInfo passed = *info;
    uint32_t units = (uint32_t)device->instance->settings.inexact_units;
    uint32_t *code = units ? make_inexact(&passed, units) : NULL;
    VkResult result = device->next.CreateShaderModule(handle, &passed, allocator, shader);
    free(code);
    return count_if_made(device, result);
}

/* Kernels are taken to run on the first queue. */
static void check_binding(layer_device *device, const VkDescriptorBufferInfo *binding) {
    uint64_t size = buffer_use(device, binding->buffer, device->queues.families[0])->size;
    uint64_t range = binding->range == VK_WHOLE_SIZE ? size - binding->offset : binding->range;
    if (binding->offset >= size || range == 0 || range > size - binding->offset) {
        fail_loudly("a binding of %" PRIu64 " bytes at %" PRIu64 " is empty or leaves its buffer "
                    "of %" PRIu64,
                    range, binding->offset, size);
    }
    if (binding->offset % ALIGNMENT) {
        fail_loudly("a binding's offset of %" PRIu64 " is no multiple of %d", binding->offset,
                    ALIGNMENT);
    }
    if (range > device->limits.maxStorageBufferRange) {
        fail_loudly("a binding of %" PRIu64 " bytes exceeds the limit of %u", range,
                    device->limits.maxStorageBufferRange);
    }
}

static void update_descriptors(VkDevice handle, uint32_t write_count,
                               const VkWriteDescriptorSet *writes, uint32_t copy_count,
                               const VkCopyDescriptorSet *copies) {
    layer_device *device = device_of(handle);
    for (uint32_t i = 0; i < write_count; i++) {
        bool storage = writes[i].descriptorType == VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
        for (uint32_t j = 0; storage && j < writes[i].descriptorCount; j++) {
            check_binding(device, &writes[i].pBufferInfo[j]);
        }
    }
    device->next.UpdateDescriptorSets(handle, write_count, writes, copy_count, copies);
}

static void record_dispatch(VkCommandBuffer buffer, uint32_t x, uint32_t y, uint32_t z) {
    layer_device *device = device_of(buffer);
    family_require(buffer, VK_QUEUE_COMPUTE_BIT, "cannot dispatch");
    const uint32_t *most = device->limits.maxComputeWorkGroupCount;
    if (x > most[0] || y > most[1] || z > most[2]) {
        fail_loudly("a dispatch of %u x %u x %u workgroups exceeds the limit of %u x %u x %u", x, y,
                    z, most[0], most[1], most[2]);
    }
    device->next.CmdDispatch(buffer, x, y, z);
}

#define BEYOND_COPIES (VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT)

static void record_query_reset(VkCommandBuffer buffer, VkQueryPool pool, uint32_t first,
                               uint32_t count) {
    family_require(buffer, BEYOND_COPIES, "cannot reset queries");
    device_of(buffer)->next.CmdResetQueryPool(buffer, pool, first, count);
}

static void record_query_copy(VkCommandBuffer buffer, VkQueryPool pool, uint32_t first,
                              uint32_t count, VkBuffer to, VkDeviceSize offset, VkDeviceSize stride,
                              VkQueryResultFlags flags) {
    family_require(buffer, BEYOND_COPIES, "cannot copy queries");
    buffer_use(device_of(buffer), to, family_of(buffer));
    device_of(buffer)->next.CmdCopyQueryPoolResults(buffer, pool, first, count, to, offset, stride,
                                                    flags);
}

const hook command_hooks[] = {
    HOOK("vkCmdResetQueryPool", record_query_reset),
    HOOK("vkCmdCopyQueryPoolResults", record_query_copy),
    HOOK("vkCreateShaderModule", create_shader),
    HOOK("vkUpdateDescriptorSets", update_descriptors),
    HOOK("vkCmdDispatch", record_dispatch),
    {0},
};
