/* Turns calls on queues and semaphores into work for the scheduler. */
#include "imports.h"
#include "scheduler.h"
#include "support.h"

static void get_queue(VkDevice handle, uint32_t family, uint32_t index, VkQueue *queue) {
    const layer_device *device = device_of(handle);
    uint32_t number = queue_find(&device->queues, family, index);
    if (number == MAX_QUEUES) {
        fail_loudly("the device has not asked for queue %u of family %u", index, family);
    }
    *queue = scheduler_queue(device->scheduler, number);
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

static void admit_buffers(const layer_device *device, const VkSubmitInfo *info, uint32_t family) {
    for (uint32_t i = 0; i < info->commandBufferCount; i++) {
        if (family_of(info->pCommandBuffers[i]) != family) {
            fail_loudly("a command buffer was submitted to a queue of another family");
        }
        if (scheduler_holds(device->scheduler, info->pCommandBuffers[i])) {
            fail_loudly("a command buffer was submitted while in flight");
        }
        imports_hold(info->pCommandBuffers[i]);
    }
}

static VkResult wait_for_device(VkDevice handle) {
    const layer_device *device = device_of(handle);
    for (uint32_t number = 0; number < device->queues.count; number++) {
        scheduler_wait_idle(device->scheduler, number);
    }
    return account_books(device->account).lost ? VK_ERROR_DEVICE_LOST : VK_SUCCESS;
}

static VkResult wait_for_queue(VkQueue queue) {
    const layer_device *device = device_of(queue);
    scheduler_wait_idle(device->scheduler, scheduler_number(queue));
    return account_books(device->account).lost ? VK_ERROR_DEVICE_LOST : VK_SUCCESS;
}

static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence) {
    const layer_device *device = device_of(queue);
    fault_kind struck = account_call(device->account, "vkQueueSubmit");
    device_books books = account_books(device->account);
    if (struck == FAULT_REFUSE || books.lost) {
        return books.lost ? VK_ERROR_DEVICE_LOST : VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }
    uint32_t number = scheduler_number(queue);
    batch *batches = copy_batch(count ? &infos[count - 1] : &(VkSubmitInfo){0});
    batches->fence = fence;
    for (uint32_t i = 0; i < count; i++) {
        admit_buffers(device, &infos[i], device->queues.families[number]);
    }
    for (uint32_t later = count; later > 1; later--) {
        batch *earlier = copy_batch(&infos[later - 2]);
        earlier->next = batches;
        batches = earlier;
    }
    batches->hangs = books.hung;
    batches->dropped = struck == FAULT_DROP;
    scheduler_submit(device->scheduler, number, batches);
    return VK_SUCCESS;
}

/* A refused wait leaves the work in flight. Once a wait reports the loss, nothing is. */
static VkResult wait_for_semaphores(VkDevice handle, const VkSemaphoreWaitInfo *info,
                                    uint64_t timeout) {
    const layer_device *device = device_of(handle);
    if (call_is_refused(device, "vkWaitSemaphores")) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    VkResult result = device->next.WaitSemaphores(handle, info, timeout);
    return account_books(device->account).lost ? wait_for_device(handle) : result;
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
    account_add_objects(device->account, semaphore ? -1 : 0);
    scheduler_pause(device->scheduler);
    device->next.DestroySemaphore(handle, semaphore, allocator);
    scheduler_resume(device->scheduler);
}

const hook queue_hooks[] = {
    HOOK("vkGetDeviceQueue", get_queue),           HOOK("vkQueueSubmit", submit),
    HOOK("vkQueueWaitIdle", wait_for_queue),       HOOK("vkDeviceWaitIdle", wait_for_device),
    HOOK("vkWaitSemaphores", wait_for_semaphores), HOOK("vkSignalSemaphore", signal_semaphore),
    HOOK("vkDestroySemaphore", destroy_semaphore), {0},
};
