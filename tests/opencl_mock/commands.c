/* Enqueuing commands, and waiting for them. */
#include "mock.h"
#include "records.h"

static cl_event gate; /* of hold_writes */

static void release_writes(void) {
    REAL(clSetUserEventStatus)(gate, CL_COMPLETE);
    REAL(clReleaseEvent)(gate);
    gate = NULL;
}

mock opencl_mock = {.release_writes = release_writes};

/* Makes the queue wait for a user event, which it creates if need be. */
static cl_event hold_queue(cl_command_queue queue, cl_event until) {
    cl_context context;
    REAL(clGetCommandQueueInfo)(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL);
    until = until ? until : REAL(clCreateUserEvent)(context, NULL);
    REAL(clEnqueueBarrierWithWaitList)(queue, 1, &until, NULL);
    return until;
}

typedef struct command {
    cl_command_queue queue;
    command_uses uses;
    cl_event *event;
    cl_int code;
    bool aborted;
} command;

/* Gives whether the real command is to be enqueued. A marker stands in for one that does not run.
 */
static bool admit(command *c, const char *call) {
    mock_device *device = record_of(c->queue)->device;
    fault_kind struck;
    c->code = injected_error(device->account, call, CL_MEM_OBJECT_ALLOCATION_FAILURE, &struck);
    if (c->code != CL_SUCCESS) {
        return false;
    }
    if (struck == FAULT_HANG) {
        hold_queue(c->queue, NULL);
    }
    device->reset |= struck == FAULT_DROP;
    c->aborted = struck == FAULT_ABORT;
    if (!device->reset && !c->aborted) {
        return true;
    }
    c->code =
        REAL(clEnqueueMarkerWithWaitList)(c->queue, c->uses.wait_count, c->uses.waits, c->event);
    return false;
}

static cl_int conclude(const command *c, bool blocking) {
    if (c->code == CL_SUCCESS) {
        record event = order_command(c->queue, &c->uses);
        event.aborted = c->aborted;
        record_add(c->event ? *c->event : NULL, event);
    }
    return c->code == CL_SUCCESS && c->aborted && blocking
               ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
               : c->code;
}

cl_int clEnqueueWriteBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_write,
                            size_t offset, size_t size, const void *ptr,
                            cl_uint num_events_in_wait_list, const cl_event *event_wait_list,
                            cl_event *event) {
    if (opencl_mock.settings.write_error) {
        return opencl_mock.settings.write_error;
    }
    if (opencl_mock.settings.hold_writes && !blocking_write) {
        gate = hold_queue(command_queue, gate);
    }
    command c = {
        command_queue, {num_events_in_wait_list, event_wait_list, NULL, buffer, ptr}, event};
    if (admit(&c, __func__)) {
        c.code = REAL(clEnqueueWriteBuffer)(command_queue, buffer, blocking_write, offset, size,
                                            ptr, num_events_in_wait_list, event_wait_list, event);
    }
    return conclude(&c, blocking_write);
}

cl_int clEnqueueReadBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_read,
                           size_t offset, size_t size, void *ptr, cl_uint num_events_in_wait_list,
                           const cl_event *event_wait_list, cl_event *event) {
    command c = {
        command_queue, {num_events_in_wait_list, event_wait_list, buffer, NULL, ptr}, event};
    if (admit(&c, __func__)) {
        c.code = REAL(clEnqueueReadBuffer)(command_queue, buffer, blocking_read, offset, size, ptr,
                                           num_events_in_wait_list, event_wait_list, event);
    }
    return conclude(&c, blocking_read);
}

cl_int clEnqueueCopyBuffer(cl_command_queue command_queue, cl_mem src_buffer, cl_mem dst_buffer,
                           size_t src_offset, size_t dst_offset, size_t size,
                           cl_uint num_events_in_wait_list, const cl_event *event_wait_list,
                           cl_event *event) {
    command c = {
        command_queue, {num_events_in_wait_list, event_wait_list, src_buffer, dst_buffer}, event};
    if (admit(&c, __func__)) {
        c.code =
            REAL(clEnqueueCopyBuffer)(command_queue, src_buffer, dst_buffer, src_offset, dst_offset,
                                      size, num_events_in_wait_list, event_wait_list, event);
    }
    return conclude(&c, false);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue command_queue, cl_kernel kernel, cl_uint work_dim,
                              const size_t *global_work_offset, const size_t *global_work_size,
                              const size_t *local_work_size, cl_uint num_events_in_wait_list,
                              const cl_event *event_wait_list, cl_event *event) {
    command c = {command_queue, {num_events_in_wait_list, event_wait_list}, event};
    if (admit(&c, __func__)) {
        c.code = REAL(clEnqueueNDRangeKernel)(command_queue, kernel, work_dim, global_work_offset,
                                              global_work_size, local_work_size,
                                              num_events_in_wait_list, event_wait_list, event);
    }
    return conclude(&c, false);
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue command_queue, cl_uint num_events_in_wait_list,
                                   const cl_event *event_wait_list, cl_event *event) {
    command c = {command_queue, {num_events_in_wait_list, event_wait_list}, event};
    if (admit(&c, __func__)) {
        c.code = REAL(clEnqueueMarkerWithWaitList)(command_queue, num_events_in_wait_list,
                                                   event_wait_list, event);
    }
    return conclude(&c, false);
}

