/* Timestamps between a list's commands. Each is written once all earlier work is done, so commands
 * that overlap share their time in the order of their ends.
 *
 * A compute list copies its timestamps to host memory, as it does for its completion marker, so
 * that reading them does not wait for the lists behind it. */
#include "hal/vulkan/objects.h"

#include <stdlib.h>

static vulkan_device *device_of(const vulkan_list *list) {
    return (vulkan_device *)list->base.device;
}

static uint32_t query_count(const vulkan_list *list) {
    return list->base.timer_count + 1;
}

yk_status timers_create(vulkan_list *list, yk_failure *failure) {
    const vulkan_device *device = device_of(list);
    if (list->base.timer_count > 0 && device->physical.timestamp_bits[list->base.queue] > 0) {
        VkQueryPoolCreateInfo queries = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                         .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                         .queryCount = query_count(list)};
        VULKAN_CREATE(vkCreateQueryPool, device->handle, &queries, list->timestamps);
    }
    if (!list->timestamps || list->base.queue != HAL_QUEUE_COMPUTE) {
        return YK_OK;
    }
    list->marks.base =
        (hal_buffer){list->base.device, HAL_MEMORY_STAGING, query_count(list) * sizeof(uint64_t)};
    return vulkan_buffer_create_for(&list->marks, MEMORY_COHERENT, failure);
}

void timers_destroy(vulkan_list *list) {
    vkDestroyQueryPool(device_of(list)->handle, list->timestamps, NULL);
    if (list->marks.base.device) {
        vulkan_buffer_destroy(&list->marks.base);
    }
}

void timers_record_reset(const vulkan_list *list) {
    if (list->timestamps && list->base.queue == HAL_QUEUE_COMPUTE) {
        vkCmdResetQueryPool(list->commands, list->timestamps, 0, query_count(list));
    }
}

/* A transfer queue cannot reset its own queries. */
void timers_clear(const vulkan_list *list) {
    if (list->timestamps && list->base.queue == HAL_QUEUE_TRANSFER) {
        const vulkan_device *device = device_of(list);
        device->reset_queries(device->handle, list->timestamps, 0, query_count(list));
    }
}

void timers_record_mark(const vulkan_list *list, uint32_t finished) {
    if (list->timestamps) {
        vkCmdWriteTimestamp(list->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, list->timestamps,
                            finished);
    }
    if (list->marks.handle && finished == list->base.timer_count) {
        vkCmdCopyQueryPoolResults(list->commands, list->timestamps, 0, query_count(list),
                                  list->marks.handle, 0, sizeof(uint64_t),
                                  VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    }
}

/* The counter wraps at its valid bits. A step of over half its range went backwards. */
static double unwrap(const vulkan_list *list, uint64_t timestamp) {
    vulkan_device *device = device_of(list);
    vulkan_queue *queue = &device->queues[list->base.queue];
    uint64_t mask = UINT64_MAX >> (64 - device->physical.timestamp_bits[list->base.queue]);
    uint64_t forwards = (timestamp - queue->last_timestamp) & mask;
    uint64_t backwards = (queue->last_timestamp - timestamp) & mask;
    if (queue->last_timestamp != 0) {
        queue->ticks += forwards <= mask / 2 ? (int64_t)forwards : -(int64_t)backwards;
    }
    queue->last_timestamp = timestamp;
    return (double)queue->ticks * device->physical.tick_seconds;
}

static void read_marks(const vulkan_list *list, const uint64_t *marks, hal_interval *intervals) {
    for (uint32_t i = 0; i < list->base.timer_count; i++) {
        intervals[i].start = unwrap(list, marks[i]);
        intervals[i].end = unwrap(list, marks[i + 1]);
    }
}

bool vulkan_list_times(hal_list *base, hal_interval *intervals) {
    const vulkan_list *list = (const vulkan_list *)base;
    if (list->marks.handle) {
        read_marks(list, list->marks.base.host, intervals);
        return true;
    }
    uint32_t count = query_count(list);
    uint64_t *marks = list->timestamps ? calloc(count, sizeof *marks) : NULL;
    bool known = marks && vkGetQueryPoolResults(device_of(list)->handle, list->timestamps, 0, count,
                                                count * sizeof *marks, marks, sizeof *marks,
                                                VK_QUERY_RESULT_64_BIT) == VK_SUCCESS;
    if (known) {
        read_marks(list, marks, intervals);
    }
    free(marks);
    return known;
}
