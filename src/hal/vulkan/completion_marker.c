/* End markers and timestamps. A watchdog's reset can drop work and still report success, so each
 * list ends by writing a marker that the host has cleared.
 *
 * A compute list copies its timestamps beside its marker, because vkGetQueryPoolResults drains the
 * whole device on lavapipe. A transfer-only family can neither copy nor reset queries, so for the
 * queue of copies the host does both, whatever its family. Completion markers come in pages, since
 * drivers may allow as few as 4,096 allocations.
 */
#include "hal/vulkan/objects.h"

#include <stdlib.h>

#define PAGE_SLOTS 256
#define MARKER 0x594f4b45u

/* A cache line, so that the host and the two queues never write to the same one. */
typedef struct slot {
    uint64_t ticks[2];
    uint32_t marker;
    uint32_t padding[11];
} slot;

struct marker_page {
    marker_page *next;
    vulkan_buffer slots;
    VkQueryPool queries; /* two for each slot */
    bool taken[PAGE_SLOTS];
};

static const vulkan_device *device_of(const completion_marker *r) {
    return (const vulkan_device *)r->page->slots.base.device;
}

static volatile slot *slot_of(const completion_marker *r) {
    return (slot *)r->page->slots.base.host + r->slot;
}

static uint32_t timestamp_bits(const completion_marker *r) {
    return device_of(r)->physical.timestamp_bits[r->queue];
}

static yk_status fill_page(vulkan_device *device, marker_page *page, yk_failure *failure) {
    page->slots.base = (hal_buffer){&device->base, HAL_MEMORY_STAGING, PAGE_SLOTS * sizeof(slot)};
    TRY(vulkan_buffer_create_for(&page->slots, MEMORY_COHERENT, failure));
    VkQueryPoolCreateInfo queries = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                     .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                     .queryCount = 2 * PAGE_SLOTS};
    VULKAN_CREATE(vkCreateQueryPool, device->handle, &queries, page->queries);
    return YK_OK;
}

static void destroy_page(const vulkan_device *device, marker_page *page) {
    vkDestroyQueryPool(device->handle, page->queries, NULL);
    vulkan_buffer_destroy(&page->slots.base);
    free(page);
}

static yk_status add_page(vulkan_device *device, yk_failure *failure) {
    marker_page *page = calloc(1, sizeof *page);
    if (!page) {
        return FAIL_HOST_MEMORY(failure);
    }
    yk_status status = fill_page(device, page, failure);
    if (status != YK_OK) {
        destroy_page(device, page);
        return status;
    }
    page->next = device->marker_pages;
    device->marker_pages = page;
    return YK_OK;
}

yk_status completion_marker_take(vulkan_device *device, hal_queue queue, completion_marker *taken,
                                 yk_failure *failure) {
    for (marker_page *page = device->marker_pages; page; page = page->next) {
        for (uint32_t i = 0; i < PAGE_SLOTS; i++) {
            if (!page->taken[i]) {
                page->taken[i] = true;
                *taken = (completion_marker){page, i, queue};
                return YK_OK;
            }
        }
    }
    TRY(add_page(device, failure));
    return completion_marker_take(device, queue, taken, failure);
}

void completion_marker_return(const completion_marker *r) {
    if (r->page) {
        r->page->taken[r->slot] = false;
    }
}

void marker_pages_destroy(vulkan_device *device) {
    while (device->marker_pages) {
        marker_page *page = device->marker_pages;
        device->marker_pages = page->next;
        destroy_page(device, page);
    }
}

/* The bottom of the pipe for the start too: the time of earlier lists must not count. */
void completion_marker_record_start(const completion_marker *r, VkCommandBuffer commands) {
    if (timestamp_bits(r)) {
        if (r->queue == HAL_QUEUE_COMPUTE) {
            vkCmdResetQueryPool(commands, r->page->queries, 2 * r->slot, 2);
        }
        vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, r->page->queries,
                            2 * r->slot);
    }
}

void completion_marker_record_end(const completion_marker *r, VkCommandBuffer commands) {
    VkBuffer slots = r->page->slots.handle;
    VkDeviceSize start = r->slot * sizeof(slot);
    if (timestamp_bits(r)) {
        vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, r->page->queries,
                            2 * r->slot + 1);
        if (r->queue == HAL_QUEUE_COMPUTE) {
            vkCmdCopyQueryPoolResults(commands, r->page->queries, 2 * r->slot, 2, slots,
                                      start + offsetof(slot, ticks), sizeof(uint64_t),
                                      VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
        }
    }
    vkCmdFillBuffer(commands, slots, start + offsetof(slot, marker), sizeof(uint32_t), MARKER);
}

void completion_marker_clear(const completion_marker *r) {
    slot_of(r)->marker = 0;
    if (timestamp_bits(r) && r->queue == HAL_QUEUE_TRANSFER) {
        device_of(r)->reset_queries(device_of(r)->handle, r->page->queries, 2 * r->slot, 2);
    }
}

bool completion_marker_marked(const completion_marker *r) {
    return slot_of(r)->marker == MARKER;
}

double completion_marker_seconds(const completion_marker *r) {
    uint32_t bits = timestamp_bits(r);
    if (bits == 0) {
        return 0;
    }
    uint64_t ticks[2] = {slot_of(r)->ticks[0], slot_of(r)->ticks[1]};
    if (r->queue == HAL_QUEUE_TRANSFER &&
        vkGetQueryPoolResults(device_of(r)->handle, r->page->queries, 2 * r->slot, 2, sizeof ticks,
                              ticks, sizeof ticks[0], VK_QUERY_RESULT_64_BIT) != VK_SUCCESS) {
        return 0;
    }
    /* The counter wraps at its valid bits. A span of over half its range ran backwards. */
    uint64_t mask = UINT64_MAX >> (64 - bits);
    uint64_t span = (ticks[1] - ticks[0]) & mask;
    return span > mask / 2 ? 0 : (double)span * device_of(r)->physical.tick_seconds;
}
