/* The mock loader is only worth having if it bites: each action breaks a rule that PoCL forgives,
 * or keeps it if `careful` is set. */
#include "support/child.h"
#include "support/testing.h"

#include "hal/opencl/api.h"

typedef struct bare_context {
    opencl_api cl;
    cl_context handle;
    cl_command_queue queues[2];
    cl_mem buffer;
    uint32_t word;
    cl_event written; /* by the first queue */
} bare_context;

static bool careful;

static void open_and_write(bare_context *c) {
    cl_platform_id platform;
    cl_device_id device;
    cl_int code;
    assert_int_equal(opencl_load(&c->cl, NULL), YK_OK);
    assert_int_equal(c->cl.clGetPlatformIDs(1, &platform, NULL), CL_SUCCESS);
    assert_int_equal(c->cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), 0);
    c->handle = c->cl.clCreateContext(NULL, 1, &device, NULL, NULL, &code);
    for (int i = 0; i < 2; i++) {
        c->queues[i] = c->cl.clCreateCommandQueue(c->handle, device, 0, &code);
    }
    c->buffer = c->cl.clCreateBuffer(c->handle, CL_MEM_READ_WRITE, sizeof c->word, NULL, &code);
    c->cl.clEnqueueWriteBuffer(c->queues[0], c->buffer, CL_FALSE, 0, sizeof c->word, &c->word, 0,
                               NULL, &c->written);
}

static void close_context(bare_context *c) {
    for (int i = 0; i < 2; i++) {
        c->cl.clFinish(c->queues[i]);
        c->cl.clReleaseCommandQueue(c->queues[i]);
    }
    c->cl.clReleaseEvent(c->written);
    c->cl.clReleaseMemObject(c->buffer);
    c->cl.clReleaseContext(c->handle);
}

static void read_on_the_other_queue(bool flushes, bool waits) {
    bare_context c = {0};
    open_and_write(&c);
    if (flushes) {
        c.cl.clFlush(c.queues[0]);
    }
    uint32_t word;
    c.cl.clEnqueueReadBuffer(c.queues[1], c.buffer, CL_FALSE, 0, sizeof word, &word, waits,
                             waits ? &c.written : NULL, NULL);
    close_context(&c);
}

static void wait_without_a_flush(void) {
    read_on_the_other_queue(careful, true);
}

static void read_without_waiting(void) {
    read_on_the_other_queue(true, careful);
}

static void release_pinned_memory_in_use(void) {
    bare_context c = {0};
    open_and_write(&c);
    cl_int code;
    cl_mem pinned = c.cl.clCreateBuffer(c.handle, CL_MEM_ALLOC_HOST_PTR, 4, NULL, &code);
    void *host = c.cl.clEnqueueMapBuffer(c.queues[1], pinned, CL_TRUE, CL_MAP_WRITE, 0, 4, 0, NULL,
                                         NULL, &code);
    c.cl.clEnqueueReadBuffer(c.queues[0], c.buffer, CL_FALSE, 0, 4, host, 0, NULL, NULL);
    if (careful) {
        c.cl.clFinish(c.queues[0]);
    }
    c.cl.clEnqueueUnmapMemObject(c.queues[1], pinned, host, 0, NULL, NULL);
    c.cl.clReleaseMemObject(pinned);
    close_context(&c);
}

/* The children come first, since PoCL's threads do not survive a fork. */
static void broken_rules_are_fatal(void **state) {
    (void)state;
    assert_child_fails(wait_without_a_flush, "which has not been flushed");
    assert_child_fails(read_without_waiting, "two queues use a buffer");
    assert_child_fails(release_pinned_memory_in_use, "before the host had waited");
    careful = true;
    wait_without_a_flush();
    read_without_waiting();
    release_pinned_memory_in_use();
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(broken_rules_are_fatal)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
