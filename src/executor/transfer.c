/* Reads and writes of stored values. The caller copies to and from staging itself, so that a worker
 * that is abandoned holds none of its memory. */
#include "base/numbers.h"
#include "executor/device.h"

#include <inttypes.h>
#include <string.h>

#define BOUNCE_BYTES (4 * MIB)

static uint64_t bounce_bytes(const manager *m) {
    return MIN(BOUNCE_BYTES, m->machine.max_chunk_bytes);
}

static yk_status create_bounce_routine(worker *w, void *argument, yk_failure *failure) {
    device *d = argument;
    worker_begin(w, d->timeout, phrase_format("allocating staging memory"));
    device_tally(d, &d->usage.allocations);
    return hal_buffer_create(d->hal, HAL_MEMORY_STAGING, bounce_bytes(d->manager), &d->bounce,
                             failure);
}

static yk_status copy_routine(worker *w, void *argument, yk_failure *failure) {
    device *d = argument;
    bool writing = d->routine.writing;
    uint64_t bytes = d->routine.range.bytes;
    worker_begin(w, d->timeout, phrase_format("%s a parameter", writing ? "writing" : "reading"));
    hal_command copy = {HAL_COPY};
    copy.ranges[!writing] = (hal_range){d->bounce, 0, bytes};
    copy.ranges[writing] = d->routine.range;
    TRY(writing ? hal_buffer_flush(d->bounce, 0, bytes, failure) : YK_OK);
    hal_list *list;
    TRY(hal_list_create(d->hal, HAL_QUEUE_COMPUTE, &copy, 1, &list, failure));
    yk_status status = hal_list_submit(list, NULL, failure);
    if (status == YK_OK) {
        status = device_await(list, NULL, failure);
    }
    hal_list_destroy(list);
    return status != YK_OK || writing ? status
                                      : hal_buffer_invalidate(d->bounce, 0, bytes, failure);
}

/* Exactly one of `written` and `read` is given. */
static yk_status transfer(device *d, const hal_range *range, const char *written, char *read,
                          uint64_t bytes, yk_failure *failure) {
    TRY(manager_wait(d->manager, failure));
    TRY(d->bounce ? YK_OK : manager_call(d, create_bounce_routine, failure));
    uint64_t most = bounce_bytes(d->manager);
    for (uint64_t done = 0; done < bytes; done += most) {
        uint64_t now = MIN(most, bytes - done);
        d->routine.range = (hal_range){range->buffer, range->offset + done, now};
        d->routine.writing = written != NULL;
        if (written) {
            memcpy(hal_buffer_host(d->bounce), written + done, now);
        }
        TRY(manager_call(d, copy_routine, failure));
        if (read) {
            memcpy(read + done, hal_buffer_host(d->bounce), now);
        }
    }
    return YK_OK;
}

yk_status manager_write(manager *m, int index, const hal_range *range, const void *data,
                        uint64_t bytes, yk_failure *failure) {
    return manager_is_local(m, index)
               ? transfer(manager_device(m, index), range, data, NULL, bytes, failure)
               : YK_OK;
}

yk_status manager_read_own(manager *m, int index, const hal_range *range, void *data,
                           uint64_t bytes, yk_failure *failure) {
    return transfer(manager_device(m, index), range, NULL, data, bytes, failure);
}

void manager_read_for_first_rank(manager *m, bool only) {
    m->reads_for_first_rank = only;
}

yk_status manager_read(manager *m, int index, const hal_range *range, void *data, uint64_t bytes,
                       yk_failure *failure) {
    /* A run in flight has the room through which the bytes would reach other ranks. */
    yk_status status = manager_is_local(m, index)
                           ? manager_read_own(m, index, range, data, bytes, failure)
                           : manager_wait(m, failure);
    if (!m->group) {
        return status;
    }
    /* Ranks that read different things thus disagree on the topic. */
    phrase topic = phrase_format("reading %" PRIu64 " bytes of device %d", bytes, index);
    group_begin_work(m->group);
    bool awaits_disk = m->reads_for_first_rank && group_rank(m->group) > 0;
    TRY(group_exchange_status(m->group, &(status_exchange){topic.text, status, awaits_disk},
                              failure));
    return group_spread(m->group, m->machine.devices[index].rank, !m->reads_for_first_rank, data,
                        bytes, failure);
}
