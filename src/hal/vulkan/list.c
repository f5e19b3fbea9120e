/* Command lists: recorded once with their descriptors, and ordered by each queue's timeline. */
#include "base/numbers.h"
#include "hal/vulkan/objects.h"
#include "os/clock.h"

#include <stdlib.h>

#define RETRY_SECONDS 1e-3

static vulkan_device *device_of(const vulkan_list *list) {
    return (vulkan_device *)list->base.device;
}

static VkBuffer handle_of(hal_range range) {
    return ((const vulkan_buffer *)range.buffer)->handle;
}

static yk_status create_descriptor_pool(vulkan_list *list, const hal_command *commands,
                                        size_t count, yk_failure *failure) {
    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 0};
    VkDescriptorPoolCreateInfo pool = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .poolSizeCount = 1, .pPoolSizes = &size};
    for (size_t i = 0; i < count; i++) {
        if (commands[i].kind == HAL_DISPATCH) {
            pool.maxSets++;
            size.descriptorCount += commands[i].program->binding_count;
        }
    }
    if (pool.maxSets > 0) {
        VULKAN_CREATE(vkCreateDescriptorPool, device_of(list)->handle, &pool, list->descriptors);
    }
    return YK_OK;
}

static yk_status write_descriptors(const vulkan_list *list, const hal_command *command,
                                   VkDescriptorSet *set, yk_failure *failure) {
    VkDevice device = device_of(list)->handle;
    const vulkan_program *program = (const vulkan_program *)command->program;
    VkDescriptorSetAllocateInfo request = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, .descriptorPool = list->descriptors,
        .descriptorSetCount = 1, .pSetLayouts = &program->bindings};
    VULKAN_TRY(vkAllocateDescriptorSets, device, &request, set);
    VkDescriptorBufferInfo buffers[HAL_MAX_BINDINGS];
    VkWriteDescriptorSet writes[HAL_MAX_BINDINGS];
    for (uint32_t i = 0; i < program->base.binding_count; i++) {
        hal_range range = command->ranges[i];
        buffers[i] = (VkDescriptorBufferInfo){handle_of(range), range.offset, range.bytes};
        writes[i] = (VkWriteDescriptorSet){
            VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
            .dstSet = *set,
            .dstBinding = i,
            .descriptorCount = 1,
            .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
            .pBufferInfo = &buffers[i],
        };
    }
    vkUpdateDescriptorSets(device, program->base.binding_count, writes, 0, NULL);
    return YK_OK;
}

static yk_status record_dispatch(const vulkan_list *list, const hal_command *command,
                                 yk_failure *failure) {
    const vulkan_program *program = (const vulkan_program *)command->program;
    VkDescriptorSet set;
    TRY(write_descriptors(list, command, &set, failure));
    vkCmdBindPipeline(list->commands, VK_PIPELINE_BIND_POINT_COMPUTE, program->pipeline);
    vkCmdBindDescriptorSets(list->commands, VK_PIPELINE_BIND_POINT_COMPUTE, program->layout, 0, 1,
                            &set, 0, NULL);
    vkCmdPushConstants(list->commands, program->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                       sizeof command->arguments, command->arguments);
    vkCmdDispatch(list->commands, command->groups[0], command->groups[1], 1);
    return YK_OK;
}

static void record_copy(const vulkan_list *list, hal_range from, hal_range to) {
    VkBufferCopy region = {from.offset, to.offset, from.bytes};
    vkCmdCopyBuffer(list->commands, handle_of(from), handle_of(to), 1, &region);
}

/* Orders all earlier work of the queue before later work, or before the host's reads. It also
 * changes the owner of the ranges in `passed`, which may be NULL, and must be for the host. */
static void record_barrier(const vulkan_list *list, bool for_host, const imported_ranges *passed) {
    VkPipelineStageFlags stages = VK_PIPELINE_STAGE_TRANSFER_BIT;
    VkAccessFlags reads = VK_ACCESS_TRANSFER_READ_BIT;
    VkAccessFlags writes = VK_ACCESS_TRANSFER_WRITE_BIT;
    if (list->base.queue == HAL_QUEUE_COMPUTE) {
        stages |= VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
        reads |= VK_ACCESS_SHADER_READ_BIT;
        writes |= VK_ACCESS_SHADER_WRITE_BIT;
    }
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = writes,
                               .dstAccessMask =
                                   for_host ? VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT
                                            : reads | writes};
    vkCmdPipelineBarrier(list->commands, stages, for_host ? VK_PIPELINE_STAGE_HOST_BIT : stages, 0,
                         1, &barrier, passed ? passed->count : 0, passed ? passed->barriers : NULL,
                         0, NULL);
}

static yk_status record_command(const vulkan_list *list, const hal_command *command,
                                yk_failure *failure) {
    if (command->kind == HAL_DISPATCH) {
        return record_dispatch(list, command, failure);
    }
    if (command->kind == HAL_COPY) {
        record_copy(list, command->ranges[0], command->ranges[1]);
    } else {
        record_barrier(list, false, NULL);
    }
    return YK_OK;
}

