/* The transfer queue's own buffers.
 *
 * hal.h lets both queues use one buffer at once, and OpenCL leaves that undefined. So only the
 * compute queue touches callers' buffers, with fast copies inside the device, and the transfer
 * queue moves bytes between the host and bounce buffers, which events pass back and forth.
 *
 *     download   compute: buffer -> bounce    transfer: bounce -> host
 *     upload     transfer: host -> bounce     compute: bounce -> buffer ("landing")
 *
 * A landing makes the compute queue wait for the bus, so it is put off until something must see it,
 * or its bounce buffer is needed again. Each direction has a ring of fixed size. */
#include "base/numbers.h"
#include "hal/opencl/objects.h"

#include <stdlib.h>

#define RING_LENGTH 16
#define BATCH_PIECES 64

/* Copies in one direction that share a bounce buffer, where they lie one after another. */
typedef struct batch {
    opencl_copy pieces[BATCH_PIECES];
    size_t places[BATCH_PIECES];
    size_t count;
    size_t bytes;
} batch;

typedef struct bounce {
    cl_mem memory;
    cl_event handed_over; /* the end of its last use */
    batch contents;
    uint64_t submission;
} bounce;

struct bounce_rings {
    size_t bounce_bytes;
    bounce uploads[RING_LENGTH];
    bounce downloads[RING_LENGTH];
    uint64_t uploaded; /* batches so far; these three index the rings */
    uint64_t landed;
    uint64_t downloaded;
};

/* Both rings take a 64th of a GPU's memory, within bounds. On a CPU a piece stays in the cache. */
static size_t choose_bounce_bytes(const hal_info *info) {
    if (info->type == YK_DEVICE_CPU) {
        return 256 * KIB;
    }
    uint64_t mebibytes = info->memory_bytes / 64 / 2 / RING_LENGTH / MIB;
    return MAX(1, MIN(mebibytes, 8)) * MIB;
}

yk_status bounce_rings_create(opencl_device *device, yk_failure *failure) {
    bounce_rings *rings = device->bounces = calloc(1, sizeof *rings);
    if (!rings) {
        return FAIL_HOST_MEMORY(failure);
    }
    hal_info *info = &device->base.info;
    rings->bounce_bytes = choose_bounce_bytes(info);
    info->free_bytes -= MIN(info->free_bytes, rings->bounce_bytes * RING_LENGTH * 2);
    for (size_t i = 0; i < RING_LENGTH; i++) {
        TRY(opencl_allocate(device, rings->bounce_bytes, 0, &rings->uploads[i].memory, failure));
        TRY(opencl_allocate(device, rings->bounce_bytes, 0, &rings->downloads[i].memory, failure));
    }
    return YK_OK;
}

static void release(const opencl_api *cl, const bounce *b) {
    if (b->handed_over) {
        cl->clReleaseEvent(b->handed_over);
    }
    if (b->memory) {
        cl->clReleaseMemObject(b->memory);
    }
}

void bounce_rings_destroy(opencl_device *device) {
    for (size_t i = 0; device->bounces && i < RING_LENGTH; i++) {
        release(&device->cl, &device->bounces->uploads[i]);
        release(&device->cl, &device->bounces->downloads[i]);
    }
    free(device->bounces);
}

static yk_status take_over(opencl_device *device, hal_queue queue, bounce *b, yk_failure *failure) {
    if (b->handed_over) {
        OPENCL_TRY(&device->cl, clEnqueueBarrierWithWaitList, device->queues[queue].handle, 1,
                   &b->handed_over, NULL);
        device->cl.clReleaseEvent(b->handed_over);
        b->handed_over = NULL;
    }
    return YK_OK;
}

/* Another queue may wait for an event only once its own has been flushed. */
static yk_status hand_over(opencl_device *device, hal_queue queue, bounce *b, yk_failure *failure) {
    cl_command_queue handle = device->queues[queue].handle;
    OPENCL_TRY(&device->cl, clEnqueueMarkerWithWaitList, handle, 0, NULL, &b->handed_over);
    OPENCL_TRY(&device->cl, clFlush, handle);
    return YK_OK;
}

/* The half of a batch that runs on the transfer queue. */
static yk_status cross_bus(opencl_list *list, bounce *b, yk_failure *failure) {
    opencl_device *device = (opencl_device *)list->base.device;
    TRY(take_over(device, HAL_QUEUE_TRANSFER, b, failure));
    for (size_t i = 0; i < b->contents.count; i++) {
        opencl_copy piece = b->contents.pieces[i];
        piece.memory = b->memory;
        piece.offset = b->contents.places[i];
        TRY(opencl_enqueue_copy(device, HAL_QUEUE_TRANSFER, &piece,
                                opencl_list_event(list, piece.timer), failure));
    }
    return hand_over(device, HAL_QUEUE_TRANSFER, b, failure);
}

