/* The benchmarks of bandwidth: to a device, back from it, and within it. */
#include "base/numbers.h"
#include "tools/bench/plain_copy.h"

#include <stdlib.h>
#include <string.h>

typedef enum route { TO_DEVICE, TO_HOST, ON_DEVICE } route;

typedef struct transfer {
    route route;
    size_t bytes;
    float *sent;
    float *received;
    hal_buffer *staging;
    sequence sequence;
} transfer;

static yk_status prepare_staging(const session *s, transfer *t) {
    hal_device *device = s->runner->device;
    TRY(hal_buffer_create(device, HAL_MEMORY_STAGING, t->bytes, &t->staging, s->failure));
    hal_range host = {t->staging, 0, t->bytes};
    if (hal_device_info(device)->limits.transfer_queue) {
        t->sequence.queue = HAL_QUEUE_TRANSFER;
    }
    if (t->route == TO_HOST) {
        memset(hal_buffer_host(t->staging), 0, t->bytes);
        TRY(sequence_add_copy(&t->sequence, s->runner->storages[COPY_SOURCE], host, s->failure));
    } else {
        memcpy(hal_buffer_host(t->staging), t->sent, t->bytes);
        TRY(sequence_add_copy(&t->sequence, host, s->runner->storages[COPY_DESTINATION],
                              s->failure));
    }
    return hal_buffer_flush(t->staging, 0, t->bytes, s->failure);
}

static yk_status receive(const session *s, transfer *t) {
    if (t->route != TO_HOST) {
        return runner_fetch(s->runner, COPY_DESTINATION, t->received, t->bytes, s->failure);
    }
    TRY(hal_buffer_invalidate(t->staging, 0, t->bytes, s->failure));
    memcpy(t->received, hal_buffer_host(t->staging), t->bytes);
    return YK_OK;
}

static yk_status measure(const session *s, const char *name, transfer *t) {
    TRY(runner_store(s->runner, COPY_SOURCE, t->sent, t->bytes, s->failure));
    TRY(runner_store_nans(s->runner, COPY_DESTINATION, t->bytes, s->failure));
    TRY(prepare_staging(s, t));
    contender copy = {session_run_sequence, &t->sequence};
    TRY(session_measure(s, &copy, 1, KERNEL_SAMPLE_SECONDS));
    TRY(receive(s, t));
    if (memcmp((const void *)t->sent, (const void *)t->received, t->bytes) != 0) {
        return FAIL(s->failure, YK_ERROR_DEVICE, "%s: the copy differs from its source", name);
    }
    session_report(s, name, "", "GB/s", samples_rate((double)t->bytes / 1e9, &copy.seconds));
    return YK_OK;
}

static yk_status run_transfer(const session *s, const char *name, route way) {
    size_t bytes = plain_copy_bytes(s);
    transfer t = {way, bytes, bench_random(bytes / sizeof(float), 0), malloc(bytes)};
    yk_status status = t.sent && t.received ? measure(s, name, &t) : FAIL_HOST_MEMORY(s->failure);
    sequence_free(&t.sequence);
    hal_buffer_destroy(t.staging);
    free(t.received);
    free(t.sent);
    return status;
}

/* Within a device, bytes that are read and bytes that are written both count. */
static yk_status run_kernel(const session *s, const char *name) {
    size_t bytes = plain_copy_bytes(s);
    sequence best = {0};
    contender copy = {session_run_sequence, &best};
    yk_status status = plain_copy_choose(s, bytes, &best);
    status = status == YK_OK ? session_measure(s, &copy, 1, KERNEL_SAMPLE_SECONDS) : status;
    sequence_free(&best);
    TRY(status);
    session_report(s, name, "", "GB/s", samples_rate(2 * (double)bytes / 1e9, &copy.seconds));
    return YK_OK;
}

yk_status bench_copy(const session *s) {
    static const char *const names[] = {
        [TO_DEVICE] = "copy/to-device", [TO_HOST] = "copy/to-host", [ON_DEVICE] = "copy/on-device"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (session_wants(s, names[i], false)) {
            TRY(i == ON_DEVICE ? run_kernel(s, names[i]) : run_transfer(s, names[i], (route)i));
        }
    }
    return YK_OK;
}
