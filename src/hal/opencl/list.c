/* Command lists. OpenCL 1.2 cannot record, so a list holds commands that are ready to enqueue. */
#include "base/numbers.h"
#include "hal/opencl/objects.h"
#include "os/clock.h"

#include <stdlib.h>

#define SHORTEST_POLL_SECONDS 50e-6
#define LONGEST_POLL_SECONDS 0.1

static opencl_device *device_of(const opencl_list *list) {
    return (opencl_device *)list->base.device;
}

static opencl_queue *queue_of(const opencl_list *list) {
    return &device_of(list)->queues[list->base.queue];
}

static cl_mem handle_of(hal_range range) {
    return ((const opencl_buffer *)range.buffer)->handle;
}

static yk_status prepare_dispatch(const opencl_api *cl, const hal_command *command,
                                  opencl_step *step, yk_failure *failure) {
    const opencl_program *program = (const opencl_program *)command->program;
    size_t group_size = program->base.group_size;
    *step = (opencl_step){.items = {command->groups[0] * group_size, command->groups[1]},
                          .group = {group_size, 1},
                          .timer = command->timer};
    OPENCL_CREATE(step->kernel, cl, clCreateKernel, program->handle, KERNEL_NAME);
    cl_uint position = 0;
    for (uint32_t i = 0; i < program->base.binding_count; i++) {
        cl_mem memory = handle_of(command->ranges[i]);
        cl_ulong words = command->ranges[i].offset / sizeof(cl_uint);
        OPENCL_TRY(cl, clSetKernelArg, step->kernel, position++, sizeof(cl_mem), &memory);
        OPENCL_TRY(cl, clSetKernelArg, step->kernel, position++, sizeof words, &words);
    }
    OPENCL_TRY(cl, clSetKernelArg, step->kernel, position, sizeof command->arguments,
               command->arguments);
    return YK_OK;
}

static opencl_copy prepare_copy(const hal_command *command) {
    bool upload = command->ranges[0].buffer->memory == HAL_MEMORY_STAGING;
    hal_range staged = command->ranges[upload ? 0 : 1];
    hal_range resident = command->ranges[upload ? 1 : 0];
    return (opencl_copy){upload,
                         (char *)staged.buffer->host + staged.offset,
                         handle_of(resident),
                         resident.offset,
                         resident.bytes,
                         command->timer};
}

yk_status opencl_list_create(hal_list *base, const hal_command *commands, size_t count,
                             yk_failure *failure) {
    opencl_list *list = (opencl_list *)base;
    list->steps = calloc(count + 1, sizeof *list->steps);
    if (!list->steps) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (size_t i = 0; i < count; i++) {
        if (commands[i].kind == HAL_DISPATCH) {
            opencl_step *step = &list->steps[list->step_count++];
            TRY(prepare_dispatch(&device_of(list)->cl, &commands[i], step, failure));
        } else if (commands[i].kind == HAL_COPY) {
            list->steps[list->step_count++].copy = prepare_copy(&commands[i]);
        }
    }
    return YK_OK;
}

cl_event *opencl_list_event(opencl_list *list, uint32_t timer) {
    if (!LIST_TRY_ADD(list->events, (timed_event){NULL, timer})) {
        list->events_lost = true;
        return NULL;
    }
    return &list->events.items[list->events.count - 1].event;
}

static void release_events(opencl_list *list) {
    for (int i = 0; i < list->events.count; i++) {
        if (list->events.items[i].event) {
            device_of(list)->cl.clReleaseEvent(list->events.items[i].event);
        }
    }
    list->events.count = 0;
}

static void forget_submission(opencl_list *list) {
    release_events(list);
    list->events_lost = false;
    if (list->last) {
        device_of(list)->cl.clReleaseEvent(list->last);
    }
    latch_release(list->finished);
    list->last = NULL;
    list->finished = NULL;
}

void opencl_list_destroy(hal_list *base) {
    opencl_list *list = (opencl_list *)base;
    forget_submission(list);
    for (size_t i = 0; i < list->step_count; i++) {
        if (list->steps[i].kernel) {
            device_of(list)->cl.clReleaseKernel(list->steps[i].kernel);
        }
    }
    free(list->steps);
    free(list->events.items);
}

