/* The calls of hal.h on devices and their objects: check, allocate, and call the back end. */
#include "base/numbers.h"
#include "hal/back_end.h"
#include "hal/checks.h"
#include "os/forks.h"
#include "os/process_lock.h"

#include <stdlib.h>
#include <string.h>

/* Long enough to mean "no limit", and short enough for every clock's integers. */
#define LONGEST_WAIT_SECONDS 1e8

yk_status hal_open(const hal_info *info, uint32_t ordinal, uint32_t count, hal_device **device,
                   yk_failure *failure) {
    *device = NULL;
    const back_end *calls = back_end_of(info->api);
    if (!calls || ordinal >= count) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "there is no logical device %u of %u", ordinal,
                    count);
    }
    if (info->unusable[0]) {
        return FAIL(failure, YK_ERROR_NO_DEVICE, "%s", info->unusable);
    }
    hal_device *opened = calloc(1, calls->device_size);
    if (!opened) {
        return FAIL_HOST_MEMORY(failure);
    }
    opened->calls = calls;
    opened->info = *info;
    bool locked = process_lock_take();
    yk_status status = calls->open(opened, ordinal, count, failure);
    process_lock_release(locked);
    if (status != YK_OK) {
        hal_close(opened);
        return status;
    }
    fork_guard_exit(opened);
    *device = opened;
    return YK_OK;
}

void hal_close(hal_device *device) {
    if (device && !device->abandoned) {
        bool locked = process_lock_take();
        device->calls->close(device);
        process_lock_release(locked);
        fork_unguard_exit(device);
    }
    free(device);
}

void hal_abandon(hal_device *device) {
    device->abandoned = true;
}

void hal_observe(hal_device *device, hal_observer observer) {
    device->observer = observer;
}

static void enter_driver(const hal_device *device, const char *activity, bool compiles) {
    if (device->observer.before) {
        device->observer.before(device->observer.user, activity, compiles);
    }
}

/* Passes on the status of the call. */
static yk_status leave_driver(const hal_device *device, yk_status status) {
    if (device->observer.after) {
        device->observer.after(device->observer.user);
    }
    return status;
}

const hal_info *hal_device_info(const hal_device *device) {
    return &device->info;
}

static yk_status make_buffer(hal_buffer wanted, hal_buffer **buffer, yk_failure *failure) {
    uint64_t limit = wanted.device->info.limits.max_allocation_bytes;
    if (wanted.bytes == 0) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "a buffer cannot be empty");
    }
    if (wanted.bytes > limit) {
        return FAIL(failure, YK_ERROR_MEMORY, "cannot allocate %s: one allocation holds at most %s",
                    phrase_bytes(wanted.bytes).text, phrase_bytes(limit).text);
    }
    hal_buffer *made = calloc(1, wanted.device->calls->buffer_size);
    if (!made) {
        return FAIL_HOST_MEMORY(failure);
    }
    *made = wanted;
    enter_driver(wanted.device, "allocating memory", false);
    yk_status status =
        leave_driver(wanted.device, wanted.device->calls->buffer_create(made, failure));
    if (status != YK_OK) {
        hal_buffer_destroy(made);
        return FAIL(failure, status, "cannot %s %s of %s memory: %s",
                    wanted.host ? "import" : "allocate", phrase_bytes(wanted.bytes).text,
                    wanted.memory == HAL_MEMORY_DEVICE ? "device" : "staging",
                    failure ? failure->message : "");
    }
    *buffer = made;
    return YK_OK;
}

yk_status hal_buffer_create(hal_device *device, hal_memory memory, uint64_t bytes,
                            hal_buffer **buffer, yk_failure *failure) {
    *buffer = NULL;
    return make_buffer((hal_buffer){device, memory, bytes, NULL}, buffer, failure);
}

yk_status hal_buffer_import(hal_device *device, void *pages, uint64_t bytes, hal_buffer **buffer,
                            yk_failure *failure) {
    *buffer = NULL;
    if (!device->info.limits.host_import) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "the device cannot import host memory");
    }
    if (!pages || (uintptr_t)pages % HAL_IMPORT_ALIGNMENT || bytes % HAL_IMPORT_ALIGNMENT) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "the address and size of imported memory must be multiples of %d",
                    HAL_IMPORT_ALIGNMENT);
    }
    return make_buffer((hal_buffer){device, HAL_MEMORY_STAGING, bytes, pages}, buffer, failure);
}

void hal_buffer_destroy(hal_buffer *buffer) {
    if (buffer && !buffer->device->abandoned) {
        enter_driver(buffer->device, "freeing memory", false);
        buffer->device->calls->buffer_destroy(buffer);
        leave_driver(buffer->device, YK_OK);
    }
    free(buffer);
}

void *hal_buffer_host(const hal_buffer *buffer) {
    return buffer->host;
}