static yk_status record(const vulkan_list *list, const hal_command *commands, size_t count,
                        imported_ranges *imported, yk_failure *failure) {
    VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VULKAN_TRY(vkBeginCommandBuffer, list->commands, &begin);
    ownership_acquire(&list->base, imported);
    record_barrier(list, false, imported);
    completion_marker_record_start(&list->marker, list->commands);
    timers_record_reset(list);
    uint32_t started = 0;
    for (size_t i = 0; i < count; i++) {
        if (commands[i].kind != HAL_BARRIER && commands[i].timer > started) {
            timers_record_mark(list, started++);
        }
        TRY(record_command(list, &commands[i], failure));
    }
    timers_record_mark(list, started);
    ownership_release(&list->base, imported);
    record_barrier(list, false, imported);
    completion_marker_record_end(&list->marker, list->commands);
    record_barrier(list, true, NULL);
    VULKAN_TRY(vkEndCommandBuffer, list->commands);
    return YK_OK;
}

yk_status vulkan_list_create(hal_list *base, const hal_command *commands, size_t count,
                             yk_failure *failure) {
    vulkan_list *list = (vulkan_list *)base;
    vulkan_device *device = device_of(list);
    TRY(completion_marker_take(device, base->queue, &list->marker, failure));
    TRY(create_descriptor_pool(list, commands, count, failure));
    TRY(timers_create(list, failure));
    VkCommandBufferAllocateInfo request = {
        VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = device->queues[base->queue].pool,
        .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
        .commandBufferCount = 1,
    };
    VULKAN_TRY(vkAllocateCommandBuffers, device->handle, &request, &list->commands);
    imported_ranges imported;
    TRY(ownership_find(commands, count, &imported, failure));
    yk_status status = record(list, commands, count, &imported, failure);
    free(imported.barriers);
    return status;
}

void vulkan_list_destroy(hal_list *base) {
    const vulkan_list *list = (const vulkan_list *)base;
    const vulkan_device *device = device_of(list);
    if (list->commands) {
        vkFreeCommandBuffers(device->handle, device->queues[base->queue].pool, 1, &list->commands);
    }
    vkDestroyDescriptorPool(device->handle, list->descriptors, NULL);
    timers_destroy((vulkan_list *)base);
    completion_marker_return(&list->marker);
}

yk_status vulkan_list_submit(hal_list *base, const hal_list *after, yk_failure *failure) {
    vulkan_list *list = (vulkan_list *)base;
    vulkan_queue *queue = &device_of(list)->queues[base->queue];
    const vulkan_queue *other = &device_of(list)->queues[HAL_QUEUE_COUNT - 1 - base->queue];

    /* Waiting for what the host has seen finish costs nothing, and makes its writes visible. */
    uint64_t awaited = other->awaited;
    uint64_t wait_value = MAX(awaited, after ? ((const vulkan_list *)after)->submission : 0);
    uint64_t signal_value = queue->submitted + 1;
    VkTimelineSemaphoreSubmitInfo values = {
        VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
        .waitSemaphoreValueCount = wait_value > 0,
        .pWaitSemaphoreValues = &wait_value,
        .signalSemaphoreValueCount = 1,
        .pSignalSemaphoreValues = &signal_value,
    };
    VkSubmitInfo submission = {
        VK_STRUCTURE_TYPE_SUBMIT_INFO,
        .pNext = &values,
        .waitSemaphoreCount = wait_value > 0,
        .pWaitSemaphores = &other->timeline,
        .pWaitDstStageMask = &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT},
        .commandBufferCount = 1,
        .pCommandBuffers = &list->commands,
        .signalSemaphoreCount = 1,
        .pSignalSemaphores = &queue->timeline,
    };
    completion_marker_clear(&list->marker);
    timers_clear(list);
    VULKAN_TRY(vkQueueSubmit, queue->handle, 1, &submission, VK_NULL_HANDLE);
    list->submission = queue->submitted = signal_value;
    return YK_OK;
}

/* A wait that lacks memory says nothing of the work, which must then still count as in flight. */
static VkResult await_submission(const vulkan_list *list, double seconds) {
    const vulkan_device *device = device_of(list);
    VkSemaphoreWaitInfo wait = {VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, .semaphoreCount = 1,
                                .pSemaphores = &device->queues[list->base.queue].timeline,
                                .pValues = &list->submission};
    double deadline = clock_seconds() + seconds;
    do {
        VkResult result = device->wait_semaphores(device->handle, &wait, (uint64_t)(seconds * 1e9));
        if (result != VK_ERROR_OUT_OF_HOST_MEMORY && result != VK_ERROR_OUT_OF_DEVICE_MEMORY) {
            return result;
        }
        clock_sleep(RETRY_SECONDS);
        seconds = deadline - clock_seconds();
    } while (seconds > 0);
    return VK_TIMEOUT;
}

yk_status vulkan_list_wait(hal_list *base, double timeout_seconds, double *busy_seconds,
                           yk_failure *failure) {
    const vulkan_list *list = (const vulkan_list *)base;
    VkResult result = await_submission(list, timeout_seconds);
    if (result == VK_TIMEOUT) {
        return YK_ERROR_TIMEOUT;
    }
    TRY(vulkan_check(result, "vkWaitSemaphores", failure));
    device_of(list)->queues[base->queue].awaited = list->submission;
    if (!completion_marker_marked(&list->marker)) {
        return FAIL(failure, YK_ERROR_DEVICE, DROPPED_WORK);
    }
    if (busy_seconds) {
        *busy_seconds = completion_marker_seconds(&list->marker);
    }
    return YK_OK;
}
