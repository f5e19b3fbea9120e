/* A device's one or two queues over the driver's one.
 *
 * The driver runs work in order, so a thread holds each batch until its waits are satisfied, and
 * hands over one at a time. One queue is late: a batch of it that could run waits out a delay, and
 * every batch of the other queue that can run goes first. So only semaphores order the two. */
#ifndef YOKE_TESTS_LAYER_SCHEDULER_H
#define YOKE_TESTS_LAYER_SCHEDULER_H

#include "layer.h"

typedef struct timeline_points {
    uint32_t count;
    VkSemaphore *semaphores;
    uint64_t *values;
} timeline_points;

/* A copy of one VkSubmitInfo. It and its arrays are on the heap. */
typedef struct batch {
    struct batch *next;
    timeline_points waits;
    timeline_points signals;
    uint32_t buffer_count;
    VkCommandBuffer *buffers;
    VkFence fence;
    bool hangs;
    bool dropped; /* it signals its semaphores, and runs nothing */
} batch;

typedef struct queue_scheduler queue_scheduler;

queue_scheduler *scheduler_start(layer_device *device);

/* Drops what a planted hang holds back. Any other unfinished work is a loud failure. */
void scheduler_stop(queue_scheduler *scheduler);

VkQueue scheduler_queue(queue_scheduler *scheduler, uint32_t number);
uint32_t scheduler_number(VkQueue queue);

/* Takes over the list of batches of one submission. */
void scheduler_submit(queue_scheduler *scheduler, uint32_t number, batch *batches);
void scheduler_wait_idle(queue_scheduler *scheduler, uint32_t number);

/* Whether a command buffer is in flight. */
bool scheduler_holds(queue_scheduler *scheduler, VkCommandBuffer commands);

/* Keep the scheduler from looking at semaphores while the host changes one. */
void scheduler_pause(queue_scheduler *scheduler);
void scheduler_resume(queue_scheduler *scheduler);

#endif
