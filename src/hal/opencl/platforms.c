/* Walking the devices of every platform. */
#include "base/numbers.h"
#include "hal/opencl/objects.h"

#include <stdio.h>

#define MAX_PLATFORMS 32
#define MAX_DEVICES 256

typedef struct device_list {
    cl_device_id devices[MAX_DEVICES];
    cl_uint count;
} device_list;

static yk_status list_devices(const opencl_api *cl, device_list *list, yk_failure *failure) {
    if (!opencl_claim_drivers()) {
        return FAIL(failure, YK_ERROR_NO_DEVICE,
                    "this process was forked after its parent had started the OpenCL drivers; "
                    "fork before the first call of Yoke, or start the child with exec");
    }
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    cl_int code = cl->clGetPlatformIDs(MAX_PLATFORMS, platforms, &count);
    if (code == CL_PLATFORM_NOT_FOUND_KHR || (code == CL_SUCCESS && count == 0)) {
        return FAIL(failure, YK_ERROR_NO_DEVICE,
                    "no OpenCL platform is installed; install the GPU's driver (Debian: "
                    "nvidia-opencl-icd, intel-opencl-icd or mesa-opencl-icd), or pocl-opencl-icd "
                    "for the CPU");
    }
    TRY(opencl_check(code, "clGetPlatformIDs", failure));
    list->count = 0;
    for (cl_uint i = 0; i < MIN(count, MAX_PLATFORMS) && list->count < MAX_DEVICES; i++) {
        cl_uint room = MAX_DEVICES - list->count;
        cl_uint found = 0;
        /* A platform that fails, or has no device, must not hide the others. */
        if (cl->clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, room, &list->devices[list->count],
                               &found) == CL_SUCCESS) {
            list->count += MIN(found, room);
        }
    }
    if (list->count == 0) {
        return FAIL(failure, YK_ERROR_NO_DEVICE,
                    "no OpenCL platform offers a device; check that the installed driver suits the "
                    "GPU, and the permissions of /dev/dri and /dev/kfd (for PoCL, of ~/.cache)");
    }
    return YK_OK;
}

yk_status opencl_enumerate(hal_inventory *inventory, yk_failure *failure) {
    opencl_api cl;
    device_list list;
    yk_failure cause;
    if (opencl_load(&cl, &cause) != YK_OK || list_devices(&cl, &list, &cause) != YK_OK) {
        snprintf(inventory->absent[HAL_OPENCL], sizeof inventory->absent[HAL_OPENCL], "%.255s",
                 cause.message);
        return YK_OK;
    }
    for (cl_uint i = 0; i < list.count; i++) {
        hal_info info;
        opencl_describe(&cl, list.devices[i], &info);
        TRY(inventory_add(inventory, &info, failure));
    }
    return YK_OK;
}

/* A platform that has failed since then moves the devices of the later ones. */
yk_status opencl_find(const opencl_api *cl, const hal_info *info, cl_device_id *device,
                      yk_failure *failure) {
    device_list list;
    TRY(list_devices(cl, &list, failure));
    for (cl_uint i = 0; i < list.count; i++) {
        *device = list.devices[(info->index + i) % list.count];
        hal_info found;
        opencl_describe(cl, *device, &found);
        if (info_is_same_device(&found, info)) {
            return YK_OK;
        }
    }
    return FAIL(failure, YK_ERROR_NO_DEVICE, "its driver no longer offers it");
}
