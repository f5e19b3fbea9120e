#include "base/numbers.h"
#include "devices/host_import.h"
#include "devices/target.h"
#include "executor/device.h"
#include "os/system.h"

#include <math.h>
#include <stdlib.h>

#define MIN_BUFFER_BYTES 4096
#define MAX_CHUNK_BYTES GIB /* keeps every element's index within 31 bits */

void manager_begin_joint_work(manager *m) {
    group_begin_work(m->group);
}

yk_status manager_end_joint_work(manager *m, const char *topic, yk_status status,
                                 yk_failure *failure) {
    return group_exchange_status(m->group, &(status_exchange){topic, status, true}, failure);
}

bool manager_has_peers(const manager *m) {
    return m->group != NULL;
}

bool manager_is_local(const manager *m, int index) {
    return index >= m->first && index < m->first + m->count;
}

int manager_device_count(const manager *m) {
    return m->machine.device_count;
}

void manager_local_range(const manager *m, int *first, int *end) {
    *first = m->first;
    *end = m->first + m->count;
}

device *manager_device(const manager *m, int index) {
    return &m->devices[index - m->first];
}

static yk_status await_workers(manager *m, yk_failure *failure) {
    return m->imagined ? FAIL(failure, YK_ERROR_ARGUMENT, "imagined cards hold and run nothing")
                       : manager_wait(m, failure);
}

yk_status manager_call(device *d, worker_routine *routine, yk_failure *failure) {
    TRY(await_workers(d->manager, failure));
    worker_pool_start(d->worker, routine, d);
    return manager_await_routines(d->manager, failure);
}

yk_status manager_await_routines(manager *m, yk_failure *failure) {
    TRY(group_health(m->group, failure));
    return worker_pool_finish(&m->worker_pool, failure);
}

yk_status manager_call_all(manager *m, worker_routine *routine, yk_failure *failure) {
    TRY(await_workers(m, failure));
    for (int i = 0; i < m->count; i++) {
        worker_pool_start(m->devices[i].worker, routine, &m->devices[i]);
    }
    return manager_await_routines(m, failure);
}

void device_tally(device *d, uint64_t *count) {
    mutex_lock(&d->manager->worker_pool.lock);
    ++*count;
    mutex_unlock(&d->manager->worker_pool.lock);
}

static bool at_once(const void *unused) {
    (void)unused;
    return true;
}

yk_status manager_health(manager *m, yk_failure *failure) {
    TRY(worker_pool_wait(&m->worker_pool, at_once, NULL, failure));
    return group_health(m->group, failure);
}

void manager_cancel(manager *m) {
    worker_pool_fail(&m->worker_pool, &(yk_failure){YK_ERROR_CANCELLED, "the run was cancelled"});
}

static yk_status open_routine(worker *w, void *argument, yk_failure *failure) {
    device *d = argument;
    worker_begin(w, MAX(d->timeout, GPU_TIMEOUT), phrase_format("being opened"));
    TRY(hal_open(&d->info, d->ordinal, d->siblings, &d->hal, failure));
    d->info.limits = hal_device_info(d->hal)->limits;
    return YK_OK;
}

static void describe_device(manager *m, int index, const yk_device_list *list,
                            const yk_options *options) {
    const selection *s = &list->selection;
    device *d = &m->devices[index];
    *d = (device){.manager = m, .index = index, .info = list->inventory.devices[s->chosen[index]]};
    for (int other = 0; other < s->count; other++) {
        d->siblings += s->chosen[other] == s->chosen[index];
        d->ordinal += s->chosen[other] == s->chosen[index] && other < index;
    }
    double usual = d->info.type == YK_DEVICE_CPU ? SLOW_TIMEOUT : GPU_TIMEOUT;
    d->timeout = options->timeout_seconds > 0 ? options->timeout_seconds : usual;
    d->compile_timeout = MAX(d->timeout, SLOW_TIMEOUT);
}

/* The first is the device's worker, and leads the later ones. */
static worker *hire(device *d) {
    return worker_pool_add(
        &d->manager->worker_pool,
        phrase_format("device %d (%s, %.100s)", d->index, d->info.id, d->info.name), d->worker);
}

static yk_status start_devices(manager *m, yk_failure *failure) {
    bool hired = true;
    for (int i = 0; i < m->count; i++) {
        m->devices[i].worker = hire(&m->devices[i]);
        hired &= m->devices[i].worker != NULL;
    }
    for (int i = 0; hired && i < m->count; i++) {
        device *d = &m->devices[i];
        TRY(manager_call(d, open_routine, failure));
        for (queue_kind queue = 0; queue < (d->info.limits.transfer_queue ? QUEUE_COUNT : 1);
             queue++) {
            d->watchers[queue] = hire(d);
            hired &= d->watchers[queue] != NULL;
        }
    }
    return hired ? YK_OK : FAIL(failure, YK_ERROR_MEMORY, "the host cannot start another thread");
}

