/* What the platform and its devices say about themselves. */
#include "mock.h"
#include "real.h"

#include <stdlib.h>
#include <string.h>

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
static cl_int answer_as_gpu(mock_identity identity, cl_device_info query, size_t param_value_size,
                            void *param_value) {
    static const char *const extensions[] = {
        [MOCK_KHRONOS] = "cl_khr_pci_bus_info",
        [MOCK_AMD] = "cl_amd_device_attribute_query",
        [MOCK_NVIDIA] = "cl_nv_device_attribute_query",
        [MOCK_INTEL] = "cl_khr_pci_bus_info cl_intel_device_attribute_query"};
    const char *extension = extensions[identity];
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
    case CL_DEVICE_MAX_COMPUTE_UNITS:
        return settings->compute_units ? ANSWER(cl_uint, settings->compute_units)
                                       : CL_INVALID_VALUE;
    case 0x4040: /* CL_DEVICE_SIMD_PER_COMPUTE_UNIT_AMD */
        return ANSWER(cl_uint, 4);
    case 0x4041: /* CL_DEVICE_SIMD_WIDTH_AMD */
        return ANSWER(cl_uint, settings->simd_width);
    case 0x4254: /* CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL */
        return ANSWER(cl_uint, 16);
    default:
        return CL_INVALID_VALUE;
    }
}

static cl_uint position_of(cl_device_id device) {
    enum { MOST = 8 };
    cl_platform_id platform = NULL;
    cl_device_id all[MOST] = {0};
    REAL(clGetDeviceInfo)(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    REAL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, MOST, all, NULL);
    cl_uint position = 0;
    while (position < MOST && all[position] != device) {
        position++;
    }
    return position;
}

/* For YOKE_MOCK_VENDOR. CL_INVALID_VALUE for what that does not change. */
static cl_int answer_as_card(cl_device_id device, const char *vendor, cl_device_info query,
                             size_t param_value_size, void *param_value) {
    switch (query) {
    case CL_DEVICE_VENDOR_ID:
        return ANSWER(cl_uint, (cl_uint)strtoul(vendor, NULL, 16));
    case 0x410f: /* CL_DEVICE_PCI_BUS_INFO_KHR */
        return ANSWER(cl_uint, 0, 0xc9 - position_of(device), 0, 0);
    default:
        return answer_as_gpu(MOCK_KHRONOS, query, param_value_size, param_value);
    }
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name, size_t param_value_size,
                       void *param_value, size_t *param_value_size_ret) {
    if (settings->version_1_1 && param_name == CL_DEVICE_VERSION) {
        return answer(param_value, param_value_size, "OpenCL 1.1 Old", sizeof "OpenCL 1.1 Old");
    }
    const char *vendor = getenv("YOKE_MOCK_VENDOR");
    if (vendor &&
        answer_as_card(device, vendor, param_name, param_value_size, param_value) == CL_SUCCESS) {
        return CL_SUCCESS;
    }
    if (settings->identity != MOCK_AS_IT_IS &&
        answer_as_gpu(settings->identity, param_name, param_value_size, param_value) ==
            CL_SUCCESS) {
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
