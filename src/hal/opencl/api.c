#include "hal/opencl/api.h"

#include "base/numbers.h"
#include "os/forks.h"
#include "os/library.h"
#include "os/system.h"

#include <stdatomic.h>

#define FUNCTION_ROW(name) {#name, offsetof(opencl_api, name)},

bool opencl_claim_drivers(void) {
    static _Atomic process_mark first; /* global, like the drivers' own state */
    process_mark earlier = 0;
    return atomic_compare_exchange_strong(&first, &earlier, fork_mark()) ||
           !fork_inherited(earlier);
}

yk_status opencl_load(opencl_api *cl, yk_failure *failure) {
    static const library_function functions[] = {OPENCL_FUNCTIONS(FUNCTION_ROW)};
    const char *named = system_variable("YOKE_OPENCL_LIBRARY");
    yk_failure cause;
    if (library_load(named ? named : "libOpenCL.so.1", functions, COUNT_OF(functions), cl,
                     &cause) != YK_OK) {
        return FAIL(failure, YK_ERROR_NO_DEVICE, "no OpenCL loader (%.150s); %s", cause.message,
                    named ? "check YOKE_OPENCL_LIBRARY"
                          : "install one (Debian: ocl-icd-libopencl1) and a driver");
    }
    return YK_OK;
}

static const struct {
    cl_int code;
    yk_status status;
    const char *words;
} meanings[] = {
    {CL_OUT_OF_HOST_MEMORY, YK_ERROR_MEMORY, "the host is out of memory"},
    {CL_MEM_OBJECT_ALLOCATION_FAILURE, YK_ERROR_MEMORY, "the device is out of memory"},
    {CL_INVALID_BUFFER_SIZE, YK_ERROR_MEMORY, "the driver refuses a buffer of this size"},
    {CL_MAP_FAILURE, YK_ERROR_MEMORY, "the memory cannot be mapped"},
    {CL_OUT_OF_RESOURCES, YK_ERROR_DEVICE, "the device ran out of resources, or faulted"},
    {CL_DEVICE_NOT_AVAILABLE, YK_ERROR_DEVICE, "the device is not available"},
    {CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, YK_ERROR_DEVICE, "earlier work failed"},
};

bool opencl_explain(cl_int code, const char *call, yk_failure *failure) {
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        if (meanings[i].code == code) {
            failure_set(failure, meanings[i].status, "%s (%s)", meanings[i].words, call);
            return meanings[i].status == YK_ERROR_MEMORY;
        }
    }
    failure_set(failure, YK_ERROR_DEVICE, "%s failed with OpenCL error %d", call, code);
    return false;
}