/* All CPU drivers draw on the host's memory. */
static bool shares_memory(const hal_info *a, const hal_info *b) {
    return (a->type == YK_DEVICE_CPU && b->type == YK_DEVICE_CPU) || selection_same_card(a, b);
}

static uint64_t count_sharers(const device *d) {
    const manager *m = d->manager;
    uint64_t sharers = 1;
    for (const device *other = m->devices; other < m->devices + m->count; other++) {
        sharers += other != d && shares_memory(&d->info, &other->info);
    }
    return sharers;
}

static uint64_t default_capacity(const device *d) {
    return d->info.memory_bytes / count_sharers(d) / 10 * 9;
}

/* Of its part of the free memory, less what opening it took. */
static uint64_t default_budget(const device *d) {
    const manager *m = d->manager;
    uint64_t part = d->info.free_bytes / count_sharers(d);
    uint64_t taken = m->imagined ? 0 : d->info.free_bytes - hal_device_info(d->hal)->free_bytes;
    return (part - MIN(part, taken)) / 10 * 9;
}

static void describe_machine(manager *m, const yk_options *options, const kernel_style *forced) {
    uint64_t chunk = options->max_buffer_bytes ? options->max_buffer_bytes : MAX_CHUNK_BYTES;
    uint64_t binding = MAX_CHUNK_BYTES;
    machine *result = &m->machine;
    for (int i = 0; i < m->count; i++) {
        const hal_limits *limits = &m->devices[i].info.limits;
        chunk = MIN(chunk, MIN(limits->max_allocation_bytes, MAX_CHUNK_BYTES));
        binding = MIN(binding, limits->max_binding_bytes);
    }
    result->device_count = m->count;
    result->max_chunk_bytes = chunk / PLAN_ALIGNMENT * PLAN_ALIGNMENT;
    result->max_buffer_bytes = MIN(chunk, binding) / PLAN_ALIGNMENT * PLAN_ALIGNMENT;
    for (int i = 0; i < m->count; i++) {
        device *d = &m->devices[i];
        const hal_info *info = &d->info;
        d->budget = options->max_memory_bytes ? options->max_memory_bytes : default_budget(d);
        uint64_t capacity = options->max_memory_bytes ? d->budget : default_capacity(d);
        result->devices[i] = (machine_device){
            .target = device_kernel_target(info, forced),
            .share = 1.0 / m->count,
            .memory_bytes = d->budget,
            .taken_bytes = capacity - MIN(capacity, d->budget),
            .transfer_queue = info->limits.transfer_queue,
        };
        machine_guess_rates(&result->devices[i], info->type);
        if (options->max_dispatch_work) {
            result->devices[i].max_work = (double)options->max_dispatch_work;
        }
        result->devices[i].target.max_buffer_bytes = result->max_buffer_bytes;
    }
    m->max_groups = options->max_groups ? options->max_groups : UINT32_MAX;
}

static yk_status check_options(const yk_options *options, const char *kernels, kernel_style *style,
                               yk_failure *failure) {
    if (kernels && !kernel_style_parse(kernels, style)) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "there are no kernels \"%.80s\"; use shared, register, plain or matrix",
                    kernels);
    }
    if (options->max_buffer_bytes && options->max_buffer_bytes < MIN_BUFFER_BYTES) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "max_buffer_bytes must be at least %d",
                    MIN_BUFFER_BYTES);
    }
    if (!isfinite(options->timeout_seconds) || options->timeout_seconds < 0) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "the time-out %g is not a number of seconds",
                    options->timeout_seconds);
    }
    return YK_OK;
}

yk_status manager_open(const yk_device_list *list, const yk_options *options, manager **result,
                       yk_failure *failure) {
    const char *kernels = options->kernels ? options->kernels : system_variable("YOKE_KERNELS");
    kernel_style style = KERNEL_SHARED;
    TRY(check_options(options, kernels, &style, failure));
    manager *m = calloc(1, sizeof *m);
    device *devices = calloc((size_t)list->selection.count, sizeof *devices);
    if (!m || !devices) {
        free(m);
        free(devices);
        return FAIL_HOST_MEMORY(failure);
    }
    worker_pool_init(&m->worker_pool);
    m->runs[0].manager = m->runs[1].manager = m;
    m->devices = devices;
    m->count = list->selection.count;
    m->imagined = list->imagined;
    m->epoch = 1;
    m->lacking_device = -1;
    for (int i = 0; i < m->count; i++) {
        describe_device(m, i, list, options);
    }
    yk_status status = host_import_choose(list, options->host_import, &m->shared_outboxes, failure);
    status = status != YK_OK || m->imagined ? status : start_devices(m, failure);
    if (status == YK_OK) {
        describe_machine(m, options, kernels ? &style : NULL);
        status =
            manager_settle_kernels(m, &list->inventory, options, kernels ? &style : NULL, failure);
    }
    if (status != YK_OK) {
        manager_close(m);
        return status;
    }
    *result = m;
    return YK_OK;
}

