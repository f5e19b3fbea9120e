/* Building programs, from the cached binary where there is one. */
#include "base/numbers.h"
#include "hal/opencl/objects.h"
#include "os/disk_cache.h"

#include <stdlib.h>
#include <string.h>

/* Some drivers print their warnings. */
#define BUILD_OPTIONS "-cl-std=CL1.2 -w"

static opencl_device *device_of(const opencl_program *program) {
    return (opencl_device *)program->base.device;
}

static disk_cache_key key_of(const opencl_device *device, const hal_source *source) {
    char platform[1024] = "";
    device->cl.clGetPlatformInfo(opencl_platform_of(&device->cl, device->handle),
                                 CL_PLATFORM_VERSION, sizeof platform, platform, NULL);
    const char *parts[] = {platform, device->base.info.driver, device->base.info.name,
                           BUILD_OPTIONS, source->text};
    return disk_cache_key_of(parts, COUNT_OF(parts));
}

static cl_int build(const opencl_program *program) {
    const opencl_device *device = device_of(program);
    return device->cl.clBuildProgram(program->handle, 1, &device->handle, BUILD_OPTIONS, NULL,
                                     NULL);
}

/* A binary that the driver refuses is a miss. */
static bool build_from_binary(opencl_program *program, const unsigned char *binary, size_t bytes) {
    const opencl_device *device = device_of(program);
    cl_int code;
    program->handle = device->cl.clCreateProgramWithBinary(device->context, 1, &device->handle,
                                                           &bytes, &binary, NULL, &code);
    if (code == CL_SUCCESS && build(program) != CL_SUCCESS) {
        device->cl.clReleaseProgram(program->handle);
        program->handle = NULL;
    }
    return program->handle != NULL;
}

static void store_binary(const opencl_program *program, disk_cache_key key) {
    const opencl_api *cl = &device_of(program)->cl;
    size_t bytes = 0;
    cl->clGetProgramInfo(program->handle, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, NULL);
    unsigned char *binary = bytes ? malloc(bytes) : NULL;
    if (binary && cl->clGetProgramInfo(program->handle, CL_PROGRAM_BINARIES, sizeof binary, &binary,
                                       NULL) == CL_SUCCESS) {
        disk_cache_store(key, binary, bytes);
    }
    free(binary);
}

static yk_status fail_with_log(const opencl_program *program, yk_failure *failure) {
    const opencl_device *device = device_of(program);
    size_t bytes = 0;
    device->cl.clGetProgramBuildInfo(program->handle, device->handle, CL_PROGRAM_BUILD_LOG, 0, NULL,
                                     &bytes);
    char *log = calloc(bytes + 1, 1);
    if (!log) {
        return FAIL_HOST_MEMORY(failure);
    }
    device->cl.clGetProgramBuildInfo(program->handle, device->handle, CL_PROGRAM_BUILD_LOG, bytes,
                                     log, NULL);
    failure_set(failure, YK_ERROR_DEVICE, "%s", *log ? log : "the driver gives no log");
    free(log);
    return YK_ERROR_DEVICE;
}

static yk_status build_from_source(opencl_program *program, const char *source,
                                   yk_failure *failure) {
    const opencl_device *device = device_of(program);
    OPENCL_CREATE(program->handle, &device->cl, clCreateProgramWithSource, device->context, 1,
                  &source, NULL);
    cl_int code = build(program);
    return code == CL_BUILD_PROGRAM_FAILURE ? fail_with_log(program, failure)
                                            : opencl_check(code, "clBuildProgram", failure);
}

/* PoCL has a cache of its own, and compiles a kernel again when asked for its binary, which takes
 * as long as about seven builds from that cache. So it is asked only for a kernel that keeps coming
 * back, and for each after another number of builds, so that no start pays for many. */
static unsigned builds_before_binary(const hal_info *info, disk_cache_key key) {
    bool costly =
        info->type == YK_DEVICE_CPU && strstr(info->driver, "Portable Computing Language");
    return costly ? 4 + (unsigned)(key.words[0] % 16) : 1;
}

/* An entry of one byte counts the builds so far. */
static yk_status build_through_cache(opencl_program *program, const hal_source *source,
                                     yk_failure *failure) {
    disk_cache_key key = key_of(device_of(program), source);
    size_t bytes;
    unsigned char *entry = disk_cache_load(key, &bytes);
    unsigned char builds = entry && bytes == sizeof builds ? *entry : 0;
    bool built = entry && bytes > sizeof builds && build_from_binary(program, entry, bytes);
    free(entry);
    if (built) {
        return YK_OK;
    }
    TRY(build_from_source(program, source->text, failure));
    if (++builds >= builds_before_binary(&program->base.device->info, key)) {
        store_binary(program, key);
    } else {
        disk_cache_store(key, &builds, sizeof builds);
    }
    return YK_OK;
}

/* A kernel that needs many registers may allow fewer work-items than its device. */
static yk_status check_group_size(const opencl_program *program, yk_failure *failure) {
    const opencl_device *device = device_of(program);
    cl_kernel kernel;
    OPENCL_CREATE(kernel, &device->cl, clCreateKernel, program->handle, KERNEL_NAME);
    size_t limit = 0;
    cl_int code = device->cl.clGetKernelWorkGroupInfo(
        kernel, device->handle, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit, &limit, NULL);
    device->cl.clReleaseKernel(kernel);
    TRY(opencl_check(code, "clGetKernelWorkGroupInfo", failure));
    if (limit < program->base.group_size) {
        return FAIL(failure, YK_ERROR_DEVICE,
                    "it has workgroups of %u, but the driver allows this kernel only %zu",
                    program->base.group_size, limit);
    }
    return YK_OK;
}

yk_status opencl_program_create(hal_program *base, const hal_source *source, yk_failure *failure) {
    opencl_program *program = (opencl_program *)base;
    TRY(build_through_cache(program, source, failure));
    return check_group_size(program, failure);
}

void opencl_program_destroy(hal_program *base) {
    const opencl_program *program = (const opencl_program *)base;
    if (program->handle) {
        device_of(program)->cl.clReleaseProgram(program->handle);
    }
}
