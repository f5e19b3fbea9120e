/* The table that each API fills in.
 *
 * The front (inventory.c and front.c) checks every argument first. It allocates each object zeroed,
 * at the size that the table gives, and fills in the part below, with which a back end's struct
 * must begin. It calls `destroy` after a failed `create` too. */
#ifndef YOKE_HAL_BACK_END_H
#define YOKE_HAL_BACK_END_H

#include "hal/hal.h"

#include <stdatomic.h>

/* llvmpipe silently ends an invocation's loops after about 65,535 trips in all. */
#define LLVMPIPE_LOOP_TRIPS 60000

/* The message for a list that ended without its marker. */
#define DROPPED_WORK                                                                               \
    "the driver reported work as done that did not run to its end; a watchdog may have reset the " \
    "device"

typedef struct back_end back_end;

struct hal_device {
    const back_end *calls;
    hal_info info;
    hal_observer observer;
    bool abandoned;
};

struct hal_buffer {
    hal_device *device;
    hal_memory memory;
    uint64_t bytes;
    void *host; /* set by the back end, unless the pages are imported */
};

struct hal_program {
    hal_device *device;
    uint32_t binding_count;
    uint32_t group_size;
};

struct hal_list {
    hal_device *device;
    hal_queue queue;
    uint32_t timer_count;
    bool ever_submitted;
    atomic_bool in_flight;
};

struct back_end {
    size_t device_size;
    size_t buffer_size;
    size_t program_size;
    size_t list_size;

    /* Calls inventory_add for each device, or says in `absent` why there is none. */
    yk_status (*enumerate)(hal_inventory *inventory, yk_failure *failure);
    yk_status (*open)(hal_device *device, uint32_t ordinal, uint32_t count, yk_failure *failure);
    void (*close)(hal_device *device);

    /* Imports `buffer->host` if that is set. */
    yk_status (*buffer_create)(hal_buffer *buffer, yk_failure *failure);
    void (*buffer_destroy)(hal_buffer *buffer);

    /* NULL if staging is always coherent. */
    yk_status (*buffer_flush)(hal_range range, yk_failure *failure);
    yk_status (*buffer_invalidate)(hal_range range, yk_failure *failure);

    yk_status (*program_create)(hal_program *program, const hal_source *source,
                                yk_failure *failure);
    void (*program_destroy)(hal_program *program);

    yk_status (*list_create)(hal_list *list, const hal_command *commands, size_t count,
                             yk_failure *failure);
    void (*list_destroy)(hal_list *list);
    yk_status (*list_submit)(hal_list *list, const hal_list *after, yk_failure *failure);

    /* The time-out is finite and not negative, and the front words its failure. `busy_seconds` is
     * NULL, or points at zero. */
    yk_status (*list_wait)(hal_list *list, double timeout_seconds, double *busy_seconds,
                           yk_failure *failure);

    /* The list has timers, and the intervals start as zeros. */
    bool (*list_times)(hal_list *list, hal_interval *intervals);
};

extern const back_end vulkan_back_end;
extern const back_end opencl_back_end;

/* NULL if the library was built without the API. */
const back_end *back_end_of(hal_api api);

/* Appends a device. Gives it its index and id, and the host's memory figures if it is a CPU. */
yk_status inventory_add(hal_inventory *inventory, const hal_info *info, yk_failure *failure);

/* Whether two listings by one API show the same device, or twins that nothing tells apart. */
bool info_is_same_device(const hal_info *a, const hal_info *b);

/* Appends a word to `info->features`. */
void info_add_feature(hal_info *info, const char *word);

void info_set_pci_address(hal_info *info, uint32_t domain, uint32_t bus, uint32_t device,
                          uint32_t function);

#endif
