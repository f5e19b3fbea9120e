#include "scheduler.h"

#include "imports.h"
#include "support.h"

#include <stdlib.h>
#include <time.h>

#define NANOSECONDS_PER_SECOND 1000000000

typedef struct held_queue {
    uintptr_t dispatch_table; /* first, since a pointer to this struct is a VkQueue */
    uint32_t number;
    batch *first; /* stays here while it runs */
} held_queue;

struct queue_scheduler {
    layer_device *device;
    VkQueue real_queue;
    pthread_t thread;
    pthread_mutex_t lock; /* of all that follows */
    pthread_cond_t changed;
    held_queue queues[MAX_QUEUES];
    uint64_t late_due; /* when the late queue's first batch may run; 0 until it is ready */
    bool stopping;
};

static uint64_t now_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NANOSECONDS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static void free_batch(batch *work) {
    free(work->waits.semaphores);
    free(work->waits.values);
    free(work->signals.semaphores);
    free(work->signals.values);
    free(work->buffers);
    free(work);
}

static void let_pages_go(const batch *work) {
    for (uint32_t i = 0; i < work->buffer_count; i++) {
        imports_let_go(work->buffers[i]);
    }
}

static void require_success(VkResult result) {
    if (result != VK_SUCCESS) {
        fail_loudly("the driver below failed with VkResult %d", result);
    }
}

static bool is_ready(const layer_device *device, const batch *work) {
    if (!work || work->hangs) {
        return false;
    }
    for (uint32_t i = 0; i < work->waits.count; i++) {
        uint64_t value = 0;
        require_success(device->next.GetSemaphoreCounterValue(device->handle,
                                                              work->waits.semaphores[i], &value));
        if (value < work->waits.values[i]) {
            return false;
        }
    }
    return true;
}

static void run_commands(const queue_scheduler *scheduler, const batch *work) {
    const layer_device *device = scheduler->device;
    if (work->dropped || account_books(device->account).lost) {
        return;
    }
    const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .commandBufferCount = work->buffer_count,
                               .pCommandBuffers = work->buffers};
    require_success(device->next.QueueSubmit(scheduler->real_queue, 1, &info, VK_NULL_HANDLE));
    require_success(device->next.QueueWaitIdle(scheduler->real_queue));
}

/* Signalling comes last, because whoever sees it may destroy what the batch used. */
static void signal_completion(const queue_scheduler *scheduler, const batch *work) {
    const layer_device *device = scheduler->device;
    for (uint32_t i = 0; i < work->signals.count; i++) {
        const VkSemaphoreSignalInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO,
                                            .semaphore = work->signals.semaphores[i],
                                            .value = work->signals.values[i]};
        require_success(device->next.SignalSemaphore(device->handle, &info));
    }
    if (work->fence) {
        require_success(device->next.QueueSubmit(scheduler->real_queue, 0, NULL, work->fence));
        require_success(device->next.QueueWaitIdle(scheduler->real_queue));
    }
}

static void run_first(queue_scheduler *scheduler, held_queue *queue) {
    batch *work = queue->first;
    pthread_mutex_unlock(&scheduler->lock);
    run_commands(scheduler, work);
    let_pages_go(work);
    pthread_mutex_lock(&scheduler->lock);
    signal_completion(scheduler, work);
    queue->first = work->next;
    free_batch(work);
    pthread_cond_broadcast(&scheduler->changed);
}

static void run_when_due(queue_scheduler *scheduler, held_queue *late) {
    uint64_t now = now_nanoseconds();
    if (!scheduler->late_due) {
        scheduler->late_due = now + 1000 * scheduler->device->instance->settings.delay_microseconds;
    }
    if (now >= scheduler->late_due) {
        scheduler->late_due = 0;
        run_first(scheduler, late);
        return;
    }
    const struct timespec due = {(time_t)(scheduler->late_due / NANOSECONDS_PER_SECOND),
                                 (long)(scheduler->late_due % NANOSECONDS_PER_SECOND)};
    pthread_cond_clockwait(&scheduler->changed, &scheduler->lock, CLOCK_MONOTONIC, &due);
}

