/* VK_LAYER_YOKE_discrete makes a CPU driver behave like a discrete GPU, so that tests run the code
 * that real GPUs need, and fail where a real GPU would. docs/testing.md lists what it changes.
 *
 * Each file intercepts one group of calls and lists them in a table of hooks. */
#ifndef YOKE_TESTS_LAYER_LAYER_H
#define YOKE_TESTS_LAYER_LAYER_H

#include "faults.h"
#include "settings.h"
#include "table.h"

#include <stdatomic.h>
#include <vulkan/vulkan.h>

#define ALIGNMENT 256 /* of bindings and buffers, and the atom of non-coherent memory */
#define MAX_INVOCATIONS 256
#define MAX_ALLOCATIONS 4096
#define HOST_HEAP_BYTES (UINT64_C(8) << 30)

enum { FAMILY_COMPUTE, FAMILY_TRANSFER, FAMILY_COUNT };
enum { HEAP_DEVICE, HEAP_HOST, HEAP_COUNT };
enum { MEMORY_DEVICE, MEMORY_UNCACHED, MEMORY_CACHED, MEMORY_TYPE_COUNT };

#define INSTANCE_CALLS(X)                 \
    X(DestroyInstance)                    \
    X(EnumerateDeviceExtensionProperties) \
    X(GetPhysicalDeviceProperties)        \
    X(GetPhysicalDeviceProperties2)       \
    X(GetPhysicalDeviceQueueFamilyProperties)

#define DEVICE_CALLS(X)             \
    X(AllocateCommandBuffers)       \
    X(AllocateMemory)               \
    X(CmdDispatch)                  \
    X(CreateBuffer)                 \
    X(CreateCommandPool)            \
    X(CreateShaderModule)           \
    X(DestroyDevice)                \
    X(DestroySemaphore)             \
    X(FreeMemory)                   \
    X(GetBufferMemoryRequirements)  \
    X(GetBufferMemoryRequirements2) \
    X(GetDeviceQueue)               \
    X(MapMemory)                    \
    X(QueueSubmit)                  \
    X(QueueWaitIdle)                \
    X(UpdateDescriptorSets)

/* These are core from Vulkan 1.2, and have the suffix KHR before it. */
#define TIMELINE_CALLS(X)       \
    X(GetSemaphoreCounterValue) \
    X(SignalSemaphore)

#define DECLARE_CALL(name) PFN_vk##name name;

typedef struct layer_instance {
    VkInstance handle;
    PFN_vkGetInstanceProcAddr find_next;
    struct {
        INSTANCE_CALLS(DECLARE_CALL)
    } next;
    layer_settings settings;
    /* Each instance has heaps of its own, as if it saw another card. */
    _Atomic uint64_t heap_used[HEAP_COUNT];
} layer_instance;

typedef struct layer_device {
    VkDevice handle;
    layer_instance *instance;
    PFN_vkGetDeviceProcAddr find_next;
    struct {
        DEVICE_CALLS(DECLARE_CALL)
        TIMELINE_CALLS(DECLARE_CALL)
    } next;
    VkPhysicalDeviceLimits limits; /* as lowered */
    device_faults faults;
    struct queue_scheduler *scheduler;
    _Atomic uint32_t allocation_count;
    handle_table allocations;     /* VkDeviceMemory to its record in memory.c */
    handle_table buffer_sizes;    /* VkBuffer to bytes */
    handle_table pool_families;   /* VkCommandPool to queue family */
    handle_table buffer_families; /* VkCommandBuffer to queue family */
} layer_device;

/* Of an instance or a physical device. */
layer_instance *instance_of(const void *handle);

/* Of a device, a queue or a command buffer. */
layer_device *device_of(const void *handle);

/* Files an object under the dispatch table of `handle`, where the two calls above find it. */
void registry_add(const void *handle, void *object);
void registry_remove(const void *handle);

/* A table of hooks ends with an empty one. */
typedef struct hook {
    const char *name;
    PFN_vkVoidFunction function;
} hook;

#define HOOK(name, function) \
    { name, (PFN_vkVoidFunction)(function) }

extern const hook instance_hooks[], physical_device_hooks[];
extern const hook device_hooks[], memory_hooks[], command_hooks[], queue_hooks[];

/* As vkGetPhysicalDeviceProperties through this layer. */
void describe_device(VkPhysicalDevice physical, VkPhysicalDeviceProperties *properties);

/* Whether the layer, and not the driver, implements or withholds a device extension. */
bool extension_is_added(const char *name);
bool extension_is_hidden(VkPhysicalDevice physical, const char *name);

/* The first structure of this type in a pNext chain, or NULL. */
void *find_in_chain(const void *chain, VkStructureType type);

#endif
