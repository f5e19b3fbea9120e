/* What Yoke needs of a GPU API: buffers, programs and command lists. It knows no ops.
 *
 * Any of these calls may block inside a driver. One thread at a time calls a device, except that
 * hal_list_wait, hal_list_times and hal_buffer_invalidate may run beside it, on one further thread
 * for each queue. Listing, opening and closing take turns over the whole process: Vulkan's loader
 * and NVIDIA's driver can crash when two threads create or destroy instances and devices at once.
 *
 * Lack of memory is YK_ERROR_MEMORY, and any other failure of a driver is YK_ERROR_DEVICE. Messages
 * do not name the device: the caller does. */
#ifndef YOKE_HAL_HAL_H
#define YOKE_HAL_HAL_H

#include "base/text.h"

#include <yoke/devices.h>

#define HAL_LEAST_BINDINGS 12 /* a device with fewer is unusable */
#define HAL_MAX_BINDINGS 48
#define HAL_MAX_ARGUMENTS 32 /* 32-bit words: the 128 B of push constants that Vulkan promises */

/* Bound ranges, and flushed or invalidated ones, start at multiples of this. */
#define HAL_ALIGNMENT 256

/* Imported host memory starts at a multiple of this, and its size is one. */
#define HAL_IMPORT_ALIGNMENT 65536

typedef enum hal_api { HAL_VULKAN, HAL_OPENCL, HAL_API_COUNT } hal_api;

typedef struct hal_limits {
    uint64_t max_binding_bytes;
    uint64_t max_allocation_bytes; /* of device and of staging memory */
    uint32_t max_groups[2];
    uint32_t max_bindings; /* from HAL_LEAST_BINDINGS to HAL_MAX_BINDINGS */
    uint32_t max_group_size;
    uint32_t shared_bytes;
    uint32_t subgroup_size;  /* 0 if unknown */
    uint32_t vector_width;   /* floats in a CPU's vector register; 0 if unknown */
    uint32_t compute_units;  /* CUs, Xe cores or SMs, or a guess at them; a CPU driver's threads */
    uint32_t max_loop_trips; /* of one invocation, in all its loops; UINT32_MAX if unlimited */
    bool transfer_queue;
    bool host_import;
    bool byte_storage;  /* Vulkan: a shader can load and store 8 bits */
    bool half_storage;  /* Vulkan: a shader can load and store 16 bits */
    bool half_rounding; /* Vulkan: and can ask for f16 that rounds, overflows and fades as IEEE's */
    bool preserve_mode; /* Vulkan: it can ask that f32 arithmetic keep infinities and NaNs */
} hal_limits;

#define HAL_MAX_MATRIX_SHAPES 16
#define HAL_MAX_SUBGROUPS 8 /* in a workgroup whose subgroups are pinned */

/* A subgroup multiplies [m, k] by [k, n] of this 16-bit type at once, into f32 sums. */
typedef struct hal_matrix_shape {
    yk_dtype type;
    uint32_t m;
    uint32_t n;
    uint32_t k;
} hal_matrix_shape;

/* The cooperative matrices that both the driver and this build have. */
typedef struct hal_matrices {
    uint32_t count;
    hal_matrix_shape shapes[HAL_MAX_MATRIX_SHAPES];
    uint32_t subgroup_size; /* that programs which use them must ask for */
    char lacking[192];      /* why a Vulkan device has none, with the remedy; or empty */
    bool offered;           /* by the driver, whether or not they can be used */
} hal_matrices;

typedef struct hal_info {
    hal_api api;
    uint32_t index; /* within the API */
    char id[24];    /* "vulkan:0" */
    char name[256];
    char driver[256];
    char features[160];   /* words separated by spaces */
    char pci_address[16]; /* "0000:03:00.0", or empty */
    uint8_t uuid[16];     /* zeros if unknown */
    char unusable[160];   /* what the device lacks, or empty */
    char hidden[160];     /* why the job was not given it, or empty; see devices/visibility.h */
    yk_device_type type;
    uint32_t vendor;       /* its maker's PCI id, as its driver gives it */
    uint64_t memory_bytes; /* for a CPU driver these two are the host's */
    uint64_t free_bytes;
    hal_limits limits;
    hal_matrices matrices;
} hal_info;

typedef struct hal_inventory {
    hal_info *devices; /* by API, then by index */
    size_t count;
    char absent[HAL_API_COUNT][256]; /* why an API offers no device, with the remedy; or empty */
    text unusable_gpus; /* a line for each GPU of the host that no driver offers, with the remedy */
} hal_inventory;

/* Finding no device is no failure. */
yk_status hal_enumerate(hal_inventory *inventory, yk_failure *failure);
void hal_inventory_free(hal_inventory *inventory);

/* A device of an earlier inventory, whose index may have changed; NULL if it is gone or unusable.
 */
const hal_info *hal_find_again(const hal_inventory *inventory, const hal_info *earlier);

typedef struct hal_device hal_device;
typedef struct hal_buffer hal_buffer;
typedef struct hal_program hal_program;
typedef struct hal_list hal_list;

/* Opens logical device number `ordinal` of the `count` that a run opens on this device. Logical
 * devices share no driver objects, so they run side by side. */
yk_status hal_open(const hal_info *info, uint32_t ordinal, uint32_t count, hal_device **device,
                   yk_failure *failure);

/* The device's objects must have been destroyed. Like every destroy call, it accepts NULL. */
void hal_close(hal_device *device);