static yk_status enqueue_compute(opencl_list *list, const opencl_list *after, yk_failure *failure) {
    opencl_device *device = device_of(list);
    if (device->bounces) {
        uint64_t awaited = device->queues[HAL_QUEUE_TRANSFER].awaited;
        TRY(bounce_land(list, MAX(awaited, after ? after->submission : 0), failure));
    }
    for (const opencl_step *step = list->steps; step < list->steps + list->step_count; step++) {
        if (step->kernel) {
            OPENCL_TRY(&device->cl, clEnqueueNDRangeKernel, queue_of(list)->handle, step->kernel, 2,
                       NULL, step->items, step->group, 0, NULL,
                       opencl_list_event(list, step->timer));
        } else {
            TRY(opencl_enqueue_copy(device, HAL_QUEUE_COMPUTE, &step->copy,
                                    opencl_list_event(list, step->copy.timer), failure));
        }
    }
    return YK_OK;
}

/* The last command reads a marker into a word that the host has cleared, which shows whether a
 * reset dropped the work. If every word is in use, the lists ahead of this one show it. */
static yk_status enqueue_end(opencl_list *list, yk_failure *failure) {
    opencl_device *device = device_of(list);
    const opencl_queue *queue = queue_of(list);
    if (list->submission - queue->awaited > MARKER_SLOTS) {
        list->marker = NULL;
        OPENCL_TRY(&device->cl, clEnqueueMarkerWithWaitList, queue->handle, 0, NULL, &list->last);
        return YK_OK;
    }
    uint32_t *word = (uint32_t *)queue->markers.base.host + list->submission % MARKER_SLOTS;
    *word = 0;
    list->marker = word;
    opencl_copy read = {false, (char *)word, queue->marker, 0, sizeof *word};
    return opencl_enqueue_copy(device, list->base.queue, &read, &list->last, failure);
}

static void CL_CALLBACK announce_end(cl_event event, cl_int state, void *finished) {
    (void)event;
    (void)state;
    latch_open(finished);
    latch_release(finished);
}

/* clWaitForEvents has no time-out, so the driver is asked to call back. */
static yk_status request_callback(opencl_list *list, yk_failure *failure) {
    list->finished = latch_create();
    if (!list->finished) {
        return FAIL_HOST_MEMORY(failure);
    }
    cl_int code = device_of(list)->cl.clSetEventCallback(list->last, CL_COMPLETE, announce_end,
                                                         list->finished);
    if (code != CL_SUCCESS) {
        latch_release(list->finished);
    }
    return opencl_check(code, "clSetEventCallback", failure);
}

static yk_status enqueue(opencl_list *list, const opencl_list *after, yk_failure *failure) {
    const opencl_api *cl = &device_of(list)->cl;
    cl_command_queue queue = queue_of(list)->handle;
    if (after && after->last) {
        OPENCL_TRY(cl, clEnqueueBarrierWithWaitList, queue, 1, &after->last, NULL);
    }
    TRY(list->base.queue == HAL_QUEUE_COMPUTE ? enqueue_compute(list, after, failure)
                                              : bounce_enqueue(list, failure));
    TRY(list->events_lost ? FAIL_HOST_MEMORY(failure) : YK_OK);
    TRY(enqueue_end(list, failure));
    TRY(request_callback(list, failure));
    OPENCL_TRY(cl, clFlush, queue);
    return YK_OK;
}

yk_status opencl_list_submit(hal_list *base, const hal_list *after, yk_failure *failure) {
    opencl_list *list = (opencl_list *)base;
    forget_submission(list);
    list->submission = ++queue_of(list)->submitted;
    yk_status status = enqueue(list, (const opencl_list *)after, failure);
    if (status != YK_OK) {
        /* The caller may now free staging that the part already enqueued uses. */
        device_of(list)->cl.clFinish(queue_of(list)->handle);
    }
    return status;
}

/* Drivers do not all call back for failed work, and those of GPUs may call milliseconds late, so
 * the event is polled too: there at a tenth of the time waited so far. */
static double poll_seconds(const opencl_list *list, double waited) {
    if (list->base.device->info.type == YK_DEVICE_CPU) {
        return LONGEST_POLL_SECONDS;
    }
    return MIN(MAX(waited / 10, SHORTEST_POLL_SECONDS), LONGEST_POLL_SECONDS);
}

