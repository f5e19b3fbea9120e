/* The life of command buffers, and two rules that Khronos validation cannot see: who owns an
 * exclusive buffer, and that writes reach the host only through a barrier. */
#include "imports.h"
#include "scheduler.h"
#include "support.h"

#include <stdlib.h>

typedef struct pool_record {
    uint32_t family;
    struct commands_record *first;
} pool_record;

typedef struct commands_record {
    struct commands_record *next;
    pool_record *pool;
    VkCommandBuffer handle;
    bool owes_host_barrier;
    page_uses pages;
} commands_record;

static commands_record *record_of(VkCommandBuffer commands) {
    return table_get(&device_of(commands)->command_buffers, (uintptr_t)commands).pointer;
}

uint32_t family_of(VkCommandBuffer commands) {
    return record_of(commands)->pool->family;
}

page_uses *page_uses_of(VkCommandBuffer commands) {
    return &record_of(commands)->pages;
}

static VkResult create_pool(VkDevice handle, const VkCommandPoolCreateInfo *info,
                            const VkAllocationCallbacks *allocator, VkCommandPool *pool) {
    layer_device *device = device_of(handle);
    REFUSE_CREATION(device, "vkCreateCommandPool", pool, VK_ERROR_OUT_OF_HOST_MEMORY);
    if (queue_find(&device->queues, info->queueFamilyIndex, 0) == MAX_QUEUES) {
        fail_loudly("a pool is for family %u, of which the device has no queue",
                    info->queueFamilyIndex);
    }
    VkCommandPoolCreateInfo real = *info;
    real.queueFamilyIndex = 0;
    VkResult result = device->next.CreateCommandPool(handle, &real, allocator, pool);
    if (result == VK_SUCCESS) {
        pool_record *record = duplicate(&(pool_record){info->queueFamilyIndex}, 1, sizeof *record);
        table_set(&device->pools, (uint64_t)*pool, (table_value){.pointer = record});
    }
    return count_if_made(device, result);
}

static void forget_commands(layer_device *device, commands_record **link) {
    commands_record *record = *link;
    *link = record->next;
    table_take(&device->command_buffers, (uintptr_t)record->handle);
    account_add_objects(device->account, -1);
    page_uses_clear(&record->pages);
    free(record);
}

static void destroy_pool(VkDevice handle, VkCommandPool pool,
                         const VkAllocationCallbacks *allocator) {
    layer_device *device = device_of(handle);
    if (pool) {
        pool_record *record = table_take(&device->pools, (uint64_t)pool).pointer;
        while (record->first) {
            forget_commands(device, &record->first);
        }
        free(record);
        account_add_objects(device->account, -1);
    }
    device->next.DestroyCommandPool(handle, pool, allocator);
}

static VkResult allocate_buffers(VkDevice handle, const VkCommandBufferAllocateInfo *info,
                                 VkCommandBuffer *buffers) {
    layer_device *device = device_of(handle);
    if (call_is_refused(device, "vkAllocateCommandBuffers")) {
        memset(buffers, 0, info->commandBufferCount * sizeof(VkCommandBuffer));
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }
    pool_record *pool = table_get(&device->pools, (uint64_t)info->commandPool).pointer;
    VkResult result = device->next.AllocateCommandBuffers(handle, info, buffers);
    for (uint32_t i = 0; result == VK_SUCCESS && i < info->commandBufferCount; i++) {
        commands_record record = {pool->first, pool, buffers[i]};
        pool->first = duplicate(&record, 1, sizeof record);
        table_set(&device->command_buffers, (uintptr_t)buffers[i],
                  (table_value){.pointer = pool->first});
        account_add_objects(device->account, 1);
    }
    return result;
}

static void free_buffers(VkDevice handle, VkCommandPool pool, uint32_t count,
                         const VkCommandBuffer *buffers) {
    layer_device *device = device_of(handle);
    for (uint32_t i = 0; i < count; i++) {
        if (scheduler_holds(device->scheduler, buffers[i])) {
            fail_loudly("a command buffer was freed while in flight");
        }
        commands_record **link = &record_of(buffers[i])->pool->first;
        while ((*link)->handle != buffers[i]) {
            link = &(*link)->next;
        }
        forget_commands(device, link);
    }
    device->next.FreeCommandBuffers(handle, pool, count, buffers);
}