static void *schedule(void *argument) {
    queue_scheduler *scheduler = argument;
    const layer_device *device = scheduler->device;
    bool late_compute = device->instance->settings.late_compute;
    held_queue *early = &scheduler->queues[late_compute];
    held_queue *late = &scheduler->queues[!late_compute];
    pthread_mutex_lock(&scheduler->lock);
    while (!scheduler->stopping) {
        if (is_ready(device, early->first)) {
            run_first(scheduler, early);
        } else if (is_ready(device, late->first)) {
            run_when_due(scheduler, late);
        } else {
            pthread_cond_wait(&scheduler->changed, &scheduler->lock);
        }
    }
    pthread_mutex_unlock(&scheduler->lock);
    return NULL;
}

queue_scheduler *scheduler_start(layer_device *device) {
    queue_scheduler *created = allocate(1, sizeof *created);
    *created = (queue_scheduler){
        .device = device, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    device->next.GetDeviceQueue(device->handle, 0, 0, &created->real_queue);
    /* The loader sets the dispatch table only of queues that the application asks for. */
    uintptr_t dispatch_table = *(const uintptr_t *)device->handle;
    *(uintptr_t *)created->real_queue = dispatch_table;
    for (uint32_t number = 0; number < MAX_QUEUES; number++) {
        created->queues[number] = (held_queue){dispatch_table, number};
    }
    if (pthread_create(&created->thread, NULL, schedule, created) != 0) {
        fail_loudly("cannot start a thread");
    }
    return created;
}

void scheduler_stop(queue_scheduler *scheduler) {
    scheduler_pause(scheduler);
    bool hung = account_books(scheduler->device->account).hung;
    for (held_queue *queue = scheduler->queues; queue < scheduler->queues + MAX_QUEUES; queue++) {
        if (!hung && queue->first) {
            fail_loudly("a device was destroyed with work in flight");
        }
        while (queue->first) {
            batch *dropped = queue->first;
            queue->first = dropped->next;
            let_pages_go(dropped);
            free_batch(dropped);
        }
    }
    scheduler->stopping = true;
    scheduler_resume(scheduler);
    pthread_join(scheduler->thread, NULL);
    free(scheduler);
}

VkQueue scheduler_queue(queue_scheduler *scheduler, uint32_t number) {
    return (VkQueue)&scheduler->queues[number];
}

uint32_t scheduler_number(VkQueue queue) {
    return ((const held_queue *)queue)->number;
}

void scheduler_submit(queue_scheduler *scheduler, uint32_t number, batch *batches) {
    scheduler_pause(scheduler);
    batch **end = &scheduler->queues[number].first;
    while (*end) {
        end = &(*end)->next;
    }
    *end = batches;
    scheduler_resume(scheduler);
}

void scheduler_wait_idle(queue_scheduler *scheduler, uint32_t number) {
    const held_queue *queue = &scheduler->queues[number];
    pthread_mutex_lock(&scheduler->lock);
    while (queue->first) {
        pthread_cond_wait(&scheduler->changed, &scheduler->lock);
    }
    pthread_mutex_unlock(&scheduler->lock);
}

bool scheduler_holds(queue_scheduler *scheduler, VkCommandBuffer commands) {
    bool held = false;
    pthread_mutex_lock(&scheduler->lock);
    for (uint32_t number = 0; number < MAX_QUEUES; number++) {
        for (const batch *work = scheduler->queues[number].first; work; work = work->next) {
            for (uint32_t i = 0; i < work->buffer_count; i++) {
                held |= work->buffers[i] == commands;
            }
        }
    }
    pthread_mutex_unlock(&scheduler->lock);
    return held;
}

void scheduler_pause(queue_scheduler *scheduler) {
    pthread_mutex_lock(&scheduler->lock);
}

void scheduler_resume(queue_scheduler *scheduler) {
    pthread_cond_broadcast(&scheduler->changed);
    pthread_mutex_unlock(&scheduler->lock);
}
