/* Buffers, each with an allocation of its own: callers make a few large ones. */
#include "base/numbers.h"
#include "hal/vulkan/objects.h"

#define HOST_PAGES VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT

enum {
    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
    COHERENT = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

/* Zero if the type does not suit. Flags beyond these four mark memory for special purposes. */
static int merit(VkMemoryPropertyFlags flags, memory_use use) {
    static const VkMemoryPropertyFlags needed[] = {[MEMORY_FOR_TENSORS] = LOCAL,
                                                   [MEMORY_FOR_STAGING] = VISIBLE,
                                                   [MEMORY_COHERENT] = VISIBLE | COHERENT};
    if ((flags & needed[use]) != needed[use] ||
        (flags & ~(VkMemoryPropertyFlags)(LOCAL | VISIBLE | COHERENT | CACHED))) {
        return 0;
    }
    if (use == MEMORY_FOR_TENSORS) {
        return flags & VISIBLE ? 1 : 2;
    }
    /* The host reads uncached memory, and mapped VRAM above all, very slowly. */
    return 1 + (flags & CACHED ? 4 : 0) + (flags & LOCAL ? 0 : 2) + (flags & COHERENT ? 1 : 0);
}

uint32_t vulkan_memory_type(const VkPhysicalDeviceMemoryProperties *memory, uint32_t allowed,
                            memory_use use) {
    uint32_t best = NO_MEMORY_TYPE;
    int best_merit = 0;
    for (uint32_t i = 0; i < memory->memoryTypeCount; i++) {
        int value = allowed >> i & 1 ? merit(memory->memoryTypes[i].propertyFlags, use) : 0;
        if (value > best_merit) {
            best = i;
            best_merit = value;
        }
    }
    return best;
}

/* Both queues use a buffer at once, so neither family can own it. Imported pages are the exception:
 * each list owns its ranges while it runs, and only an exclusive buffer can pass to a foreign queue
 * without synchronization2. The size is rounded so that flushed ranges can be. */
static yk_status create_handle(vulkan_buffer *buffer, yk_failure *failure) {
    const vulkan_device *device = (const vulkan_device *)buffer->base.device;
    VkExternalMemoryBufferCreateInfo external = {
        VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, .handleTypes = HOST_PAGES};
    bool bindable = buffer->base.memory == HAL_MEMORY_DEVICE;
    bool concurrent = queues_differ_in_family(&device->physical) && !buffer->imported;
    VkBufferCreateInfo description = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .pNext = buffer->imported ? &external : NULL,
        .size = ROUND_UP(buffer->base.bytes, HAL_ALIGNMENT),
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 (bindable ? VK_BUFFER_USAGE_STORAGE_BUFFER_BIT : 0),
        .sharingMode = concurrent ? VK_SHARING_MODE_CONCURRENT : VK_SHARING_MODE_EXCLUSIVE,
        .queueFamilyIndexCount = concurrent ? HAL_QUEUE_COUNT : 0,
        .pQueueFamilyIndices = device->physical.families,
    };
    VULKAN_CREATE(vkCreateBuffer, device->handle, &description, buffer->handle);
    return YK_OK;
}

