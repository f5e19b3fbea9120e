/* The queue families of the drivers that the layer can pose as, and the queues of a device. */
#include "layer.h"
#include "support.h"

#define GENERAL (VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT)
#define COMPUTE (VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT)
#define MAX_FAMILIES 3

/* Each set ends with a family without queues. */
static const VkQueueFamilyProperties sets[][MAX_FAMILIES + 1] = {
    [QUEUES_TRANSFER] = {{GENERAL, 1}, {VK_QUEUE_TRANSFER_BIT, 1}},
    [QUEUES_RADV] = {{GENERAL, 1}, {COMPUTE, 4}, {VK_QUEUE_SPARSE_BINDING_BIT, 1}},
    [QUEUES_ANV] = {{GENERAL, 1}},
    [QUEUES_SINGLES] = {{GENERAL, 1}, {VK_QUEUE_SPARSE_BINDING_BIT, 1}, {VK_QUEUE_COMPUTE_BIT, 1}},
};

uint32_t family_count(const layer_instance *instance) {
    uint32_t count = 0;
    while (sets[instance->settings.queues][count].queueCount > 0) {
        count++;
    }
    return count;
}

VkQueueFamilyProperties family_at(const layer_instance *instance, uint32_t index) {
    if (index >= family_count(instance)) {
        fail_loudly("there is no queue family %u", index);
    }
    return sets[instance->settings.queues][index];
}

void family_require(VkCommandBuffer commands, VkQueueFlags any, const char *complaint) {
    if (!(family_at(device_of(commands)->instance, family_of(commands)).queueFlags & any)) {
        fail_loudly("a queue of family %u %s", family_of(commands), complaint);
    }
}

uint32_t queue_find(const device_queues *queues, uint32_t family, uint32_t index) {
    for (uint32_t place = 0; place < queues->count; place++) {
        if (queues->families[place] == family && index-- == 0) {
            return place;
        }
    }
    return MAX_QUEUES;
}

device_queues queues_requested(const layer_instance *instance, const VkDeviceCreateInfo *info) {
    device_queues queues = {0};
    for (uint32_t i = 0; i < info->queueCreateInfoCount; i++) {
        uint32_t family = info->pQueueCreateInfos[i].queueFamilyIndex;
        uint32_t count = info->pQueueCreateInfos[i].queueCount;
        if (count == 0 || count > family_at(instance, family).queueCount) {
            fail_loudly("family %u cannot give %u queues", family, count);
        }
        if (queue_find(&queues, family, 0) != MAX_QUEUES) {
            fail_loudly("a device asks for family %u twice", family);
        }
        if (queues.count + count > MAX_QUEUES) {
            fail_loudly("only %d queues of a device are modelled", MAX_QUEUES);
        }
        while (count-- > 0) {
            queues.families[queues.count++] = family;
        }
    }
    return queues;
}