cl_int clEnqueueBarrierWithWaitList(cl_command_queue command_queue, cl_uint num_events_in_wait_list,
                                    const cl_event *event_wait_list, cl_event *event) {
    command c = {command_queue, {num_events_in_wait_list, event_wait_list}, event};
    if (admit(&c, __func__)) {
        c.code = REAL(clEnqueueBarrierWithWaitList)(command_queue, num_events_in_wait_list,
                                                    event_wait_list, event);
    }
    return conclude(&c, false);
}

static cl_int error_for(const void *handle, const char *call, cl_int refusal) {
    return injected_error(record_of(handle)->device->account, call, refusal, NULL);
}

void *clEnqueueMapBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_map,
                         cl_map_flags map_flags, size_t offset, size_t size,
                         cl_uint num_events_in_wait_list, const cl_event *event_wait_list,
                         cl_event *event, cl_int *errcode_ret) {
    *errcode_ret = error_for(buffer, __func__, CL_MAP_FAILURE);
    void *pointer = *errcode_ret
                        ? NULL
                        : REAL(clEnqueueMapBuffer)(command_queue, buffer, blocking_map, map_flags,
                                                   offset, size, num_events_in_wait_list,
                                                   event_wait_list, event, errcode_ret);
    if (pointer) {
        order_map(buffer, pointer);
    }
    return pointer;
}

cl_int clFlush(cl_command_queue command_queue) {
    cl_int code = error_for(command_queue, __func__, CL_OUT_OF_HOST_MEMORY);
    if (code != CL_SUCCESS) {
        return code;
    }
    order_flush(command_queue);
    return REAL(clFlush)(command_queue);
}

/* Even when it fails, it leaves nothing in flight. */
cl_int clFinish(cl_command_queue command_queue) {
    cl_int code = REAL(clFinish)(command_queue);
    order_wait(command_queue);
    return code ? code : error_for(command_queue, __func__, CL_OUT_OF_HOST_MEMORY);
}

cl_int clWaitForEvents(cl_uint num_events, const cl_event *event_list) {
    cl_int code = error_for(event_list[0], __func__, CL_OUT_OF_HOST_MEMORY);
    code = code ? code : REAL(clWaitForEvents)(num_events, event_list);
    bool aborted = false;
    for (cl_uint i = 0; code == CL_SUCCESS && i < num_events; i++) {
        order_wait(event_list[i]);
        aborted |= record_of(event_list[i])->aborted;
    }
    return aborted ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : code;
}

cl_int clSetEventCallback(cl_event event, cl_int command_exec_callback_type,
                          void(CL_CALLBACK *pfn_notify)(cl_event, cl_int, void *),
                          void *user_data) {
    cl_int code = error_for(event, __func__, CL_OUT_OF_HOST_MEMORY);
    return code
               ? code
               : REAL(clSetEventCallback)(event, command_exec_callback_type, pfn_notify, user_data);
}

/* As the specification says, seeing a command complete here does not count as waiting for it. */
cl_int clGetEventInfo(cl_event event, cl_event_info param_name, size_t param_value_size,
                      void *param_value, size_t *param_value_size_ret) {
    cl_int code = error_for(event, __func__, CL_OUT_OF_HOST_MEMORY);
    code = code ? code
                : REAL(clGetEventInfo)(event, param_name, param_value_size, param_value,
                                       param_value_size_ret);
    if (code == CL_SUCCESS && param_name == CL_EVENT_COMMAND_EXECUTION_STATUS &&
        record_of(event)->aborted && *(cl_int *)param_value == CL_COMPLETE) {
        *(cl_int *)param_value = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    }
    return code;
}