/* `call` is the back end's flush or invalidation, or NULL if it needs none. */
static yk_status synchronize(yk_status (*call)(hal_range, yk_failure *), hal_range range,
                             yk_failure *failure) {
    TRY(check_host_range(range, failure));
    if (!range.bytes || !call) {
        return YK_OK;
    }
    enter_driver(range.buffer->device, "synchronizing its staging memory", false);
    return leave_driver(range.buffer->device, call(range, failure));
}

yk_status hal_buffer_flush(hal_buffer *buffer, uint64_t offset, uint64_t bytes,
                           yk_failure *failure) {
    return synchronize(buffer->device->calls->buffer_flush, (hal_range){buffer, offset, bytes},
                       failure);
}

yk_status hal_buffer_invalidate(hal_buffer *buffer, uint64_t offset, uint64_t bytes,
                                yk_failure *failure) {
    return synchronize(buffer->device->calls->buffer_invalidate, (hal_range){buffer, offset, bytes},
                       failure);
}

yk_status hal_program_create(hal_device *device, const hal_source *source, hal_program **program,
                             yk_failure *failure) {
    *program = NULL;
    TRY(check_source(device, source, failure));
    hal_program *made = calloc(1, device->calls->program_size);
    if (!made) {
        return FAIL_HOST_MEMORY(failure);
    }
    *made = (hal_program){device, source->binding_count, source->group_size};
    enter_driver(device, "compiling a kernel", true);
    yk_status status = leave_driver(device, device->calls->program_create(made, source, failure));
    if (status != YK_OK) {
        hal_program_destroy(made);
        return FAIL(failure, status, "cannot build kernel %s: %s", source->name,
                    failure ? failure->message : "");
    }
    *program = made;
    return YK_OK;
}

void hal_program_destroy(hal_program *program) {
    if (program && !program->device->abandoned) {
        enter_driver(program->device, "freeing a kernel", false);
        program->device->calls->program_destroy(program);
        leave_driver(program->device, YK_OK);
    }
    free(program);
}

yk_status hal_list_create(hal_device *device, hal_queue queue, const hal_command *commands,
                          size_t count, hal_list **list, yk_failure *failure) {
    *list = NULL;
    TRY(check_commands(device, queue, commands, count, failure));
    hal_list *made = calloc(1, device->calls->list_size);
    if (!made) {
        return FAIL_HOST_MEMORY(failure);
    }
    made->device = device;
    made->queue = queue;
    for (size_t i = 0; i < count; i++) {
        made->timer_count =
            MAX(made->timer_count, commands[i].kind == HAL_BARRIER ? 0 : commands[i].timer);
    }
    enter_driver(device, "recording commands", false);
    yk_status status =
        leave_driver(device, device->calls->list_create(made, commands, count, failure));
    if (status != YK_OK) {
        hal_list_destroy(made);
        return status;
    }
    *list = made;
    return YK_OK;
}

void hal_list_destroy(hal_list *list) {
    if (list && !list->device->abandoned) {
        enter_driver(list->device, "freeing commands", false);
        list->device->calls->list_destroy(list);
        leave_driver(list->device, YK_OK);
    }
    free(list);
}

yk_status hal_list_submit(hal_list *list, const hal_list *after, yk_failure *failure) {
    if (list->device->abandoned) {
        return FAIL(failure, YK_ERROR_TIMEOUT, "earlier work has not finished");
    }
    if (list->in_flight) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "a list was submitted while still in flight");
    }
    if (after &&
        (after->device != list->device || after->queue == list->queue || !after->ever_submitted)) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "a list can only follow a submitted list of the device's other queue");
    }
    enter_driver(list->device, "submitting work", false);
    TRY(leave_driver(list->device, list->device->calls->list_submit(list, after, failure)));
    list->ever_submitted = true;
    list->in_flight = true;
    return YK_OK;
}

yk_status hal_list_wait(hal_list *list, double timeout_seconds, double *busy_seconds,
                        yk_failure *failure) {
    if (busy_seconds) {
        *busy_seconds = 0;
    }
    if (!list->in_flight) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "a list was awaited that is not in flight");
    }
    double seconds = timeout_seconds > 0 ? MIN(timeout_seconds, LONGEST_WAIT_SECONDS) : 0;
    enter_driver(list->device, "running its work", false);
    yk_status status = leave_driver(
        list->device, list->device->calls->list_wait(list, seconds, busy_seconds, failure));
    if (status == YK_ERROR_TIMEOUT) {
        return FAIL(failure, status, "submitted work did not finish within %g s", seconds);
    }
    list->in_flight = false;
    return status;
}

bool hal_list_times(hal_list *list, hal_interval *intervals) {
    if (list->timer_count == 0 || !list->ever_submitted || list->in_flight) {
        return false;
    }
    memset(intervals, 0, list->timer_count * sizeof *intervals);
    return list->device->calls->list_times(list, intervals);
}