/* For a device whose work does not end. From then on it takes no submission, and destroying its
 * objects or closing it leaves the driver's share of them, which that work may still use. */
void hal_abandon(hal_device *device);

/* Hears of each call that may enter the device's driver, on the thread that makes it. */
typedef struct hal_observer {
    void (*before)(void *user, const char *activity, bool compiles);
    void (*after)(void *user);
    void *user;
} hal_observer;

/* For the calls that follow on the device and its objects, but for hal_close. */
void hal_observe(hal_device *device, hal_observer observer);

/* As enumerated, but with this logical device's limits, and less the memory that opening took. */
const hal_info *hal_device_info(const hal_device *device);

typedef enum hal_memory {
    HAL_MEMORY_DEVICE,  /* for kernels and copies; never mapped, and not initialised */
    HAL_MEMORY_STAGING, /* for copies; mapped, host-cached where possible, perhaps not coherent */
} hal_memory;

yk_status hal_buffer_create(hal_device *device, hal_memory memory, uint64_t bytes,
                            hal_buffer **buffer, yk_failure *failure);

/* Coherent staging over the caller's pages, which must outlive it. This can fail although
 * hal_limits.host_import is set, and leaves the device usable then.
 *
 * Other devices may import the same pages. A list holds the ranges that it copies from its
 * submission to its end. Meanwhile no other device may write them, or read those that it writes. */
yk_status hal_buffer_import(hal_device *device, void *pages, uint64_t bytes, hal_buffer **buffer,
                            yk_failure *failure);
void hal_buffer_destroy(hal_buffer *buffer);

/* The bytes of a staging buffer. Flush after writing them, and invalidate before reading what a
 * finished list wrote. Both may reach up to the next multiple of HAL_ALIGNMENT. */
void *hal_buffer_host(const hal_buffer *buffer);
yk_status hal_buffer_flush(hal_buffer *buffer, uint64_t offset, uint64_t bytes,
                           yk_failure *failure);
yk_status hal_buffer_invalidate(hal_buffer *buffer, uint64_t offset, uint64_t bytes,
                                yk_failure *failure);

/* Vulkan takes GLSL: storage buffers at bindings 0 and up of set 0, and the arguments as push
 * constants. OpenCL takes OpenCL C 1.2 whose kernel `entry` has, for each binding, a
 * `__global uint *` and a `ulong` offset in words, and last a struct of HAL_MAX_ARGUMENTS uints. */
typedef struct hal_source {
    const char *name; /* for messages */
    const char *text;
    uint32_t binding_count;
    uint32_t group_size; /* along x, as the text declares it */
    /* 0, or hal_matrices.subgroup_size: subgroups are then full, of that size, and can shuffle. */
    uint32_t subgroup_size;
} hal_source;

/* A failure to compile gives the name and the compiler's log. Results are cached on disk. */
yk_status hal_program_create(hal_device *device, const hal_source *source, hal_program **program,
                             yk_failure *failure);
void hal_program_destroy(hal_program *program);

typedef struct hal_range {
    hal_buffer *buffer;
    uint64_t offset;
    uint64_t bytes;
} hal_range;

typedef enum hal_command_kind {
    HAL_DISPATCH,
    HAL_COPY,    /* of any bytes, from staging to device memory or back */
    HAL_BARRIER, /* commands between two barriers may run in any order, or at once */
} hal_command_kind;

typedef struct hal_command {
    hal_command_kind kind;
    hal_program *program;
    hal_range ranges[HAL_MAX_BINDINGS]; /* the bindings; or a copy's source, then its destination */
    uint32_t arguments[HAL_MAX_ARGUMENTS];
    uint32_t groups[2];
    /* For hal_list_times: 0 in all of a list's dispatches and copies, or else a number that starts
     * at 1 and rises by at most 1. Commands with one number are timed together. */
    uint32_t timer;
} hal_command;

typedef enum hal_queue {
    HAL_QUEUE_COMPUTE,
    HAL_QUEUE_TRANSFER, /* copies only; exists if hal_limits.transfer_queue is set */
    HAL_QUEUE_COUNT,
} hal_queue;

/* Records commands once, to be submitted many times. Their buffers and programs must exist at each
 * submission, but may be destroyed before a list that is not in flight. */
yk_status hal_list_create(hal_device *device, hal_queue queue, const hal_command *commands,
                          size_t count, hal_list **list, yk_failure *failure);
void hal_list_destroy(hal_list *list);

/* Starts a list that is not in flight. It runs after, and sees the writes of: the earlier lists of
 * its queue; every list whose wait has finished; and `after`, a submitted list of the device's
 * other queue (or NULL) with the lists before that. The two queues may use different bytes of one
 * buffer at once. */
yk_status hal_list_submit(hal_list *list, const hal_list *after, yk_failure *failure);

/* Waits for a submitted list; each queue's lists are awaited in their order. YK_ERROR_TIMEOUT means
 * that it is still in flight, and after any other result it is not. Work that the driver dropped or
 * aborted is YK_ERROR_DEVICE. Gives the time that the list ran by the device's clock, or 0 without
 * one. */
yk_status hal_list_wait(hal_list *list, double timeout_seconds, double *busy_seconds,
                        yk_failure *failure);

/* In seconds by one queue's clock, whose origin may move while the queue is idle. */
typedef struct hal_interval {
    double start;
    double end;
} hal_interval;

/* Gives an interval for each timer of a list that has been awaited; ask in the lists' order. False
 * if the queue has no clock, or the driver will not tell. */
bool hal_list_times(hal_list *list, hal_interval *intervals);

#endif
