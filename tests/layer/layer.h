/* VK_LAYER_YOKE_discrete makes a CPU driver behave like a discrete GPU, so that tests run the code
 * that real GPUs need, and fail where a real GPU would. docs/internals/test-drivers.md lists what
 * it changes.
 *
 * Each file intercepts one group of calls and lists them in a table of hooks. */
#ifndef YOKE_TESTS_LAYER_LAYER_H
#define YOKE_TESTS_LAYER_LAYER_H

#include "injector.h"
#include "settings.h"
#include "table.h"

#include <stdatomic.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define ALIGNMENT 256 /* of bindings and buffers, and the atom of non-coherent memory */
#define MAX_INVOCATIONS 256
#define HOST_HEAP_BYTES (UINT64_C(8) << 30)
#define MAX_QUEUES 2 /* of a device */

enum { HEAP_DEVICE, HEAP_HOST, HEAP_COUNT };
enum { MEMORY_DEVICE, MEMORY_UNCACHED, MEMORY_CACHED, MEMORY_TYPE_COUNT };

#define INSTANCE_CALLS(X)                 \
    X(DestroyInstance)                    \
    X(EnumerateDeviceExtensionProperties) \
    X(EnumeratePhysicalDevices)           \
    X(GetPhysicalDeviceProperties)        \
    X(GetPhysicalDeviceProperties2)       \
    X(GetPhysicalDeviceQueueFamilyProperties)

#define DEVICE_CALLS(X)             \
    X(AllocateCommandBuffers)       \
    X(AllocateDescriptorSets)       \
    X(AllocateMemory)               \
    X(BeginCommandBuffer)           \
    X(BindBufferMemory)             \
    X(CmdCopyBuffer)                \
    X(CmdCopyQueryPoolResults)      \
    X(CmdDispatch)                  \
    X(CmdFillBuffer)                \
    X(CmdPipelineBarrier)           \
    X(CmdResetQueryPool)            \
    X(CreateBuffer)                 \
    X(CreateCommandPool)            \
    X(CreateComputePipelines)       \
    X(CreateDescriptorPool)         \
    X(CreateDescriptorSetLayout)    \
    X(CreatePipelineLayout)         \
    X(CreateQueryPool)              \
    X(CreateSemaphore)              \
    X(CreateShaderModule)           \
    X(DestroyBuffer)                \
    X(DestroyCommandPool)           \
    X(DestroyDescriptorPool)        \
    X(DestroyDescriptorSetLayout)   \
    X(DestroyDevice)                \
    X(DestroyPipeline)              \
    X(DestroyPipelineLayout)        \
    X(DestroyQueryPool)             \
    X(DestroySemaphore)             \
    X(DestroyShaderModule)          \
    X(EndCommandBuffer)             \
    X(FreeCommandBuffers)           \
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
    X(SignalSemaphore)          \
    X(WaitSemaphores)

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
    account *_Atomic device; /* the last that was created */
} layer_instance;

/* What other programs leave of a heap. */
uint64_t heap_budget(const layer_instance *instance, uint32_t heap);

uint32_t family_count(const layer_instance *instance);

/* Only the flags and the number of queues are set. */
VkQueueFamilyProperties family_at(const layer_instance *instance, uint32_t index);

/* Fails with the complaint unless the commands' family has one of these flags. */
void family_require(VkCommandBuffer commands, VkQueueFlags any, const char *complaint);

/* The family of each queue that a device has asked for. A queue's place here is its number. */
typedef struct device_queues {
    uint32_t count;
    uint32_t families[MAX_QUEUES];
} device_queues;

device_queues queues_requested(const layer_instance *instance, const VkDeviceCreateInfo *info);

/* The number of a family's queue, or MAX_QUEUES if the device has not asked for it. */
uint32_t queue_find(const device_queues *queues, uint32_t family, uint32_t index);

typedef struct layer_device {
    VkDevice handle;
    layer_instance *instance;
    PFN_vkGetDeviceProcAddr find_next;
    struct {
        DEVICE_CALLS(DECLARE_CALL)
        TIMELINE_CALLS(DECLARE_CALL)
    } next;
    VkPhysicalDeviceLimits limits; /* as lowered */
    device_queues queues;
    bool has_foreign_queues;
    account *account;
    struct queue_scheduler *scheduler;
    _Atomic uint32_t allocation_count;
    handle_table allocations; /* VkDeviceMemory to its record in memory.c */
    handle_table buffers;     /* VkBuffer to buffer_record */
    handle_table pools;       /* these two to their records in command_buffers.c */
    handle_table command_buffers;
} layer_device;

/* Of an instance or a physical device. */
layer_instance *instance_of(const void *handle);

/* Of a device, a queue or a command buffer. */
layer_device *device_of(const void *handle);

/* Files an object under the dispatch table of `handle`, where the two calls above find it. */
void registry_add(const void *handle, void *object);
void registry_remove(const void *handle);

/* vkCreateShaderModule with the fault of layer_settings.skip_multiply. */
VkResult create_wrong_shader(VkDevice handle, VkShaderModuleCreateInfo info,
                             const VkAllocationCallbacks *allocator, VkShaderModule *shader);

/* A table of hooks ends with an empty one. */
typedef struct hook {
    const char *name;
    PFN_vkVoidFunction function;
} hook;

#define HOOK(name, function) \
    { name, (PFN_vkVoidFunction)(function) }

extern const hook instance_hooks[], physical_device_hooks[];
extern const hook device_hooks[], memory_hooks[], command_hooks[], queue_hooks[];
extern const hook command_buffer_hooks[], object_hooks[];

/* Counts a call that the injector can strike. */
bool call_is_refused(const layer_device *device, const char *name);

/* Returns from a refused call. Its output is undefined then, so it gets rubbish. */
#define REFUSE_CREATION(device, name, output, result) \
    do {                                              \
        if (call_is_refused(device, name)) {          \
            memset(output, 0xbd, sizeof(uint64_t));   \
            return result;                            \
        }                                             \
    } while (0)

/* Passes on the result of creating an object. */
VkResult count_if_made(const layer_device *device, VkResult result);

typedef struct buffer_record {
    uint64_t size;
    uint32_t families; /* a bit for each that may use it; none until an exclusive one's first use */
    bool exclusive;
    bool external;   /* it was made for imported memory */
    uintptr_t pages; /* the host's address, if it is bound to imported memory */
    bool host_visible;
} buffer_record;

/* Notes that a queue family uses a buffer. */
const buffer_record *buffer_use(layer_device *device, VkBuffer buffer, uint32_t family);

uint32_t family_of(VkCommandBuffer commands);

/* As vkGetPhysicalDeviceProperties through this layer. */
void describe_device(VkPhysicalDevice physical, VkPhysicalDeviceProperties *properties);

/* Whether the layer, and not the driver, implements or withholds a device extension. */
bool extension_is_added(const char *name);
bool extension_is_hidden(VkPhysicalDevice physical, const char *name);

/* Points `info` at code, which the caller frees, in which the results of divisions, exponentials,
 * logarithms and roots are too great by so many parts in 2^23, and so are exponentials' arguments.
 */
uint32_t *make_inexact(VkShaderModuleCreateInfo *info, uint32_t units);

/* The first structure of this type in a pNext chain, or NULL. */
void *find_in_chain(const void *chain, VkStructureType type);

#endif