static yk_status narrow_to_pages(const vulkan_buffer *buffer, VkMemoryRequirements *needs,
                                 yk_failure *failure) {
    const vulkan_device *device = (const vulkan_device *)buffer->base.device;
    VkMemoryHostPointerPropertiesEXT pages = {VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    TRY(vulkan_check(
        device->host_pointer_properties(device->handle, HOST_PAGES, buffer->base.host, &pages),
        "vkGetMemoryHostPointerPropertiesEXT", failure));
    if (needs->size > buffer->base.bytes) {
        return FAIL(failure, YK_ERROR_DEVICE, "the driver needs room beyond the pages");
    }
    needs->memoryTypeBits &= pages.memoryTypeBits;
    return YK_OK;
}

/* Past these two limits an allocation does not fail: it is undefined. */
static yk_status check_limits(const vulkan_device *device, uint32_t heap, uint64_t bytes,
                              yk_failure *failure) {
    if (device->allocation_count >= device->physical.max_allocation_count) {
        return FAIL(failure, YK_ERROR_MEMORY, "the driver allows only %u allocations",
                    device->physical.max_allocation_count);
    }
    uint64_t size = device->physical.memory.memoryHeaps[heap].size;
    return bytes <= size ? YK_OK
                         : FAIL(failure, YK_ERROR_MEMORY, "the heap that suits it has only %s",
                                phrase_bytes(size).text);
}

static yk_status explain_refusal(const vulkan_device *device, uint32_t heap, VkResult result,
                                 yk_failure *failure) {
    yk_status status = vulkan_check(result, "vkAllocateMemory", failure);
    uint64_t held;
    uint64_t budget = vulkan_heap_budget(&device->physical, heap, &held);
    uint64_t size = device->physical.memory.memoryHeaps[heap].size;
    if (result != VK_ERROR_OUT_OF_DEVICE_MEMORY || budget == size || !failure) {
        return status;
    }
    return FAIL(failure, status,
                "%s; its driver now grants this program only %s of %s, and %s is in use, so "
                "another program may hold the rest",
                failure->message, phrase_bytes(budget).text, phrase_bytes(size).text,
                phrase_bytes(held).text);
}

static yk_status allocate(vulkan_buffer *buffer, memory_use use, yk_failure *failure) {
    vulkan_device *device = (vulkan_device *)buffer->base.device;
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device->handle, buffer->handle, &needs);
    if (buffer->imported) {
        TRY(narrow_to_pages(buffer, &needs, failure));
    }
    uint32_t type = vulkan_memory_type(&device->physical.memory, needs.memoryTypeBits, use);
    if (type == NO_MEMORY_TYPE) {
        return FAIL(failure, YK_ERROR_DEVICE, "no type of memory suits it");
    }
    uint32_t heap = device->physical.memory.memoryTypes[type].heapIndex;
    TRY(check_limits(device, heap, needs.size, failure));
    buffer->coherent = device->physical.memory.memoryTypes[type].propertyFlags & COHERENT;
    VkImportMemoryHostPointerInfoEXT import = {
        VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, .handleType = HOST_PAGES,
        .pHostPointer = buffer->base.host};
    VkMemoryAllocateInfo description = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                        .pNext = buffer->imported ? &import : NULL,
                                        .allocationSize = needs.size, .memoryTypeIndex = type};
    VkDeviceMemory memory;
    VkResult result = vkAllocateMemory(device->handle, &description, NULL, &memory);
    if (result != VK_SUCCESS) {
        return explain_refusal(device, heap, result, failure);
    }
    buffer->memory = memory;
    device->allocation_count++;
    return YK_OK;
}

yk_status vulkan_buffer_create_for(vulkan_buffer *buffer, memory_use use, yk_failure *failure) {
    VkDevice device = ((const vulkan_device *)buffer->base.device)->handle;
    buffer->imported = buffer->base.host != NULL;
    TRY(create_handle(buffer, failure));
    TRY(allocate(buffer, use, failure));
    VULKAN_TRY(vkBindBufferMemory, device, buffer->handle, buffer->memory, 0);
    if (use != MEMORY_FOR_TENSORS && !buffer->imported) {
        VULKAN_TRY(vkMapMemory, device, buffer->memory, 0, VK_WHOLE_SIZE, 0, &buffer->base.host);
    }
    return YK_OK;
}

yk_status vulkan_buffer_create(hal_buffer *base, yk_failure *failure) {
    memory_use use = base->memory == HAL_MEMORY_DEVICE ? MEMORY_FOR_TENSORS
                     : base->host                      ? MEMORY_COHERENT
                                                       : MEMORY_FOR_STAGING;
    return vulkan_buffer_create_for((vulkan_buffer *)base, use, failure);
}

void vulkan_buffer_destroy(hal_buffer *base) {
    const vulkan_buffer *buffer = (const vulkan_buffer *)base;
    vulkan_device *device = (vulkan_device *)base->device;
    vkDestroyBuffer(device->handle, buffer->handle, NULL);
    vkFreeMemory(device->handle, buffer->memory, NULL);
    device->allocation_count -= buffer->memory != VK_NULL_HANDLE;
}

/* nonCoherentAtomSize is a power of two, and at most HAL_ALIGNMENT. */
static yk_status synchronize(hal_range range, PFN_vkFlushMappedMemoryRanges function,
                             const char *name, yk_failure *failure) {
    const vulkan_buffer *buffer = (const vulkan_buffer *)range.buffer;
    if (buffer->coherent) {
        return YK_OK;
    }
    VkMappedMemoryRange mapped = {VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE, .memory = buffer->memory,
                                  .offset = range.offset,
                                  .size = ROUND_UP(range.bytes, HAL_ALIGNMENT)};
    VkDevice device = ((const vulkan_device *)buffer->base.device)->handle;
    return vulkan_check(function(device, 1, &mapped), name, failure);
}

yk_status vulkan_buffer_flush(hal_range range, yk_failure *failure) {
    return synchronize(range, vkFlushMappedMemoryRanges, "vkFlushMappedMemoryRanges", failure);
}

yk_status vulkan_buffer_invalidate(hal_range range, yk_failure *failure) {
    return synchronize(range, vkInvalidateMappedMemoryRanges, "vkInvalidateMappedMemoryRanges",
                       failure);
}
