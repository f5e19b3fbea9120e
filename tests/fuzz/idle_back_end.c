#include "idle_back_end.h"

#include "base/numbers.h"
#include "hal/back_end.h"
#include "harness.h"

#include <stdlib.h>
#include <string.h>

typedef struct idle_buffer {
    hal_buffer base;
    char *bytes;
} idle_buffer;

typedef struct idle_list {
    hal_list base;
    hal_command *commands;
    size_t count;
} idle_list;

static yk_status offer_one(hal_inventory *inventory, yk_failure *failure) {
    const hal_info info = {
        HAL_VULKAN,
        .name = "idle",
        .type = YK_DEVICE_DISCRETE,
        .memory_bytes = 64 * MIB,
        .free_bytes = 64 * MIB,
        /* Small buffers are quick to poison, and cut more values into tiles. */
        .limits = {.max_binding_bytes = 4 * KIB,
                   .max_allocation_bytes = 16 * KIB,
                   .max_groups = {65535, 65535},
                   .max_bindings = HAL_LEAST_BINDINGS,
                   .max_group_size = 256,
                   .shared_bytes = 32 * KIB,
                   .subgroup_size = 32,
                   .compute_units = 8,
                   .max_loop_trips = UINT32_MAX},
    };
    return inventory_add(inventory, &info, failure);
}

static yk_status offer_none(hal_inventory *inventory, yk_failure *failure) {
    (void)inventory, (void)failure;
    return YK_OK;
}

static yk_status open_device(hal_device *device, uint32_t ordinal, uint32_t count,
                             yk_failure *failure) {
    (void)device, (void)ordinal, (void)count, (void)failure;
    return YK_OK;
}

static void close_device(hal_device *device) {
    (void)device;
}

static yk_status create_buffer(hal_buffer *base, yk_failure *failure) {
    idle_buffer *buffer = (idle_buffer *)base;
    buffer->bytes = calloc(base->bytes, 1);
    base->host = base->memory == HAL_MEMORY_STAGING ? buffer->bytes : NULL;
    return buffer->bytes ? YK_OK : FAIL_HOST_MEMORY(failure);
}

static void destroy_buffer(hal_buffer *buffer) {
    free(((idle_buffer *)buffer)->bytes);
}

static yk_status create_program(hal_program *program, const hal_source *source,
                                yk_failure *failure) {
    (void)program, (void)source, (void)failure;
    return YK_OK;
}

static void destroy_program(hal_program *program) {
    (void)program;
}

static yk_status create_list(hal_list *base, const hal_command *commands, size_t count,
                             yk_failure *failure) {
    idle_list *list = (idle_list *)base;
    list->commands = calloc(count + 1, sizeof *commands);
    for (; list->commands && list->count < count; list->count++) {
        list->commands[list->count] = commands[list->count];
    }
    return list->commands ? YK_OK : FAIL_HOST_MEMORY(failure);
}

static void destroy_list(hal_list *list) {
    free(((idle_list *)list)->commands);
}

static char *bytes_of(hal_range range) {
    return ((idle_buffer *)range.buffer)->bytes + range.offset;
}

static yk_status submit_list(hal_list *base, const hal_list *after, yk_failure *failure) {
    (void)after, (void)failure;
    const idle_list *list = (idle_list *)base;
    for (const hal_command *c = list->commands; c < list->commands + list->count; c++) {
        if (c->kind == HAL_COPY) {
            memcpy(bytes_of(c->ranges[1]), bytes_of(c->ranges[0]), c->ranges[0].bytes);
        }
    }
    return YK_OK;
}

static yk_status await_list(hal_list *list, double timeout_seconds, double *busy_seconds,
                            yk_failure *failure) {
    (void)list, (void)timeout_seconds, (void)failure;
    if (busy_seconds) {
        *busy_seconds = 1e-3;
    }
    return YK_OK;
}

static bool time_list(hal_list *list, hal_interval *intervals) {
    (void)list, (void)intervals;
    return false;
}

/* With these two defined here, the linker leaves the library's own out. */
const back_end opencl_back_end = {.enumerate = offer_none};
const back_end vulkan_back_end = {
    .device_size = sizeof(hal_device),
    .buffer_size = sizeof(idle_buffer),
    .program_size = sizeof(hal_program),
    .list_size = sizeof(idle_list),
    .enumerate = offer_one,
    .open = open_device,
    .close = close_device,
    .buffer_create = create_buffer,
    .buffer_destroy = destroy_buffer,
    .program_create = create_program,
    .program_destroy = destroy_program,
    .list_create = create_list,
    .list_destroy = destroy_list,
    .list_submit = submit_list,
    .list_wait = await_list,
    .list_times = time_list,
};

yk_context *idle_open(int devices, yk_options options) {
    static const char *const lists[IDLE_MAX_DEVICES] = {"vulkan:0", "vulkan:0,vulkan:0",
                                                        "vulkan:0,vulkan:0,vulkan:0",
                                                        "vulkan:0,vulkan:0,vulkan:0,vulkan:0"};
    yk_context *yk;
    yk_failure failure;
    options.size = sizeof options;
    options.devices = lists[devices - 1];
    options.kernels = "plain";
    REQUIRE_OK(yk_open(&options, &yk, &failure), failure.message);
    return yk;
}
