/* Logical devices, each with a context of its own, and the back end's table. */
#include "hal/opencl/objects.h"
#include "os/clock.h"

#include <stdlib.h>

#define RELEASE_SECONDS 1.0
#define RELEASE_POLL_SECONDS 100e-6

/* Takes one of `count` equal parts of a CPU, or keeps the whole if the driver cannot divide it. */
static yk_status take_part(opencl_device *device, uint32_t ordinal, uint32_t count,
                           yk_failure *failure) {
    hal_limits *limits = &device->base.info.limits;
    uint32_t units = limits->compute_units / count;
    if (device->base.info.type != YK_DEVICE_CPU || count == 1 || units == 0) {
        return YK_OK;
    }
    cl_uint made = limits->compute_units / units;
    cl_device_id *parts = calloc(made, sizeof(cl_device_id));
    if (!parts) {
        return FAIL_HOST_MEMORY(failure);
    }
    const cl_device_partition_property equally[] = {CL_DEVICE_PARTITION_EQUALLY, units, 0};
    cl_int code = device->cl.clCreateSubDevices(device->handle, equally, made, parts, &made);
    for (cl_uint i = 0; code == CL_SUCCESS && i < made; i++) {
        if (i == ordinal) {
            device->handle = parts[i];
            device->is_sub_device = true;
            limits->compute_units = units;
        } else {
            device->cl.clReleaseDevice(parts[i]);
        }
    }
    free(parts);
    /* The whole CPU gets other kernels, so a passing lack of memory must not lead to it. */
    return code == CL_OUT_OF_HOST_MEMORY ? opencl_check(code, "clCreateSubDevices", failure)
                                         : YK_OK;
}

static yk_status create_context(opencl_device *device, yk_failure *failure) {
    const opencl_api *cl = &device->cl;
    const cl_context_properties properties[] = {
        CL_CONTEXT_PLATFORM, (cl_context_properties)opencl_platform_of(cl, device->handle), 0};
    OPENCL_CREATE(device->context, cl, clCreateContext, properties, 1, &device->handle, NULL, NULL);
    OPENCL_CREATE(device->setup, cl, clCreateCommandQueue, device->context, device->handle, 0);
    return YK_OK;
}

static yk_status open_queue(opencl_device *device, opencl_queue *queue, yk_failure *failure) {
    OPENCL_CREATE(queue->handle, &device->cl, clCreateCommandQueue, device->context, device->handle,
                  CL_QUEUE_PROFILING_ENABLE);
    TRY(opencl_allocate(device, sizeof(uint32_t), MARKER, &queue->marker, failure));
    queue->markers.base =
        (hal_buffer){&device->base, HAL_MEMORY_STAGING, MARKER_SLOTS * sizeof(uint32_t)};
    return opencl_buffer_create(&queue->markers.base, failure);
}

static yk_status open_device(hal_device *base, uint32_t ordinal, uint32_t count,
                             yk_failure *failure) {
    opencl_device *device = (opencl_device *)base;
    TRY(opencl_load(&device->cl, failure));
    TRY(opencl_find(&device->cl, &base->info, &device->handle, failure));
    TRY(take_part(device, ordinal, count, failure));
    TRY(create_context(device, failure));
    TRY(open_queue(device, &device->queues[HAL_QUEUE_COMPUTE], failure));
    if (base->info.limits.transfer_queue) {
        TRY(open_queue(device, &device->queues[HAL_QUEUE_TRANSFER], failure));
        TRY(bounce_rings_create(device, failure));
    }
    return YK_OK;
}

/* PoCL 3.1 frees a finished command's event on a thread of its own, after clFinish has returned,
 * and reads the sub-device then although nothing retains it. The event does retain its queue, so
 * the queue's count tells when that is over. False if the driver does not let go. */
static bool release_queue(const opencl_device *device, cl_command_queue queue) {
    cl_uint holders = 1;
    double deadline = clock_seconds() + RELEASE_SECONDS;
    while (queue && device->is_sub_device &&
           device->cl.clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof holders,
                                            &holders, NULL) == CL_SUCCESS &&
           holders > 1 && clock_seconds() < deadline) {
        clock_sleep(RELEASE_POLL_SECONDS);
    }
    if (queue) {
        device->cl.clReleaseCommandQueue(queue);
    }
    return holders == 1;
}

static void finish_queue(opencl_device *device, opencl_queue *queue) {
    if (queue->handle) {
        device->cl.clFinish(queue->handle);
    }
    if (queue->marker) {
        device->cl.clReleaseMemObject(queue->marker);
    }
    if (queue->markers.handle) {
        opencl_buffer_destroy(&queue->markers.base);
    }
}

static void close_device(hal_device *base) {
    opencl_device *device = (opencl_device *)base;
    for (hal_queue kind = 0; kind < HAL_QUEUE_COUNT; kind++) {
        finish_queue(device, &device->queues[kind]);
    }
    bounce_rings_destroy(device);
    bool unused = release_queue(device, device->setup);
    for (hal_queue kind = 0; kind < HAL_QUEUE_COUNT; kind++) {
        unused &= release_queue(device, device->queues[kind].handle);
    }
    if (device->context) {
        device->cl.clReleaseContext(device->context);
    }
    if (device->is_sub_device && unused) {
        device->cl.clReleaseDevice(device->handle);
    }
}

const back_end opencl_back_end = {
    .device_size = sizeof(opencl_device),
    .buffer_size = sizeof(opencl_buffer),
    .program_size = sizeof(opencl_program),
    .list_size = sizeof(opencl_list),
    .enumerate = opencl_enumerate,
    .open = open_device,
    .close = close_device,
    .buffer_create = opencl_buffer_create,
    .buffer_destroy = opencl_buffer_destroy,
    .program_create = opencl_program_create,
    .program_destroy = opencl_program_destroy,
    .list_create = opencl_list_create,
    .list_destroy = opencl_list_destroy,
    .list_submit = opencl_list_submit,
    .list_wait = opencl_list_wait,
    .list_times = opencl_list_times,
};