static yk_status read_state(const opencl_list *list, cl_event event, cl_int *state,
                            yk_failure *failure) {
    OPENCL_TRY(&device_of(list)->cl, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS,
               sizeof *state, state, NULL);
    if (*state >= CL_COMPLETE) {
        return YK_OK;
    }
    /* Whatever the cause, the specification leaves the context unusable. */
    opencl_explain(*state, "a submitted command", failure);
    return FAIL(failure, YK_ERROR_DEVICE, "work was aborted: %s", failure ? failure->message : "");
}

static yk_status await_end(const opencl_list *list, double timeout_seconds, yk_failure *failure) {
    double start = clock_seconds();
    for (;;) {
        cl_int state;
        TRY(read_state(list, list->last, &state, failure));
        if (state == CL_COMPLETE) {
            return YK_OK;
        }
        double waited = clock_seconds() - start;
        if (waited >= timeout_seconds) {
            return YK_ERROR_TIMEOUT;
        }
        latch_wait(list->finished, MIN(poll_seconds(list, waited), timeout_seconds - waited));
    }
}

/* Reading an event's state is no synchronization point, and a queue may go on after a command that
 * was aborted. */
static yk_status confirm_end(const opencl_list *list, yk_failure *failure) {
    OPENCL_TRY(&device_of(list)->cl, clWaitForEvents, 1, &list->last);
    for (int i = 0; i < list->events.count; i++) {
        cl_int state;
        TRY(read_state(list, list->events.items[i].event, &state, failure));
    }
    return list->marker && *list->marker != MARKER ? FAIL(failure, YK_ERROR_DEVICE, DROPPED_WORK)
                                                   : YK_OK;
}

/* From the start of one command to the end of another, in nanoseconds. */
static bool read_times(const opencl_list *list, cl_event first, cl_event last, cl_ulong times[2]) {
    const opencl_api *cl = &device_of(list)->cl;
    return cl->clGetEventProfilingInfo(first, CL_PROFILING_COMMAND_START, sizeof *times, &times[0],
                                       NULL) == CL_SUCCESS &&
           cl->clGetEventProfilingInfo(last, CL_PROFILING_COMMAND_END, sizeof *times, &times[1],
                                       NULL) == CL_SUCCESS;
}

static double seconds_run(const opencl_list *list) {
    int first = 0;
    while (first < list->events.count && list->events.items[first].timer == UNTIMED) {
        first++;
    }
    cl_ulong times[2];
    bool known = first < list->events.count &&
                 read_times(list, list->events.items[first].event, list->last, times);
    return known && times[1] > times[0] ? (double)(times[1] - times[0]) * 1e-9 : 0;
}

yk_status opencl_list_wait(hal_list *base, double timeout_seconds, double *busy_seconds,
                           yk_failure *failure) {
    opencl_list *list = (opencl_list *)base;
    yk_status status = await_end(list, timeout_seconds, failure);
    if (status == YK_ERROR_TIMEOUT) {
        return status;
    }
    status = status == YK_OK ? confirm_end(list, failure) : status;
    if (status != YK_OK) {
        /* The caller may now free staging, which work that is still running would use. */
        device_of(list)->cl.clFinish(queue_of(list)->handle);
        return status;
    }
    queue_of(list)->awaited = list->submission;
    if (busy_seconds) {
        *busy_seconds = seconds_run(list);
    }
    if (base->timer_count == 0) {
        release_events(list);
    }
    return YK_OK;
}

bool opencl_list_times(hal_list *base, hal_interval *intervals) {
    const opencl_list *list = (const opencl_list *)base;
    opencl_queue *queue = queue_of(list);
    uint32_t previous = 0;
    for (int i = 0; i < list->events.count; i++) {
        const timed_event *timed = &list->events.items[i];
        if (timed->timer == UNTIMED) {
            continue;
        }
        cl_ulong times[2];
        if (timed->timer == 0 || !read_times(list, timed->event, timed->event, times)) {
            return false;
        }
        queue->origin = queue->origin ? queue->origin : times[0];
        hal_interval *interval = &intervals[timed->timer - 1];
        if (timed->timer != previous) {
            interval->start = (double)(int64_t)(times[0] - queue->origin) * 1e-9;
        }
        interval->end = (double)(int64_t)(times[1] - queue->origin) * 1e-9;
        previous = timed->timer;
    }
    return true;
}
