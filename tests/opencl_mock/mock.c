#include "mock.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <string.h>

#define REAL(function) (__extension__(__typeof__(function) *) dlsym(RTLD_NEXT, #function))

static cl_event gate;

static void release_writes(void) {
    clSetUserEventStatus(gate, CL_COMPLETE);
    clReleaseEvent(gate);
    gate = NULL;
}

mock opencl_mock = {.release_writes = release_writes};
static const mock_settings *const settings = &opencl_mock.settings;

static cl_int answer(void *value, size_t room, const void *data, size_t bytes) {
    if (room < bytes) {
        return CL_INVALID_VALUE;
    }
    memcpy(value, data, bytes);
    return CL_SUCCESS;
}

#define ANSWER(type, ...) \
    answer(param_value, param_value_size, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}))

cl_int clGetPlatformIDs(cl_uint num_entries, cl_platform_id *platforms, cl_uint *num_platforms) {
    return settings->no_platform ? CL_PLATFORM_NOT_FOUND_KHR
                                 : REAL(clGetPlatformIDs)(num_entries, platforms, num_platforms);
}

/* CL_INVALID_VALUE for what the identity does not change. */
static cl_int answer_as_gpu(cl_device_info query, size_t param_value_size, void *param_value) {
    static const char *const extensions[] = {[MOCK_KHRONOS] = "cl_khr_pci_bus_info",
                                             [MOCK_AMD] = "cl_amd_device_attribute_query",
                                             [MOCK_NVIDIA] = "cl_nv_device_attribute_query"};
    const char *extension = extensions[settings->identity];
    switch (query) {
    case CL_DEVICE_EXTENSIONS:
        return answer(param_value, param_value_size, extension, strlen(extension) + 1);
    case CL_DEVICE_TYPE:
        return ANSWER(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
        return ANSWER(cl_bool, CL_FALSE);
    case 0x410f: /* CL_DEVICE_PCI_BUS_INFO_KHR */
        return ANSWER(cl_uint, 0, 0xc1, 2, 3);
    case 0x4037: /* CL_DEVICE_TOPOLOGY_AMD */
        return ANSWER(cl_uchar, 1, [21] = 0xc1, 2, 3);
    case 0x4008: /* CL_DEVICE_PCI_BUS_ID_NV */
        return ANSWER(cl_uint, 0xc1);
    case 0x4009: /* CL_DEVICE_PCI_SLOT_ID_NV */
        return ANSWER(cl_uint, 2 << 3 | 3);
    default:
        return CL_INVALID_VALUE;
    }
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name, size_t param_value_size,
                       void *param_value, size_t *param_value_size_ret) {
    if (settings->version_1_1 && param_name == CL_DEVICE_VERSION) {
        return answer(param_value, param_value_size, "OpenCL 1.1 Old", sizeof "OpenCL 1.1 Old");
    }
    if (settings->identity != MOCK_AS_IT_IS &&
        answer_as_gpu(param_name, param_value_size, param_value) == CL_SUCCESS) {
        return CL_SUCCESS;
    }
    return REAL(clGetDeviceInfo)(device, param_name, param_value_size, param_value,
                                 param_value_size_ret);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info param_name, size_t param_value_size,
                                void *param_value, size_t *param_value_size_ret) {
    if (settings->kernel_group_limit && param_name == CL_KERNEL_WORK_GROUP_SIZE) {
        return ANSWER(size_t, settings->kernel_group_limit);
    }
    return REAL(clGetKernelWorkGroupInfo)(kernel, device, param_name, param_value_size, param_value,
                                          param_value_size_ret);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                     const size_t *lengths, cl_int *errcode_ret) {
    opencl_mock.source_builds++;
    if (settings->source) {
        const char *source = settings->source;
        return REAL(clCreateProgramWithSource)(context, 1, &source, NULL, errcode_ret);
    }
    return REAL(clCreateProgramWithSource)(context, count, strings, lengths, errcode_ret);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint num_devices,
                                     const cl_device_id *device_list, const size_t *lengths,
                                     const unsigned char **binaries, cl_int *binary_status,
                                     cl_int *errcode_ret) {
    if (settings->refuse_binaries) {
        *errcode_ret = CL_INVALID_BINARY;
        return NULL;
    }
    return REAL(clCreateProgramWithBinary)(context, num_devices, device_list, lengths, binaries,
                                           binary_status, errcode_ret);
}

cl_int clEnqueueWriteBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_write,
                            size_t offset, size_t size, const void *ptr,
                            cl_uint num_events_in_wait_list, const cl_event *event_wait_list,
                            cl_event *event) {
    if (settings->write_error) {
        return settings->write_error;
    }
    if (settings->hold_writes && !blocking_write) {
        cl_context context;
        clGetCommandQueueInfo(command_queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL);
        gate = gate ? gate : clCreateUserEvent(context, NULL);
        clEnqueueBarrierWithWaitList(command_queue, 1, &gate, NULL);
    }
    return REAL(clEnqueueWriteBuffer)(command_queue, buffer, blocking_write, offset, size, ptr,
                                      num_events_in_wait_list, event_wait_list, event);
}

cl_int clEnqueueReadBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_read,
                           size_t offset, size_t size, void *ptr, cl_uint num_events_in_wait_list,
                           const cl_event *event_wait_list, cl_event *event) {
    if (settings->drop_reads) {
        return clEnqueueMarkerWithWaitList(command_queue, 0, NULL, event);
    }
    return REAL(clEnqueueReadBuffer)(command_queue, buffer, blocking_read, offset, size, ptr,
                                     num_events_in_wait_list, event_wait_list, event);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue command_queue, cl_kernel kernel, cl_uint work_dim,
                              const size_t *global_work_offset, const size_t *global_work_size,
                              const size_t *local_work_size, cl_uint num_events_in_wait_list,
                              const cl_event *event_wait_list, cl_event *event) {
    if (settings->kernel_error) {
        return settings->kernel_error;
    }
    return REAL(clEnqueueNDRangeKernel)(command_queue, kernel, work_dim, global_work_offset,
                                        global_work_size, local_work_size, num_events_in_wait_list,
                                        event_wait_list, event);
}
