/* Buffers. Staging is a host pointer for reads and writes: a mapped CL_MEM_ALLOC_HOST_PTR buffer,
 * which drivers pin, and which no command ever names. */
#include "base/numbers.h"
#include "hal/opencl/objects.h"

/* Drivers give one code for a lack of memory and for a lost device. Only the latter lasts. */
static yk_status check_allocation(const opencl_device *device, cl_int code, const char *call,
                                  yk_failure *failure) {
    bool lacks_memory =
        code == CL_OUT_OF_RESOURCES && device->cl.clFinish(device->setup) == CL_SUCCESS;
    return opencl_check(lacks_memory ? CL_MEM_OBJECT_ALLOCATION_FAILURE : code, call, failure);
}

static yk_status create(opencl_device *device, cl_mem_flags flags, uint64_t bytes, cl_mem *memory,
                        yk_failure *failure) {
    cl_int code;
    *memory = device->cl.clCreateBuffer(device->context, CL_MEM_READ_WRITE | flags,
                                        ROUND_UP(bytes, HAL_ALIGNMENT), NULL, &code);
    return check_allocation(device, code, "clCreateBuffer", failure);
}

/* Many drivers allocate only at a buffer's first use. */
yk_status opencl_allocate(opencl_device *device, uint64_t bytes, uint32_t first_word,
                          cl_mem *memory, yk_failure *failure) {
    TRY(create(device, 0, bytes, memory, failure));
    cl_int code = device->cl.clEnqueueWriteBuffer(device->setup, *memory, CL_TRUE, 0,
                                                  sizeof first_word, &first_word, 0, NULL, NULL);
    TRY(check_allocation(device, code, "clEnqueueWriteBuffer", failure));
    /* A blocking write may return before the bytes are where other queues see them. */
    return check_allocation(device, device->cl.clFinish(device->setup), "clFinish", failure);
}

static yk_status pin(opencl_device *device, opencl_buffer *buffer, yk_failure *failure) {
    TRY(create(device, CL_MEM_ALLOC_HOST_PTR, buffer->base.bytes, &buffer->handle, failure));
    cl_int code;
    buffer->base.host = device->cl.clEnqueueMapBuffer(device->setup, buffer->handle, CL_TRUE,
                                                      CL_MAP_READ | CL_MAP_WRITE, 0,
                                                      buffer->base.bytes, 0, NULL, NULL, &code);
    return check_allocation(device, code, "clEnqueueMapBuffer", failure);
}

yk_status opencl_buffer_create(hal_buffer *base, yk_failure *failure) {
    opencl_buffer *buffer = (opencl_buffer *)base;
    opencl_device *device = (opencl_device *)base->device;
    if (base->memory == HAL_MEMORY_DEVICE) {
        return opencl_allocate(device, base->bytes, 0, &buffer->handle, failure);
    }
    return base->host ? YK_OK : pin(device, buffer, failure);
}

void opencl_buffer_destroy(hal_buffer *base) {
    const opencl_buffer *buffer = (const opencl_buffer *)base;
    opencl_device *device = (opencl_device *)base->device;
    if (!buffer->handle) {
        return;
    }
    if (base->host) {
        device->cl.clEnqueueUnmapMemObject(device->setup, buffer->handle, base->host, 0, NULL,
                                           NULL);
        device->cl.clFinish(device->setup);
    } else if (device->bounces) {
        bounce_forget(device, buffer->handle);
    }
    device->cl.clReleaseMemObject(buffer->handle);
}

yk_status opencl_enqueue_copy(opencl_device *device, hal_queue queue, const opencl_copy *copy,
                              cl_event *event, yk_failure *failure) {
    cl_command_queue handle = device->queues[queue].handle;
    if (copy->upload) {
        OPENCL_TRY(&device->cl, clEnqueueWriteBuffer, handle, copy->memory, CL_FALSE, copy->offset,
                   copy->bytes, copy->host, 0, NULL, event);
    } else {
        OPENCL_TRY(&device->cl, clEnqueueReadBuffer, handle, copy->memory, CL_FALSE, copy->offset,
                   copy->bytes, copy->host, 0, NULL, event);
    }
    return YK_OK;
}
