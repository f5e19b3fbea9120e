/* Vulkan without Yoke's back end, for planting the faults that the back end must never have. */
#ifndef YOKE_TESTS_BARE_VULKAN_H
#define YOKE_TESTS_BARE_VULKAN_H

#include <stdbool.h>
#include <vulkan/vulkan.h>

#define BARE_MAX_BUFFERS 4

/* The queue families and memory types of the discrete-GPU layer. A CPU driver has the first of
 * each. */
enum { BARE_COMPUTE, BARE_TRANSFER, BARE_QUEUE_COUNT };
enum { BARE_DEVICE_LOCAL, BARE_UNCACHED, BARE_CACHED };

typedef struct bare_buffer {
    VkBuffer handle;
    VkDeviceMemory memory;
    float *host; /* NULL for BARE_DEVICE_LOCAL */
} bare_buffer;

typedef struct bare_point {
    VkSemaphore semaphore;
    uint64_t value;
} bare_point;

typedef struct bare_gpu {
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice device;
    uint32_t queue_count;
    VkQueue queues[BARE_QUEUE_COUNT];
    VkCommandPool pools[BARE_QUEUE_COUNT];
    bare_point submitted[BARE_QUEUE_COUNT];
    bare_point gate; /* reached when bare_open_gate is called */
    bare_buffer buffers[BARE_MAX_BUFFERS];
    uint32_t buffer_count;
} bare_gpu;

/* The first device of a new instance. Closing it destroys all that the calls below made. */
bare_gpu bare_open(void);
void bare_close(bare_gpu *gpu);

VkResult bare_allocate(const bare_gpu *gpu, uint32_t type, uint64_t bytes, VkDeviceMemory *memory);
bare_buffer bare_create_buffer(bare_gpu *gpu, uint32_t type, uint64_t bytes);
void bare_flush(const bare_gpu *gpu, bare_buffer buffer, uint64_t offset, uint64_t bytes);
void bare_invalidate(const bare_gpu *gpu, bare_buffer buffer, uint64_t offset, uint64_t bytes);

/* Writes a storage-buffer descriptor, and drops it. */
void bare_bind(const bare_gpu *gpu, bare_buffer buffer, uint64_t offset, uint64_t bytes);

VkCommandBuffer bare_begin(const bare_gpu *gpu, uint32_t queue);

/* Records a dispatch of a shader that does nothing. The commands cannot be submitted afterwards. */
void bare_dispatch(const bare_gpu *gpu, VkCommandBuffer commands, uint32_t group_size,
                   uint32_t groups_x, uint32_t groups_y);

/* Submits a copy that waits for `after`, if that has a semaphore. Returns the point of its end. */
bare_point bare_copy(bare_gpu *gpu, uint32_t queue, bare_buffer from, bare_buffer to,
                     uint64_t bytes, bare_point after);
void bare_open_gate(const bare_gpu *gpu);

/* False on a time-out. */
bool bare_wait(const bare_gpu *gpu, bare_point point, double seconds);

#endif
