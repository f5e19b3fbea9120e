/* Creating and releasing objects. Each context is a device to the injector. */
#include "mock.h"
#include "records.h"
#include "support.h"

#include <stdlib.h>

/* Returns from a call that the injector fails. */
#define REFUSE_CREATION(books, refusal)                                \
    do {                                                               \
        *errcode_ret = injected_error(books, __func__, refusal, NULL); \
        if (*errcode_ret != CL_SUCCESS) {                              \
            return NULL;                                               \
        }                                                              \
    } while (0)

cl_int clCreateSubDevices(cl_device_id in_device, const cl_device_partition_property *properties,
                          cl_uint num_devices, cl_device_id *out_devices,
                          cl_uint *num_devices_ret) {
    account *books = account_without_device();
    cl_int code = injected_error(books, __func__, CL_OUT_OF_HOST_MEMORY, NULL);
    if (code == CL_SUCCESS) {
        code = REAL(clCreateSubDevices)(in_device, properties, num_devices, out_devices,
                                        num_devices_ret);
    }
    account_add_objects(books, code == CL_SUCCESS ? *num_devices_ret : 0);
    return code;
}

cl_int clReleaseDevice(cl_device_id device) {
    account_add_objects(account_without_device(), -1);
    return REAL(clReleaseDevice)(device);
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint num_devices,
                           const cl_device_id *devices,
                           void(CL_CALLBACK *pfn_notify)(const char *, const void *, size_t,
                                                         void *),
                           void *user_data, cl_int *errcode_ret) {
    REFUSE_CREATION(account_without_device(), CL_OUT_OF_HOST_MEMORY);
    cl_context made =
        REAL(clCreateContext)(properties, num_devices, devices, pfn_notify, user_data, errcode_ret);
    if (made) {
        mock_device *device = allocate(1, sizeof *device);
        device->account = account_open();
        record_add(made, (record){device});
    }
    return made;
}

cl_int clReleaseContext(cl_context context) {
    mock_device *device = record_of(context)->device;
    record_remove(context);
    if (account_books(device->account).objects == 0) {
        free(device);
    }
    return REAL(clReleaseContext)(context);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int *errcode_ret) {
    mock_device *owner = record_of(context)->device;
    REFUSE_CREATION(owner->account, CL_OUT_OF_HOST_MEMORY);
    if (owner->queue_count == MAX_QUEUES || properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) {
        fail_loudly("only %d queues of a context are modelled, and only in order", MAX_QUEUES);
    }
    cl_command_queue made = REAL(clCreateCommandQueue)(context, device, properties, errcode_ret);
    record_add(made, (record){owner, owner->queue_count++});
    return made;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host_ptr,
                      cl_int *errcode_ret) {
    mock_device *device = record_of(context)->device;
    REFUSE_CREATION(device->account, CL_MEM_OBJECT_ALLOCATION_FAILURE);
    bool staging = flags & CL_MEM_ALLOC_HOST_PTR;
    if (!account_add_bytes(device->account, (int64_t)size, staging)) {
        *errcode_ret = CL_MEM_OBJECT_ALLOCATION_FAILURE;
        return NULL;
    }
    cl_mem made = REAL(clCreateBuffer)(context, flags, size, host_ptr, errcode_ret);
    account_add_bytes(device->account, made ? 0 : -(int64_t)size, staging);
    record_add(made, (record){device, .bytes = size, .staging = staging});
    return made;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                     const size_t *lengths, cl_int *errcode_ret) {
    mock_device *device = record_of(context)->device;
    REFUSE_CREATION(device->account, CL_OUT_OF_HOST_MEMORY);
    opencl_mock.source_builds++;
    const char *source = opencl_mock.settings.source;
    cl_program made =
        source ? REAL(clCreateProgramWithSource)(context, 1, &source, NULL, errcode_ret)
               : REAL(clCreateProgramWithSource)(context, count, strings, lengths, errcode_ret);
    record_add(made, (record){device});
    return made;
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint num_devices,
                                     const cl_device_id *device_list, const size_t *lengths,
                                     const unsigned char **binaries, cl_int *binary_status,
                                     cl_int *errcode_ret) {
    mock_device *device = record_of(context)->device;
    REFUSE_CREATION(device->account, CL_OUT_OF_HOST_MEMORY);
    if (opencl_mock.settings.refuse_binaries) {
        *errcode_ret = CL_INVALID_BINARY;
        return NULL;
    }
    cl_program made = REAL(clCreateProgramWithBinary)(context, num_devices, device_list, lengths,
                                                      binaries, binary_status, errcode_ret);
    record_add(made, (record){device});
    return made;
}

cl_int clBuildProgram(cl_program program, cl_uint num_devices, const cl_device_id *device_list,
                      const char *options, void(CL_CALLBACK *pfn_notify)(cl_program, void *),
                      void *user_data) {
    cl_int code =
        injected_error(record_of(program)->device->account, __func__, CL_OUT_OF_HOST_MEMORY, NULL);
    return code ? code
                : REAL(clBuildProgram)(program, num_devices, device_list, options, pfn_notify,
                                       user_data);
}

cl_kernel clCreateKernel(cl_program program, const char *kernel_name, cl_int *errcode_ret) {
    mock_device *device = record_of(program)->device;
    REFUSE_CREATION(device->account, CL_OUT_OF_HOST_MEMORY);
    cl_kernel made = REAL(clCreateKernel)(program, kernel_name, errcode_ret);
    record_add(made, (record){device});
    return made;
}

cl_int clReleaseCommandQueue(cl_command_queue command_queue) {
    record_remove(command_queue);
    return REAL(clReleaseCommandQueue)(command_queue);
}

cl_int clReleaseMemObject(cl_mem memobj) {
    order_unmap(memobj);
    record_remove(memobj);
    return REAL(clReleaseMemObject)(memobj);
}

cl_int clReleaseProgram(cl_program program) {
    record_remove(program);
    return REAL(clReleaseProgram)(program);
}

cl_int clReleaseKernel(cl_kernel kernel) {
    record_remove(kernel);
    return REAL(clReleaseKernel)(kernel);
}

cl_int clReleaseEvent(cl_event event) {
    record_remove(event);
    return REAL(clReleaseEvent)(event);
}
