/* Goes between Yoke and Oclgrind 21.10, whose record of uninitialised memory has two faults. After
 * the host writes part of a buffer it covers only as many bytes; and it outlives the buffer, to be
 * taken for that of the next one. Every other call reaches Oclgrind, which this library links. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

/* Buffers go with their context. */
cl_int clReleaseMemObject(cl_mem memobj) {
    (void)memobj;
    return CL_SUCCESS;
}

/* Oclgrind allows one thread at a time. The kernel keeps its context's address from being reused.
 */
static cl_kernel copying_kernel(cl_context context) {
    static cl_context latest;
    static cl_kernel kernel;
    if (context != latest) {
        const char *source =
            "kernel void copy(global const uchar *from, global uchar *to, ulong at, ulong count) {"
            "    for (ulong i = 0; i < count;) {"
            "        bool many = count - i >= 16;"
            "        if (many) { vstore16(vload16(0, from + i), 0, to + at + i); }"
            "        else { to[at + i] = from[i]; }"
            "        i += many ? 16 : 1;"
            "    }"
            "}";
        cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
        clBuildProgram(program, 0, NULL, "", NULL, NULL);
        if (kernel) {
            clReleaseKernel(kernel);
        }
        kernel = clCreateKernel(program, "copy", NULL);
        clReleaseProgram(program);
        latest = context;
    }
    return kernel;
}

/* The host fills a whole new buffer, and a kernel copies that. Oclgrind reports any wrong call. */
cl_int clEnqueueWriteBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_write,
                            size_t offset, size_t size, const void *ptr,
                            cl_uint num_events_in_wait_list, const cl_event *event_wait_list,
                            cl_event *event) {
    (void)blocking_write; /* `ptr` is read at once */
    cl_context context = NULL;
    clGetMemObjectInfo(buffer, CL_MEM_CONTEXT, sizeof(cl_context), &context, NULL);
    cl_mem source = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, (void *)ptr, NULL);
    cl_kernel kernel = copying_kernel(context);
    clSetKernelArg(kernel, 0, sizeof(cl_mem), &source);
    clSetKernelArg(kernel, 1, sizeof(cl_mem), &buffer);
    clSetKernelArg(kernel, 2, sizeof(cl_ulong), &(cl_ulong){offset});
    clSetKernelArg(kernel, 3, sizeof(cl_ulong), &(cl_ulong){size});
    return clEnqueueTask(command_queue, kernel, num_events_in_wait_list, event_wait_list, event);
}