static yk_status close_routine(worker *w, void *argument, yk_failure *failure) {
    (void)failure;
    device *d = argument;
    worker_begin(w, MAX(d->timeout, GPU_TIMEOUT), phrase_format("being closed"));
    for (replay *r = d->manager->replays; r; r = r->next) {
        replay_destroy_lists(r, d);
    }
    for (int i = 0; i < d->programs.count; i++) {
        hal_program_destroy(d->programs.items[i].program);
    }
    memory_destroy_buffers(d);
    hal_close(d->hal);
    return YK_OK;
}

static bool is_responsive(const device *d) {
    bool responsive = d->worker && !d->worker->abandoned;
    for (int l = 0; l < QUEUE_COUNT; l++) {
        responsive &= !d->watchers[l] || !d->watchers[l]->abandoned;
    }
    return responsive;
}

/* A worker that has hung knows only the replays of its routine, should it wake. */
static bool is_in_use(const manager *m, const replay *r) {
    return r == m->runs[0].replay || r == m->runs[1].replay || r == m->subject;
}

static void free_replays(manager *m, bool spares_those_in_use) {
    for (replay **link = &m->replays; *link;) {
        replay *r = *link;
        if (spares_those_in_use && is_in_use(m, r)) {
            link = &r->next;
        } else {
            *link = r->next;
            replay_free(r);
        }
    }
}

/* False if a device has hung, before or while closing. */
static bool close_devices(manager *m) {
    bool closing[YK_MAX_LOCAL_DEVICES] = {false};
    bool all_closing = true;
    for (int i = 0; i < m->count; i++) {
        device *d = &m->devices[i];
        closing[i] = is_responsive(d);
        all_closing &= closing[i] || !d->worker;
        if (closing[i]) {
            worker_pool_start(d->worker, close_routine, d);
        }
    }
    bool whole = worker_pool_close(&m->worker_pool);
    bool plans_in_reach = false;
    for (int i = 0; i < m->count; i++) {
        plans_in_reach |= closing[i] && m->devices[i].worker->abandoned;
    }
    if (!plans_in_reach) {
        free_replays(m, !whole);
    }
    return whole && all_closing;
}

void manager_close(manager *m) {
    if (worker_pool_is_inherited(&m->worker_pool)) {
        return; /* the drivers' objects are the parent's */
    }
    manager_cancel(m);
    worker_pool_settle(&m->worker_pool);
    if (!close_devices(m)) {
        return;
    }
    for (int i = 0; i < m->count; i++) {
        memory_free(&m->devices[i]);
        free(m->devices[i].programs.items);
    }
    for (run *r = m->runs; r < m->runs + RUNS_IN_FLIGHT; r++) {
        timeline_drop_run(r);
        free(r->destinations.items);
    }
    timeline_clear(m);
    free(m->known);
    free(m->devices);
    free(m);
}

machine manager_machine(const manager *m) {
    return m->machine;
}

/* Lack of memory is not the device's fault. */
static bool has_failed(const device *d) {
    const worker_pool *c = &d->manager->worker_pool;
    bool blamed = c->culprit == d->worker;
    for (int l = 0; l < QUEUE_COUNT; l++) {
        blamed |= c->culprit == d->watchers[l];
    }
    return c->culprit && blamed &&
           (c->fatal.status == YK_ERROR_DEVICE || c->fatal.status == YK_ERROR_TIMEOUT);
}

yk_device_usage manager_usage(manager *m, int index) {
    if (worker_pool_is_inherited(&m->worker_pool)) {
        return (yk_device_usage){0};
    }
    mutex_lock(&m->worker_pool.lock);
    yk_device_usage usage =
        manager_is_local(m, index) ? manager_device(m, index)->usage : m->known[index].usage;
    usage.failed = manager_is_local(m, index) && has_failed(manager_device(m, index));
    mutex_unlock(&m->worker_pool.lock);
    return usage;
}