/* The half that runs on the compute queue. */
static yk_status copy_inside(opencl_list *list, bounce *b, yk_failure *failure) {
    opencl_device *device = (opencl_device *)list->base.device;
    cl_command_queue queue = device->queues[HAL_QUEUE_COMPUTE].handle;
    TRY(take_over(device, HAL_QUEUE_COMPUTE, b, failure));
    for (size_t i = 0; i < b->contents.count; i++) {
        const opencl_copy *piece = &b->contents.pieces[i];
        size_t place = b->contents.places[i];
        if (!piece->upload) {
            OPENCL_TRY(&device->cl, clEnqueueCopyBuffer, queue, piece->memory, b->memory,
                       piece->offset, place, piece->bytes, 0, NULL,
                       opencl_list_event(list, UNTIMED));
        } else if (piece->memory) {
            OPENCL_TRY(&device->cl, clEnqueueCopyBuffer, queue, b->memory, piece->memory, place,
                       piece->offset, piece->bytes, 0, NULL, opencl_list_event(list, UNTIMED));
        }
    }
    return hand_over(device, HAL_QUEUE_COMPUTE, b, failure);
}

static bounce_rings *rings_of(const opencl_list *list) {
    return ((const opencl_device *)list->base.device)->bounces;
}

static bounce *upload_at(bounce_rings *rings, uint64_t number) {
    return &rings->uploads[number % RING_LENGTH];
}

/* Uploads land in their order, since a later one may overwrite an earlier. */
static yk_status land_before(opencl_list *list, uint64_t end, yk_failure *failure) {
    for (bounce_rings *rings = rings_of(list); rings->landed < end; rings->landed++) {
        TRY(copy_inside(list, upload_at(rings, rings->landed), failure));
    }
    return YK_OK;
}

yk_status bounce_land(opencl_list *list, uint64_t submission, yk_failure *failure) {
    bounce_rings *rings = rings_of(list);
    uint64_t end = rings->landed;
    while (end < rings->uploaded && upload_at(rings, end)->submission <= submission) {
        end++;
    }
    return land_before(list, end, failure);
}

void bounce_forget(opencl_device *device, cl_mem memory) {
    bounce_rings *rings = device->bounces;
    for (uint64_t number = rings->landed; number < rings->uploaded; number++) {
        batch *contents = &upload_at(rings, number)->contents;
        for (size_t i = 0; i < contents->count; i++) {
            if (contents->pieces[i].memory == memory) {
                contents->pieces[i].memory = NULL;
            }
        }
    }
}

static bool batches_overlap(const batch *a, const batch *b) {
    for (const opencl_copy *x = a->pieces; x < a->pieces + a->count; x++) {
        for (const opencl_copy *y = b->pieces; y < b->pieces + b->count; y++) {
            if (x->memory == y->memory && x->offset < y->offset + y->bytes &&
                y->offset < x->offset + x->bytes) {
                return true;
            }
        }
    }
    return false;
}

static yk_status download(opencl_list *list, const batch *wanted, yk_failure *failure) {
    bounce_rings *rings = rings_of(list);
    uint64_t end = rings->uploaded;
    while (end > rings->landed && !batches_overlap(&upload_at(rings, end - 1)->contents, wanted)) {
        end--;
    }
    TRY(land_before(list, end, failure));
    bounce *b = &rings->downloads[rings->downloaded++ % RING_LENGTH];
    b->contents = *wanted;
    TRY(copy_inside(list, b, failure));
    return cross_bus(list, b, failure);
}

static yk_status upload(opencl_list *list, const batch *wanted, yk_failure *failure) {
    bounce_rings *rings = rings_of(list);
    if (rings->uploaded - rings->landed == RING_LENGTH) {
        TRY(land_before(list, rings->landed + 1, failure));
    }
    bounce *b = upload_at(rings, rings->uploaded);
    b->contents = *wanted;
    b->submission = list->submission;
    TRY(cross_bus(list, b, failure));
    rings->uploaded++;
    return YK_OK;
}

static yk_status run_batch(opencl_list *list, batch *gathered, yk_failure *failure) {
    if (gathered->count > 0) {
        TRY(gathered->pieces[0].upload ? upload(list, gathered, failure)
                                       : download(list, gathered, failure));
    }
    gathered->count = gathered->bytes = 0;
    return YK_OK;
}

/* Moves as much of `rest` as fits into the batch. */
static void gather(batch *gathered, size_t capacity, opencl_copy *rest) {
    opencl_copy piece = *rest;
    piece.bytes = MIN(rest->bytes, capacity - gathered->bytes);
    gathered->pieces[gathered->count] = piece;
    gathered->places[gathered->count++] = gathered->bytes;
    gathered->bytes += ROUND_UP(piece.bytes, HAL_ALIGNMENT);
    rest->host += piece.bytes;
    rest->offset += piece.bytes;
    rest->bytes -= piece.bytes;
}

yk_status bounce_enqueue(opencl_list *list, yk_failure *failure) {
    size_t capacity = rings_of(list)->bounce_bytes;
    batch gathered = {0};
    for (size_t i = 0; i < list->step_count; i++) {
        for (opencl_copy rest = list->steps[i].copy; rest.bytes > 0;) {
            if (gathered.count == BATCH_PIECES || gathered.bytes == capacity ||
                gathered.pieces[0].upload != rest.upload) {
                TRY(run_batch(list, &gathered, failure));
            }
            gather(&gathered, capacity, &rest);
        }
    }
    return run_batch(list, &gathered, failure);
}
