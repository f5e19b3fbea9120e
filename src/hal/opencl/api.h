/* OpenCL 1.2, loaded at run time so that a host without it works. */
#ifndef YOKE_HAL_OPENCL_API_H
#define YOKE_HAL_OPENCL_API_H

#include "base/failure.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>

/* clang-format off */
#define OPENCL_FUNCTIONS(X)                                                                 \
    X(clGetPlatformIDs) X(clGetPlatformInfo) X(clGetDeviceIDs) X(clGetDeviceInfo)           \
    X(clCreateSubDevices) X(clReleaseDevice) X(clCreateContext) X(clReleaseContext)         \
    X(clCreateCommandQueue) X(clReleaseCommandQueue) X(clFlush) X(clFinish)                 \
    X(clGetCommandQueueInfo) X(clWaitForEvents)                                             \
    X(clCreateBuffer) X(clReleaseMemObject) X(clEnqueueMapBuffer) X(clEnqueueUnmapMemObject) \
    X(clEnqueueReadBuffer) X(clEnqueueWriteBuffer) X(clEnqueueCopyBuffer)                   \
    X(clCreateProgramWithSource) X(clCreateProgramWithBinary) X(clBuildProgram)             \
    X(clGetProgramBuildInfo) X(clGetProgramInfo) X(clReleaseProgram)                        \
    X(clCreateKernel) X(clGetKernelWorkGroupInfo) X(clSetKernelArg) X(clReleaseKernel)      \
    X(clEnqueueNDRangeKernel) X(clEnqueueMarkerWithWaitList) X(clEnqueueBarrierWithWaitList) \
    X(clSetEventCallback) X(clGetEventInfo) X(clGetEventProfilingInfo) X(clReleaseEvent)
/* clang-format on */

#define OPENCL_POINTER(name) __typeof__(name) *(name);
typedef struct opencl_api {
    OPENCL_FUNCTIONS(OPENCL_POINTER)
} opencl_api;

/* Loads the library that YOKE_OPENCL_LIBRARY names, else the system's loader. */
yk_status opencl_load(opencl_api *cl, yk_failure *failure);

/* Call before the drivers are started. False in a child that was forked after its parent had
 * started them: they start their threads once for each process, and would wait for those for ever.
 */
bool opencl_claim_drivers(void);

/* Words a code other than CL_SUCCESS, and gives whether it is a lack of memory. */
bool opencl_explain(cl_int code, const char *call, yk_failure *failure);

/* Inline, so that static analysis sees which codes fail. */
static inline yk_status opencl_check(cl_int code, const char *call, yk_failure *failure) {
    if (code == CL_SUCCESS) {
        return YK_OK;
    }
    return opencl_explain(code, call, failure) ? YK_ERROR_MEMORY : YK_ERROR_DEVICE;
}

/* Calls a function of `cl`, and returns from the caller, which has a `failure`, if it fails. */
#define OPENCL_TRY(cl, function, ...) \
    TRY(opencl_check((cl)->function(__VA_ARGS__), #function, failure))

/* The same for a function that returns an object, and takes a place for its code last. */
#define OPENCL_CREATE(object, cl, function, ...)        \
    do {                                                \
        cl_int made_;                                   \
        (object) = (cl)->function(__VA_ARGS__, &made_); \
        TRY(opencl_check(made_, #function, failure));   \
    } while (0)

#endif
