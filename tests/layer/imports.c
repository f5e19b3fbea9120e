#include "imports.h"

#include "support.h"

#include <stdlib.h>

typedef struct holder {
    struct holder *next;
    const layer_device *device;
    VkCommandBuffer commands;
    page_range *ranges;
} holder;

/* The commands in flight on all devices. Devices share nothing else, so this has to be global. */
static struct {
    pthread_mutex_t lock;
    holder *first;
} in_flight = {PTHREAD_MUTEX_INITIALIZER};

static void add_range(page_range **list, page_range range) {
    range.next = *list;
    *list = duplicate(&range, 1, sizeof range);
}

static void drop_range(page_range **link) {
    page_range *dropped = *link;
    *link = dropped->next;
    free(dropped);
}

static void drop_ranges(page_range **list) {
    while (*list) {
        drop_range(list);
    }
}

void page_uses_clear(page_uses *uses) {
    drop_ranges(&uses->owned);
    drop_ranges(&uses->copied);
}

static page_range range_in(const buffer_record *buffer, uint64_t offset, uint64_t bytes) {
    uint64_t end = bytes == VK_WHOLE_SIZE ? buffer->size : offset + bytes;
    return (page_range){.start = buffer->pages + offset, .end = buffer->pages + end};
}

static bool overlap(const page_range *a, const page_range *b) {
    return a->start < b->end && b->start < a->end;
}

static void acquire(page_uses *uses, page_range range) {
    for (const page_range *owned = uses->owned; owned; owned = owned->next) {
        if (overlap(owned, &range)) {
            fail_loudly("commands acquire imported pages that they own already");
        }
    }
    add_range(&uses->owned, range);
}

static void release(page_uses *uses, page_range range) {
    page_range **link = &uses->owned;
    while (*link && ((*link)->start != range.start || (*link)->end != range.end)) {
        link = &(*link)->next;
    }
    if (!*link) {
        fail_loudly("commands release imported pages that they have not acquired");
    }
    drop_range(link);
}

void imports_note_barrier(VkCommandBuffer commands, const VkBufferMemoryBarrier *barrier) {
    layer_device *device = device_of(commands);
    uint32_t own = family_of(commands);
    const buffer_record *buffer = buffer_use(device, barrier->buffer, own);
    uint32_t from = barrier->srcQueueFamilyIndex;
    uint32_t to = barrier->dstQueueFamilyIndex;
    if (!buffer->pages || from == to) {
        return;
    }
    if ((from == own ? to : from) != VK_QUEUE_FAMILY_FOREIGN_EXT || (from != own && to != own)) {
        fail_loudly("imported pages must pass between the commands' own family and the foreign "
                    "one, which alone can be another card");
    }
    if (!device->has_foreign_queues || !buffer->exclusive) {
        fail_loudly("a foreign queue needs its extension, and an exclusive buffer");
    }
    page_range range = range_in(buffer, barrier->offset, barrier->size);
    (to == own ? acquire : release)(page_uses_of(commands), range);
}

void imports_note_use(VkCommandBuffer commands, const buffer_record *buffer, uint64_t offset,
                      uint64_t bytes, bool writing) {
    if (!buffer->pages) {
        return;
    }
    page_uses *uses = page_uses_of(commands);
    page_range range = range_in(buffer, offset, bytes);
    range.written = writing;
    uint64_t covered = 0;
    for (const page_range *owned = uses->owned; owned; owned = owned->next) {
        if (overlap(owned, &range)) {
            covered += (owned->end < range.end ? owned->end : range.end) -
                       (owned->start > range.start ? owned->start : range.start);
        }
    }
    if (covered != range.end - range.start) {
        fail_loudly("commands use imported pages that they have not acquired");
    }
    add_range(&uses->copied, range);
}

void imports_check_end(VkCommandBuffer commands) {
    if (page_uses_of(commands)->owned) {
        fail_loudly("commands end without releasing their imported pages");
    }
}

static void check_against_others(const layer_device *device, const page_range *range) {
    for (const holder *other = in_flight.first; other; other = other->next) {
        for (const page_range *held = other->ranges; held; held = held->next) {
            if (other->device != device && overlap(held, range) &&
                (held->written || range->written)) {
                fail_loudly("a device %s imported pages while another device %s them",
                            range->written ? "writes" : "reads",
                            held->written ? "writes" : "reads");
            }
        }
    }
}

void imports_hold(VkCommandBuffer commands) {
    const page_range *copied = page_uses_of(commands)->copied;
    if (!copied) {
        return;
    }
    holder added = {.device = device_of(commands), .commands = commands};
    pthread_mutex_lock(&in_flight.lock);
    for (; copied; copied = copied->next) {
        check_against_others(added.device, copied);
        add_range(&added.ranges, *copied);
    }
    added.next = in_flight.first;
    in_flight.first = duplicate(&added, 1, sizeof added);
    pthread_mutex_unlock(&in_flight.lock);
}

void imports_let_go(VkCommandBuffer commands) {
    pthread_mutex_lock(&in_flight.lock);
    holder **link = &in_flight.first;
    while (*link && (*link)->commands != commands) {
        link = &(*link)->next;
    }
    holder *found = *link;
    if (found) {
        *link = found->next;
        drop_ranges(&found->ranges);
        free(found);
    }
    pthread_mutex_unlock(&in_flight.lock);
}
