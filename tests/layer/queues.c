/* Turns calls on queues and semaphores into work for the scheduler. */
#include "layer.h"
#include "scheduler.h"
#include "support.h"

static void get_queue(VkDevice handle, uint32_t family, uint32_t index, VkQueue *queue) {
    if (family >= FAMILY_COUNT || index != 0) {
        fail_loudly("family %u has no queue %u", family, index);
    }
    *queue = scheduler_queue(device_of(handle)->scheduler, family);
}

static timeline_points copy_points(uint32_t count, const VkSemaphore *semaphores,
                                   uint32_t value_count, const uint64_t *values) {
    if (value_count < count) {
        fail_loudly("a submission has semaphores without values: only timelines are modelled");
    }
    return (timeline_points){count, duplicate(semaphores, count, sizeof(VkSemaphore)),
                             duplicate(values, count, sizeof *values)};
}

static batch *copy_batch(const VkSubmitInfo *info) {
    const VkTimelineSemaphoreSubmitInfo *given =
        find_in_chain(info->pNext, VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
    const VkTimelineSemaphoreSubmitInfo values =
        given ? *given : (VkTimelineSemaphoreSubmitInfo){0};
    batch *copy = allocate(1, sizeof *copy);
    copy->waits = copy_points(info->waitSemaphoreCount, info->pWaitSemaphores,
                              values.waitSemaphoreValueCount, values.pWaitSemaphoreValues);
    copy->signals = copy_points(info->signalSemaphoreCount, info->pSignalSemaphores,
                                values.signalSemaphoreValueCount, values.pSignalSemaphoreValues);
    copy->buffer_count = info->commandBufferCount;
    copy->buffers = duplicate(info->pCommandBuffers, copy->buffer_count, sizeof(VkCommandBuffer));
    return copy;
}

static void check_families(layer_device *device, const VkSubmitInfo *info, uint32_t family) {
    for (uint32_t i = 0; i < info->commandBufferCount; i++) {
        uintptr_t buffer = (uintptr_t)info->pCommandBuffers[i];
        if (table_get(&device->buffer_families, buffer).number != family) {
            fail_loudly("a command buffer was submitted to a queue of another family");
        }
    }
}

static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence) {
    layer_device *device = device_of(queue);
    uint32_t family = scheduler_family(queue);
    batch *batches = copy_batch(count ? &infos[count - 1] : &(VkSubmitInfo){0});
    batches->fence = fence;
    for (uint32_t i = 0; i < count; i++) {
        check_families(device, &infos[i], family);
    }
    for (uint32_t later = count; later > 1; later--) {
        batch *earlier = copy_batch(&infos[later - 2]);
        earlier->next = batches;
        batches = earlier;
    }
    scheduler_submit(device->scheduler, family, batches);
    return VK_SUCCESS;
}

static VkResult wait_for_queue(VkQueue queue) {
    scheduler_wait_idle(device_of(queue)->scheduler, scheduler_family(queue));
    return VK_SUCCESS;
}

static VkResult wait_for_device(VkDevice handle) {
    for (uint32_t family = 0; family < FAMILY_COUNT; family++) {
        scheduler_wait_idle(device_of(handle)->scheduler, family);
    }
    return VK_SUCCESS;
}

static VkResult signal_semaphore(VkDevice handle, const VkSemaphoreSignalInfo *info) {
    const layer_device *device = device_of(handle);
    scheduler_pause(device->scheduler);
    VkResult result = device->next.SignalSemaphore(handle, info);
    scheduler_resume(device->scheduler);
    return result;
}

/* The host can see a value, and come here, before the call that signalled it has returned. */
static void destroy_semaphore(VkDevice handle, VkSemaphore semaphore,
                              const VkAllocationCallbacks *allocator) {
    const layer_device *device = device_of(handle);
    scheduler_pause(device->scheduler);
    device->next.DestroySemaphore(handle, semaphore, allocator);
    scheduler_resume(device->scheduler);
}

const hook queue_hooks[] = {
    HOOK("vkGetDeviceQueue", get_queue),
    HOOK("vkQueueSubmit", submit),
    HOOK("vkQueueWaitIdle", wait_for_queue),
    HOOK("vkDeviceWaitIdle", wait_for_device),
    HOOK("vkSignalSemaphore", signal_semaphore),
    HOOK("vkDestroySemaphore", destroy_semaphore),
    {0},
};
