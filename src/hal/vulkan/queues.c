/* Choosing a queue for kernels, and a second queue for copies.
 *
 * Yoke copies only buffers, so a family's minImageTransferGranularity does not matter. Each logical
 * device is a VkDevice with queues of its own, so those that share a card choose alike. */
#include "hal/vulkan/objects.h"

#define MAX_FAMILIES 32

/* Families for graphics and for compute can copy, whether or not they say so. */
#define CAN_COPY (VK_QUEUE_TRANSFER_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT)
#define BEYOND_COPIES \
    (~(VkQueueFlags)(VK_QUEUE_TRANSFER_BIT | VK_QUEUE_PROTECTED_BIT | VK_QUEUE_SPARSE_BINDING_BIT))

typedef struct family_list {
    uint32_t count;
    VkQueueFamilyProperties items[MAX_FAMILIES];
} family_list;

/* The family, other than `taken`, that does the least besides: compute without graphics does not
 * queue behind the desktop. */
static uint32_t narrowest_family(const family_list *families, VkQueueFlags needed,
                                 VkQueueFlags excluded, uint32_t taken) {
    uint32_t best = NO_FAMILY;
    for (uint32_t i = 0; i < families->count; i++) {
        VkQueueFlags flags = families->items[i].queueFlags;
        if (i != taken && (flags & needed) && !(flags & excluded) &&
            (best == NO_FAMILY ||
             __builtin_popcount(flags) < __builtin_popcount(families->items[best].queueFlags))) {
            best = i;
        }
    }
    return best;
}

/* A transfer-only family is a copy engine, which takes nothing from the kernels. Any other queue
 * still copies beside them on a GPU, but on a CPU driver it would only add submissions. */
static uint32_t family_for_copies(const family_list *families, uint32_t compute,
                                  yk_device_type type) {
    uint32_t engine = narrowest_family(families, VK_QUEUE_TRANSFER_BIT, BEYOND_COPIES, compute);
    if (engine != NO_FAMILY || compute == NO_FAMILY || type == YK_DEVICE_CPU) {
        return engine;
    }
    return families->items[compute].queueCount > 1
               ? compute
               : narrowest_family(families, CAN_COPY, 0, compute);
}

void queues_choose(vulkan_physical *physical) {
    family_list families = {MAX_FAMILIES};
    vkGetPhysicalDeviceQueueFamilyProperties(physical->handle, &families.count, families.items);
    uint32_t compute = narrowest_family(&families, VK_QUEUE_COMPUTE_BIT, 0, NO_FAMILY);
    physical->families[HAL_QUEUE_COMPUTE] = compute;
    physical->families[HAL_QUEUE_TRANSFER] =
        family_for_copies(&families, compute, physical->info.type);
    for (hal_queue queue = 0; queue < HAL_QUEUE_COUNT; queue++) {
        /* The host resets the queries of the queue for copies, which a copy engine cannot do. */
        if (physical->families[queue] != NO_FAMILY &&
            (queue == HAL_QUEUE_COMPUTE || physical->host_query_reset)) {
            physical->timestamp_bits[queue] =
                families.items[physical->families[queue]].timestampValidBits;
        }
    }
}

bool queues_differ_in_family(const vulkan_physical *physical) {
    uint32_t copies = physical->families[HAL_QUEUE_TRANSFER];
    return copies != NO_FAMILY && copies != physical->families[HAL_QUEUE_COMPUTE];
}
