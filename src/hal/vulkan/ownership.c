/* Who owns imported pages ("External Resource Sharing" in Vulkan's specification).
 *
 * Between lists, they belong to a foreign queue, which stands for the host and the other devices. A
 * list acquires the ranges that it copies in its first barrier, and releases them in the barrier
 * after its work, so it needs no barrier more. The host submits it only after it has seen the
 * earlier release end. */
#include "base/numbers.h"
#include "hal/vulkan/objects.h"

#include <stdlib.h>

/* A copy has one end in staging, and only staging is imported. */
static const hal_range *imported_end(const hal_command *command) {
    for (int end = 0; command->kind == HAL_COPY && end < 2; end++) {
        if (((const vulkan_buffer *)command->ranges[end].buffer)->imported) {
            return &command->ranges[end];
        }
    }
    return NULL;
}

static int compare_ranges(const void *left, const void *right) {
    const VkBufferMemoryBarrier *a = left;
    const VkBufferMemoryBarrier *b = right;
    if (a->buffer != b->buffer) {
        return (uint64_t)a->buffer < (uint64_t)b->buffer ? -1 : 1;
    }
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* No byte may be acquired twice. Gaps stay, because other devices may be using them. */
static void join_ranges(imported_ranges *ranges) {
    qsort(ranges->barriers, ranges->count, sizeof *ranges->barriers, compare_ranges);
    VkBufferMemoryBarrier *last = ranges->barriers;
    for (uint32_t i = 1; i < ranges->count; i++) {
        const VkBufferMemoryBarrier *next = &ranges->barriers[i];
        if (next->buffer == last->buffer && next->offset <= last->offset + last->size) {
            last->size = MAX(last->size, next->offset + next->size - last->offset);
        } else {
            *++last = *next;
        }
    }
    ranges->count = (uint32_t)(last - ranges->barriers) + 1;
}

yk_status ownership_find(const hal_command *commands, size_t count, imported_ranges *found,
                         yk_failure *failure) {
    *found = (imported_ranges){0};
    size_t copies = 0;
    for (size_t i = 0; i < count; i++) {
        copies += imported_end(&commands[i]) != NULL;
    }
    if (copies == 0) {
        return YK_OK;
    }
    found->barriers = calloc(copies, sizeof *found->barriers);
    if (!found->barriers) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (size_t i = 0; i < count; i++) {
        const hal_range *range = imported_end(&commands[i]);
        if (range) {
            found->barriers[found->count++] =
                (VkBufferMemoryBarrier){VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
                                        .buffer = ((const vulkan_buffer *)range->buffer)->handle,
                                        .offset = range->offset, .size = range->bytes};
        }
    }
    join_ranges(found);
    return YK_OK;
}

/* Only CPU drivers import without foreign queues. They have no cache or layout of their own, so it
 * does no harm that an external queue is meant to be on the same device. */
static void pass_ranges(const hal_list *list, imported_ranges *ranges, bool acquires) {
    const vulkan_physical *physical = &((const vulkan_device *)list->device)->physical;
    uint32_t own = physical->families[list->queue];
    uint32_t others = physical->extensions[EXTENSION_FOREIGN_QUEUES] ? VK_QUEUE_FAMILY_FOREIGN_EXT
                                                                     : VK_QUEUE_FAMILY_EXTERNAL;
    for (uint32_t i = 0; i < ranges->count; i++) {
        VkBufferMemoryBarrier *barrier = &ranges->barriers[i];
        barrier->srcQueueFamilyIndex = acquires ? others : own;
        barrier->dstQueueFamilyIndex = acquires ? own : others;
        barrier->srcAccessMask = acquires ? 0 : VK_ACCESS_TRANSFER_WRITE_BIT;
        barrier->dstAccessMask =
            acquires ? VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT : 0;
    }
}

void ownership_acquire(const hal_list *list, imported_ranges *ranges) {
    pass_ranges(list, ranges, true);
}

void ownership_release(const hal_list *list, imported_ranges *ranges) {
    pass_ranges(list, ranges, false);
}
