/* Three memory types over the driver's one, which is mapped and coherent.
 *
 * The host sees cached memory through a separate copy, as through a cache that never writes back or
 * evicts by itself. Flushing and invalidating move whole atoms between the two. */
#include "layer.h"
#include "support.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define POISON 0xff /* NaN as f32, f16 and bf16 */
#define DAMAGE 0.8F
#define PAGE_BYTES 4096
#define MEMORY_FOR_IMPORTS MEMORY_UNCACHED

typedef struct allocation {
    uint32_t type;
    uint64_t size;
    uint8_t *device_bytes;
    uint8_t *cached_bytes; /* for MEMORY_CACHED alone */
    bool mapped;
    bool imported; /* device_bytes are the host's own pages */
} allocation;

static uint64_t round_up(uint64_t bytes) {
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static uint32_t heap_of(uint32_t type) {
    return type == MEMORY_DEVICE ? HEAP_DEVICE : HEAP_HOST;
}

static allocation *allocation_of(VkDevice handle, VkDeviceMemory memory) {
    return table_get(&device_of(handle)->allocations, (uint64_t)memory).pointer;
}

static void release(layer_device *device, uint32_t type, uint64_t size) {
    device->instance->heap_used[heap_of(type)] -= size;
    device->allocation_count--;
    account_add_bytes(device->account, -(int64_t)size, type != MEMORY_DEVICE);
}

uint64_t heap_budget(const layer_instance *instance, uint32_t heap) {
    if (heap == HEAP_HOST) {
        return HOST_HEAP_BYTES;
    }
    device_books books = instance->device ? account_books(instance->device) : (device_books){0};
    return books.shrunk ? (uint64_t)books.ceiling
                        : instance->settings.device_heap - instance->settings.taken_bytes;
}

static VkResult reserve(layer_device *device, uint32_t type, uint64_t size) {
    layer_instance *instance = device->instance;
    if (device->allocation_count == device->limits.maxMemoryAllocationCount) {
        fail_loudly("a device may have only %u allocations", device->allocation_count);
    }
    if (size > instance->settings.max_allocation ||
        !account_add_bytes(device->account, (int64_t)size, type != MEMORY_DEVICE)) {
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }
    uint32_t heap = heap_of(type);
    device->allocation_count++;
    if (atomic_fetch_add(&instance->heap_used[heap], size) + size > heap_budget(instance, heap)) {
        release(device, type, size);
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }
    return VK_SUCCESS;
}

static allocation *poison(const layer_device *device, VkDeviceMemory memory, uint32_t type,
                          uint64_t size) {
    void *bytes = NULL;
    if (device->next.MapMemory(device->handle, memory, 0, VK_WHOLE_SIZE, 0, &bytes) != VK_SUCCESS) {
        fail_loudly("the driver cannot map its own memory");
    }
    allocation *record = allocate(1, sizeof *record);
    *record = (allocation){.type = type, .size = size, .device_bytes = memset(bytes, POISON, size)};
    if (type == MEMORY_CACHED) {
        record->cached_bytes = aligned_alloc(ALIGNMENT, round_up(size));
        if (!record->cached_bytes) {
            fail_loudly("the host is out of memory");
        }
        memset(record->cached_bytes, POISON, size);
    }
    return record;
}

static void check_import(const layer_device *device, const VkMemoryAllocateInfo *info,
                         const void *pages) {
    if (device->instance->settings.imports == IMPORTS_NONE) {
        fail_loudly("this device cannot import host pointers");
    }
    if ((uintptr_t)pages % PAGE_BYTES || info->allocationSize % PAGE_BYTES ||
        info->memoryTypeIndex != MEMORY_FOR_IMPORTS) {
        fail_loudly("an import needs whole pages, and memory type %d", MEMORY_FOR_IMPORTS);
    }
}

static VkResult describe_pages(VkDevice handle, VkExternalMemoryHandleTypeFlagBits type,
                               const void *pages, VkMemoryHostPointerPropertiesEXT *properties) {
    (void)type;
    (void)pages;
    properties->memoryTypeBits = 1U << MEMORY_FOR_IMPORTS;
    return call_is_refused(device_of(handle), "vkGetMemoryHostPointerPropertiesEXT")
               ? VK_ERROR_OUT_OF_HOST_MEMORY
               : VK_SUCCESS;
}

static VkResult allocate_memory(VkDevice handle, const VkMemoryAllocateInfo *info,
                                const VkAllocationCallbacks *allocator, VkDeviceMemory *memory) {
    layer_device *device = device_of(handle);
    uint32_t type = info->memoryTypeIndex;
    if (type >= MEMORY_TYPE_COUNT) {
        fail_loudly("there is no memory type %u", type);
    }
    const VkImportMemoryHostPointerInfoEXT *import =
        find_in_chain(info->pNext, VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT);
    if (import) {
        check_import(device, info, import->pHostPointer);
        if (device->instance->settings.imports == IMPORTS_FAIL) {
            return VK_ERROR_INVALID_EXTERNAL_HANDLE;
        }
    }
    REFUSE_CREATION(device, "vkAllocateMemory", memory, VK_ERROR_OUT_OF_DEVICE_MEMORY);
    VkResult result = reserve(device, type, info->allocationSize);
    if (result != VK_SUCCESS) {
        return result;
    }
    VkMemoryAllocateInfo real = *info;
    real.memoryTypeIndex = 0;
    result = device->next.AllocateMemory(handle, &real, allocator, memory);
    if (result != VK_SUCCESS) {
        release(device, type, info->allocationSize);
        return result;
    }
    allocation pages = {type, info->allocationSize, import ? import->pHostPointer : NULL,
                        .imported = true};
    table_value record = {.pointer = import ? duplicate(&pages, 1, sizeof pages)
                                            : poison(device, *memory, type, info->allocationSize)};
    table_set(&device->allocations, (uint64_t)*memory, record);
    return count_if_made(device, VK_SUCCESS);
}

static void free_memory(VkDevice handle, VkDeviceMemory memory,
                        const VkAllocationCallbacks *allocator) {
    if (!memory) {
        return;
    }
    layer_device *device = device_of(handle);
    allocation *record = table_take(&device->allocations, (uint64_t)memory).pointer;
    device->next.FreeMemory(handle, memory, allocator);
    release(device, record->type, record->size);
    account_add_objects(device->account, -1);
    free(record->cached_bytes);
    free(record);
}

static VkResult map_memory(VkDevice handle, VkDeviceMemory memory, VkDeviceSize offset,
                           VkDeviceSize size, VkMemoryMapFlags flags, void **bytes) {
    (void)size;
    (void)flags;
    allocation *record = allocation_of(handle, memory);
    if (record->type == MEMORY_DEVICE) {
        fail_loudly("device-local memory cannot be mapped");
    }
    REFUSE_CREATION(device_of(handle), "vkMapMemory", bytes, VK_ERROR_MEMORY_MAP_FAILED);
    record->mapped = true;
    *bytes = (record->cached_bytes ? record->cached_bytes : record->device_bytes) + offset;
    return VK_SUCCESS;
}

static void unmap_memory(VkDevice handle, VkDeviceMemory memory) {
    allocation_of(handle, memory)->mapped = false;
}

/* Returns the size of a range, which must be whole atoms or reach the allocation's end. */
static uint64_t check_range(const allocation *record, const VkMappedMemoryRange *range) {
    if (!record->mapped) {
        fail_loudly("memory that is not mapped was flushed or invalidated");
    }
    uint64_t rest = record->size - range->offset;
    uint64_t size = range->size == VK_WHOLE_SIZE ? rest : range->size;
    if (range->offset > record->size || size > rest || range->offset % ALIGNMENT ||
        (size % ALIGNMENT && size != rest)) {
        fail_loudly("%" PRIu64 " bytes at %" PRIu64 " are not whole atoms of %d bytes within an "
                    "allocation of %" PRIu64,
                    size, range->offset, ALIGNMENT, record->size);
    }
    return size;
}

/* Yoke flushes what one device has sent to another. Each float of such a message shrinks. */
static void damage(uint8_t *bytes, uint64_t size) {
    for (uint64_t at = 0; at + sizeof(float) <= size; at += sizeof(float)) {
        float value;
        memcpy(&value, bytes + at, sizeof value);
        value *= DAMAGE;
        memcpy(bytes + at, &value, sizeof value);
    }
}

static VkResult flush_ranges(VkDevice handle, uint32_t count, const VkMappedMemoryRange *ranges) {
    if (call_is_refused(device_of(handle), "vkFlushMappedMemoryRanges")) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    for (uint32_t i = 0; i < count; i++) {
        const allocation *record = allocation_of(handle, ranges[i].memory);
        uint64_t size = check_range(record, &ranges[i]);
        uint64_t offset = ranges[i].offset;
        if (record->cached_bytes) {
            memcpy(record->device_bytes + offset, record->cached_bytes + offset, size);
            if (size == device_of(handle)->instance->settings.damaged_bytes) {
                damage(record->device_bytes + offset, size);
            }
        }
    }
    return VK_SUCCESS;
}

static VkResult invalidate_ranges(VkDevice handle, uint32_t count,
                                  const VkMappedMemoryRange *ranges) {
    if (call_is_refused(device_of(handle), "vkInvalidateMappedMemoryRanges")) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    for (uint32_t i = 0; i < count; i++) {
        const allocation *record = allocation_of(handle, ranges[i].memory);
        uint64_t size = check_range(record, &ranges[i]);
        uint64_t offset = ranges[i].offset;
        if (record->cached_bytes) {
            memcpy(record->cached_bytes + offset, record->device_bytes + offset, size);
        }
    }
    return VK_SUCCESS;
}

/* A bit for each family that shares a buffer. */
static uint32_t sharing_families(const layer_device *device, const VkBufferCreateInfo *info) {
    if (info->sharingMode == VK_SHARING_MODE_EXCLUSIVE) {
        return 0;
    }
    uint32_t families = 0;
    for (uint32_t i = 0; i < info->queueFamilyIndexCount; i++) {
        uint32_t family = info->pQueueFamilyIndices[i];
        families |= family < family_count(device->instance) ? 1U << family : 0;
    }
    uint32_t count = (uint32_t)__builtin_popcount(families);
    if (count < 2 || count != info->queueFamilyIndexCount) {
        fail_loudly("a concurrent buffer must name two families or more, each of them once");
    }
    return families;
}

/* The driver has one queue family, so it has nothing to share a buffer with. */
static VkResult create_buffer(VkDevice handle, const VkBufferCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkBuffer *buffer) {
    layer_device *device = device_of(handle);
    REFUSE_CREATION(device, "vkCreateBuffer", buffer, VK_ERROR_OUT_OF_DEVICE_MEMORY);
    VkBufferCreateInfo real = *info;
    real.sharingMode = VK_SHARING_MODE_EXCLUSIVE;
    VkResult result = device->next.CreateBuffer(handle, &real, allocator, buffer);
    if (result == VK_SUCCESS) {
        buffer_record record = {
            .size = info->size,
            .families = sharing_families(device, info),
            .exclusive = info->sharingMode == VK_SHARING_MODE_EXCLUSIVE,
            .external = find_in_chain(info->pNext,
                                      VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO) != NULL,
        };
        table_set(&device->buffers, (uint64_t)*buffer,
                  (table_value){.pointer = duplicate(&record, 1, sizeof record)});
    }
    return count_if_made(device, result);
}

static void destroy_buffer(VkDevice handle, VkBuffer buffer,
                           const VkAllocationCallbacks *allocator) {
    layer_device *device = device_of(handle);
    if (buffer) {
        free(table_take(&device->buffers, (uint64_t)buffer).pointer);
        account_add_objects(device->account, -1);
    }
    device->next.DestroyBuffer(handle, buffer, allocator);
}

static VkResult bind_buffer(VkDevice handle, VkBuffer buffer, VkDeviceMemory memory,
                            VkDeviceSize offset) {
    layer_device *device = device_of(handle);
    if (call_is_refused(device, "vkBindBufferMemory")) {
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }
    buffer_record *record = table_get(&device->buffers, (uint64_t)buffer).pointer;
    const allocation *bound = allocation_of(handle, memory);
    if (bound->imported && !record->external) {
        fail_loudly("imported memory is bound to a buffer that was not made for it");
    }
    record->host_visible = bound->type != MEMORY_DEVICE;
    record->pages = bound->imported ? (uintptr_t)bound->device_bytes + offset : 0;
    return device->next.BindBufferMemory(handle, buffer, memory, offset);
}

/* Only imported pages can change their owner, and imports.c follows those range by range. */
const buffer_record *buffer_use(layer_device *device, VkBuffer buffer, uint32_t family) {
    buffer_record *record = table_get(&device->buffers, (uint64_t)buffer).pointer;
    if (record->exclusive && record->pages) {
        return record;
    }
    if (!record->families) {
        record->families = 1U << family;
    }
    if (!(record->families >> family & 1)) {
        fail_loudly(record->exclusive ? "two queue families use an exclusive buffer"
                                      : "a buffer is used by a family that does not share it");
    }
    return record;
}

static void adjust_requirements(VkMemoryRequirements *requirements) {
    requirements->size = round_up(requirements->size);
    requirements->alignment = ALIGNMENT;
    requirements->memoryTypeBits = (1U << MEMORY_TYPE_COUNT) - 1;
}

static void get_requirements(VkDevice handle, VkBuffer buffer, VkMemoryRequirements *requirements) {
    device_of(handle)->next.GetBufferMemoryRequirements(handle, buffer, requirements);
    adjust_requirements(requirements);
}

static void get_requirements_fully(VkDevice handle, const VkBufferMemoryRequirementsInfo2 *info,
                                   VkMemoryRequirements2 *all) {
    device_of(handle)->next.GetBufferMemoryRequirements2(handle, info, all);
    adjust_requirements(&all->memoryRequirements);
}

const hook memory_hooks[] = {
    HOOK("vkAllocateMemory", allocate_memory),
    HOOK("vkGetMemoryHostPointerPropertiesEXT", describe_pages),
    HOOK("vkFreeMemory", free_memory),
    HOOK("vkMapMemory", map_memory),
    HOOK("vkUnmapMemory", unmap_memory),
    HOOK("vkFlushMappedMemoryRanges", flush_ranges),
    HOOK("vkInvalidateMappedMemoryRanges", invalidate_ranges),
    HOOK("vkCreateBuffer", create_buffer),
    HOOK("vkDestroyBuffer", destroy_buffer),
    HOOK("vkBindBufferMemory", bind_buffer),
    HOOK("vkGetBufferMemoryRequirements", get_requirements),
    HOOK("vkGetBufferMemoryRequirements2", get_requirements_fully),
    {0},
};