static VkResult begin_recording(VkCommandBuffer commands, const VkCommandBufferBeginInfo *info) {
    const layer_device *device = device_of(commands);
    page_uses_clear(page_uses_of(commands));
    return call_is_refused(device, "vkBeginCommandBuffer")
               ? VK_ERROR_OUT_OF_HOST_MEMORY
               : device->next.BeginCommandBuffer(commands, info);
}

static VkResult end_recording(VkCommandBuffer commands) {
    const layer_device *device = device_of(commands);
    if (record_of(commands)->owes_host_barrier) {
        fail_loudly("commands write host-visible memory, and no barrier makes that available to "
                    "the host");
    }
    imports_check_end(commands);
    VkResult result = device->next.EndCommandBuffer(commands);
    return call_is_refused(device, "vkEndCommandBuffer") ? VK_ERROR_OUT_OF_DEVICE_MEMORY : result;
}

static void note_use(VkCommandBuffer commands, VkBuffer buffer, uint64_t offset, uint64_t bytes,
                     bool writing) {
    family_require(commands, VK_QUEUE_TRANSFER_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT,
                   "cannot copy");
    commands_record *record = record_of(commands);
    const buffer_record *used = buffer_use(device_of(commands), buffer, record->pool->family);
    record->owes_host_barrier |= writing && used->host_visible;
    imports_note_use(commands, used, offset, bytes, writing);
}

static void record_copy(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                        const VkBufferCopy *regions) {
    for (uint32_t i = 0; i < count; i++) {
        note_use(commands, from, regions[i].srcOffset, regions[i].size, false);
        note_use(commands, to, regions[i].dstOffset, regions[i].size, true);
    }
    device_of(commands)->next.CmdCopyBuffer(commands, from, to, count, regions);
}

static void record_fill(VkCommandBuffer commands, VkBuffer buffer, VkDeviceSize offset,
                        VkDeviceSize size, uint32_t word) {
    note_use(commands, buffer, offset, size, true);
    device_of(commands)->next.CmdFillBuffer(commands, buffer, offset, size, word);
}

static void record_barrier(VkCommandBuffer commands, VkPipelineStageFlags from,
                           VkPipelineStageFlags to, VkDependencyFlags flags, uint32_t count,
                           const VkMemoryBarrier *barriers, uint32_t buffer_count,
                           const VkBufferMemoryBarrier *buffers, uint32_t image_count,
                           const VkImageMemoryBarrier *images) {
    if ((from | to) & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT) {
        family_require(commands, VK_QUEUE_COMPUTE_BIT, "has no compute stage");
    }
    for (uint32_t i = 0; i < count; i++) {
        if (from & VK_PIPELINE_STAGE_TRANSFER_BIT && to & VK_PIPELINE_STAGE_HOST_BIT &&
            barriers[i].srcAccessMask & VK_ACCESS_TRANSFER_WRITE_BIT &&
            barriers[i].dstAccessMask & (VK_ACCESS_HOST_READ_BIT | VK_ACCESS_MEMORY_READ_BIT)) {
            record_of(commands)->owes_host_barrier = false;
        }
    }
    /* The driver has one family, and perhaps no foreign one. */
    VkBufferMemoryBarrier *real = duplicate(buffers, buffer_count, sizeof *buffers);
    for (uint32_t i = 0; i < buffer_count; i++) {
        if ((from | to) & VK_PIPELINE_STAGE_HOST_BIT &&
            buffers[i].srcQueueFamilyIndex != buffers[i].dstQueueFamilyIndex) {
            fail_loudly("a barrier with the host's stage cannot change a buffer's owner");
        }
        imports_note_barrier(commands, &buffers[i]);
        real[i].srcQueueFamilyIndex = real[i].dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED;
    }
    device_of(commands)->next.CmdPipelineBarrier(commands, from, to, flags, count, barriers,
                                                 buffer_count, real, image_count, images);
    free(real);
}

const hook command_buffer_hooks[] = {
    HOOK("vkCreateCommandPool", create_pool),
    HOOK("vkDestroyCommandPool", destroy_pool),
    HOOK("vkAllocateCommandBuffers", allocate_buffers),
    HOOK("vkFreeCommandBuffers", free_buffers),
    HOOK("vkBeginCommandBuffer", begin_recording),
    HOOK("vkEndCommandBuffer", end_recording),
    HOOK("vkCmdCopyBuffer", record_copy),
    HOOK("vkCmdFillBuffer", record_fill),
    HOOK("vkCmdPipelineBarrier", record_barrier),
    {0},
};
