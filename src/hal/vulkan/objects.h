/* The Vulkan back end's objects, and the calls that its files share. */
#ifndef YOKE_HAL_VULKAN_OBJECTS_H
#define YOKE_HAL_VULKAN_OBJECTS_H

#include "hal/back_end.h"

#include <shaderc/shaderc.h>
#include <vulkan/vulkan.h>

/* result.c */

/* Words a result other than VK_SUCCESS, and gives whether it is a lack of memory. */
bool vulkan_explain(VkResult result, const char *call, yk_failure *failure);

/* Inline, so that static analysis sees which results fail. */
static inline yk_status vulkan_check(VkResult result, const char *call, yk_failure *failure) {
    if (result == VK_SUCCESS) {
        return YK_OK;
    }
    return vulkan_explain(result, call, failure) ? YK_ERROR_MEMORY : YK_ERROR_DEVICE;
}

/* Calls a Vulkan function, and returns from the caller, which has a `failure`, if it fails. */
#define VULKAN_TRY(function, ...) TRY(vulkan_check(function(__VA_ARGS__), #function, failure))

/* The same for a call that makes an object. A failure leaves its output undefined, so this clears
 * it: destroying the owner is then safe. */
#define VULKAN_CREATE(function, device, description, object)             \
    do {                                                                 \
        VkResult made_ = function(device, description, NULL, &(object)); \
        if (made_ != VK_SUCCESS) {                                       \
            (object) = VK_NULL_HANDLE;                                   \
            return vulkan_check(made_, #function, failure);              \
        }                                                                \
    } while (0)

/* instance.c */

/* An instance, and the physical devices that it sees. */
typedef struct vulkan_instance {
    VkInstance handle;
    uint32_t version;
    VkPhysicalDevice *devices;
    uint32_t device_count;
} vulkan_instance;

/* Call vulkan_instance_destroy after a failure too. */
yk_status vulkan_instance_create(vulkan_instance *instance, yk_failure *failure);
void vulkan_instance_destroy(vulkan_instance *instance);
yk_status vulkan_enumerate(hal_inventory *inventory, yk_failure *failure);

/* physical.c */

typedef enum vulkan_extension {
    EXTENSION_TIMELINE,
    EXTENSION_HOST_QUERY_RESET,
    EXTENSION_HOST_IMPORT,
    EXTENSION_FOREIGN_QUEUES,
    EXTENSION_PORTABILITY,
    EXTENSION_DRIVER,
    EXTENSION_BUDGET,
    EXTENSION_PCI,
    EXTENSION_BUFFER_LIMIT,
    EXTENSION_AMD_CORES,
    EXTENSION_NVIDIA_CORES,
    EXTENSION_MATRICES,
    EXTENSION_SUBGROUP_SIZE,
    EXTENSION_BF16,
    EXTENSION_COUNT,
} vulkan_extension;

extern const char *const vulkan_extension_names[EXTENSION_COUNT];

#define NO_FAMILY UINT32_MAX

/* What a physical device offers. */
typedef struct vulkan_physical {
    VkPhysicalDevice handle;
    hal_info info;
    uint32_t version; /* the lower of the device's and the instance's */
    bool extensions[EXTENSION_COUNT];
    bool host_query_reset;
    bool float16;
    bool rounds_all_widths; /* it has one rounding mode for f16 and f32, so kernels ask for both */
    bool pins_subgroups;    /* else a pipeline cannot ask for a size, and they have only one */
    bool bf16_matrices;
    VkPhysicalDeviceMemoryProperties memory;
    uint32_t max_allocation_count;
    uint32_t families[HAL_QUEUE_COUNT]; /* if the two are equal, copies take its second queue */
    uint32_t timestamp_bits[HAL_QUEUE_COUNT]; /* 0 if the queue cannot be timed */
    double tick_seconds;
} vulkan_physical;

yk_status vulkan_physical_describe(const vulkan_instance *instance, uint32_t index,
                                   vulkan_physical *physical, yk_failure *failure);

/* If the device knows `part`, gives it its type and puts it at the front of a chain. */
void vulkan_chain_if(bool known, void **chain, void *part, VkStructureType type);

/* queues.c */

/* Fills in physical->families and the queues' timestamp bits, once the features are known. */
void queues_choose(vulkan_physical *physical);

/* Whether the device's two queues are of two families. */
bool queues_differ_in_family(const vulkan_physical *physical);

/* halves.c */

typedef struct half_features {
    VkPhysicalDevice16BitStorageFeatures storage;
    VkPhysicalDevice8BitStorageFeatures bytes;
    VkPhysicalDeviceShaderFloat16Int8Features arithmetic;
} half_features;

/* Fills in physical->float16 and the limits on 16-bit numbers. */
void halves_describe(vulkan_physical *physical);

/* Sets the features that those need, links them in front of `rest`, and gives the first. */
const void *halves_enable(const vulkan_physical *physical, half_features *f, const void *rest);

/* matrices.c */

/* Fills in physical->info.matrices, once the extensions and the halves are known. */
void matrices_describe(const vulkan_instance *instance, vulkan_physical *physical);

/* vkCreateDevice, with the features that those matrices need as well. */
VkResult matrices_create_device(const vulkan_physical *physical, VkDeviceCreateInfo description,
                                VkDevice *device);

/* What the driver grants this process of a heap just now, with what it holds already. */
uint64_t vulkan_heap_budget(const vulkan_physical *physical, uint32_t heap, uint64_t *held);

/* device.c */

typedef struct vulkan_queue {
    VkQueue handle;
    VkCommandPool pool;
    VkSemaphore timeline; /* counts finished submissions */
    uint64_t submitted;
    _Atomic uint64_t awaited;
    uint64_t last_timestamp; /* that a timer read */
    int64_t ticks;           /* the same, as if the counter never wrapped */
} vulkan_queue;

typedef struct marker_page marker_page;

typedef struct vulkan_device {
    hal_device base;
    vulkan_instance instance;
    vulkan_physical physical;
    VkDevice handle;
    uint32_t queue_count;
    vulkan_queue queues[HAL_QUEUE_COUNT];
    uint32_t allocation_count;
    marker_page *marker_pages;
    shaderc_compiler_t compiler; /* made at the cache's first miss */
    PFN_vkWaitSemaphores wait_semaphores;
    PFN_vkResetQueryPool reset_queries;
    PFN_vkGetMemoryHostPointerPropertiesEXT host_pointer_properties;
} vulkan_device;

/* buffer.c */

typedef enum memory_use {
    MEMORY_FOR_TENSORS,
    MEMORY_FOR_STAGING,
    MEMORY_COHERENT, /* staging that needs no flushing */
} memory_use;

#define NO_MEMORY_TYPE UINT32_MAX

/* The best of the memory types whose bits are set in `allowed`. */
uint32_t vulkan_memory_type(const VkPhysicalDeviceMemoryProperties *memory, uint32_t allowed,
                            memory_use use);

typedef struct vulkan_buffer {
    hal_buffer base;
    VkBuffer handle;
    VkDeviceMemory memory;
    bool coherent;
    bool imported;
} vulkan_buffer;

yk_status vulkan_buffer_create_for(vulkan_buffer *buffer, memory_use use, yk_failure *failure);
yk_status vulkan_buffer_create(hal_buffer *base, yk_failure *failure);
void vulkan_buffer_destroy(hal_buffer *base);
yk_status vulkan_buffer_flush(hal_range range, yk_failure *failure);
yk_status vulkan_buffer_invalidate(hal_range range, yk_failure *failure);

/* program.c */

typedef struct vulkan_program {
    hal_program base;
    VkDescriptorSetLayout bindings;
    VkPipelineLayout layout;
    VkPipeline pipeline;
} vulkan_program;

yk_status vulkan_program_create(hal_program *base, const hal_source *source, yk_failure *failure);
void vulkan_program_destroy(hal_program *base);

/* completion_marker.c */

/* Where a list leaves its timestamps, and the marker that proves that it ran to its end. */
typedef struct completion_marker {
    marker_page *page;
    uint32_t slot;
    hal_queue queue;
} completion_marker;

yk_status completion_marker_take(vulkan_device *device, hal_queue queue, completion_marker *taken,
                                 yk_failure *failure);
void completion_marker_return(const completion_marker *r);
void marker_pages_destroy(vulkan_device *device);

/* Recorded around a list's work. That must be complete, by a barrier, before the end. */
void completion_marker_record_start(const completion_marker *r, VkCommandBuffer commands);
void completion_marker_record_end(const completion_marker *r, VkCommandBuffer commands);

/* Before each submission, and after its wait. */
void completion_marker_clear(const completion_marker *r);
bool completion_marker_marked(const completion_marker *r);
double completion_marker_seconds(const completion_marker *r);

/* ownership.c */

/* A barrier for each range of imported memory that a list touches. */
typedef struct imported_ranges {
    VkBufferMemoryBarrier *barriers; /* the caller frees them */
    uint32_t count;
} imported_ranges;

yk_status ownership_find(const hal_command *commands, size_t count, imported_ranges *found,
                         yk_failure *failure);

/* Make the barriers those that take the ranges for a list's queue, or that give them back. */
void ownership_acquire(const hal_list *list, imported_ranges *ranges);
void ownership_release(const hal_list *list, imported_ranges *ranges);

/* list.c */

typedef struct vulkan_list {
    hal_list base;
    VkCommandBuffer commands;
    VkDescriptorPool descriptors;
    completion_marker marker;
    VkQueryPool timestamps; /* before each timer, and after the last; none if there is no clock */
    vulkan_buffer marks;    /* where a compute list copies them */
    uint64_t submission;    /* the value of its queue's timeline once it has run */
} vulkan_list;

yk_status vulkan_list_create(hal_list *base, const hal_command *commands, size_t count,
                             yk_failure *failure);
void vulkan_list_destroy(hal_list *base);
yk_status vulkan_list_submit(hal_list *base, const hal_list *after, yk_failure *failure);
yk_status vulkan_list_wait(hal_list *base, double timeout_seconds, double *busy_seconds,
                           yk_failure *failure);

/* timers.c: the first four do nothing for a list without timers, or on a queue without a clock. */

yk_status timers_create(vulkan_list *list, yk_failure *failure);

/* At the start of the recording, and before each submission. */
void timers_destroy(vulkan_list *list);
void timers_record_reset(const vulkan_list *list);
void timers_clear(const vulkan_list *list);

/* Marks the moment when the work of the first `finished` timers is done. */
void timers_record_mark(const vulkan_list *list, uint32_t finished);

bool vulkan_list_times(hal_list *base, hal_interval *intervals);

#endif
