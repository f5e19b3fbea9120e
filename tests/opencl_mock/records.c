#include "records.h"

#include "support.h"
#include "table.h"

#include <stdlib.h>

/* OpenCL gives a loader no pointer of its own, so these have to be global. */
static handle_table records = TABLE_EMPTY;
static pthread_mutex_t clocks = PTHREAD_MUTEX_INITIALIZER;

void record_add(const void *handle, record made) {
    if (handle) {
        table_set(&records, (uintptr_t)handle,
                  (table_value){.pointer = duplicate(&made, 1, sizeof made)});
        account_add_objects(made.device->account, 1);
    }
}

record *record_of(const void *handle) {
    return table_get(&records, (uintptr_t)handle).pointer;
}

void record_remove(const void *handle) {
    record *gone = table_take(&records, (uintptr_t)handle).pointer;
    account_add_objects(gone->device->account, -1);
    account_add_bytes(gone->device->account, -(int64_t)gone->bytes, gone->staging);
    free(gone);
}

static void advance(vector_clock *clock, const vector_clock *other) {
    for (int i = 0; i < MAX_QUEUES; i++) {
        clock->of[i] = other->of[i] > clock->of[i] ? other->of[i] : clock->of[i];
    }
}

static bool precedes(const vector_clock *earlier, const vector_clock *later) {
    bool all = true;
    for (int i = 0; i < MAX_QUEUES; i++) {
        all &= earlier->of[i] <= later->of[i];
    }
    return all;
}

static void follow_event(record *queue, const record *event) {
    if (event->queue != queue->queue &&
        event->clock.of[event->queue] > queue->device->flushed.of[event->queue]) {
        fail_loudly("a command waits for one of another queue, which has not been flushed");
    }
    advance(&queue->clock, &event->clock);
}

static void use_buffer(const record *queue, record *buffer, bool writing) {
    if (!precedes(writing ? &buffer->used : &buffer->written, &queue->clock)) {
        fail_loudly("two queues use a buffer that one of them writes, in no order");
    }
    if (buffer->pointer) {
        fail_loudly("a command uses a buffer that is mapped");
    }
    advance(&buffer->used, &queue->clock);
    if (writing) {
        buffer->written = queue->clock;
    }
}

static void use_pointer(const record *queue, const void *pointer) {
    for (record *buffer = queue->device->mapped; buffer; buffer = buffer->next_mapped) {
        if ((uintptr_t)pointer - (uintptr_t)buffer->pointer < buffer->bytes) {
            advance(&buffer->used, &queue->clock);
        }
    }
}

record order_command(cl_command_queue queue, const command_uses *uses) {
    record *own = record_of(queue);
    pthread_mutex_lock(&clocks);
    advance(&own->clock, &own->device->finished);
    own->clock.of[own->queue]++;
    for (cl_uint i = 0; i < uses->wait_count; i++) {
        follow_event(own, record_of(uses->waits[i]));
    }
    if (uses->read) {
        use_buffer(own, record_of(uses->read), false);
    }
    if (uses->written) {
        use_buffer(own, record_of(uses->written), true);
    }
    use_pointer(own, uses->host);
    record event = *own;
    pthread_mutex_unlock(&clocks);
    return event;
}

void order_flush(cl_command_queue queue) {
    const record *own = record_of(queue);
    pthread_mutex_lock(&clocks);
    own->device->flushed.of[own->queue] = own->clock.of[own->queue];
    pthread_mutex_unlock(&clocks);
}

void order_wait(const void *handle) {
    const record *awaited = record_of(handle);
    pthread_mutex_lock(&clocks);
    advance(&awaited->device->finished, &awaited->clock);
    advance(&awaited->device->flushed, &awaited->clock);
    pthread_mutex_unlock(&clocks);
}

void order_map(cl_mem buffer, const void *pointer) {
    record *mapped = record_of(buffer);
    pthread_mutex_lock(&clocks);
    mapped->pointer = pointer;
    mapped->next_mapped = mapped->device->mapped;
    mapped->device->mapped = mapped;
    pthread_mutex_unlock(&clocks);
}

void order_unmap(cl_mem buffer) {
    record *mapped = record_of(buffer);
    pthread_mutex_lock(&clocks);
    if (mapped->pointer && !precedes(&mapped->used, &mapped->device->finished)) {
        fail_loudly("memory was unmapped before the host had waited for a copy that uses it");
    }
    for (record **link = &mapped->device->mapped; *link; link = &(*link)->next_mapped) {
        if (*link == mapped) {
            *link = mapped->next_mapped;
            break;
        }
    }
    mapped->pointer = NULL;
    pthread_mutex_unlock(&clocks);
}

/* OpenCL has no code for a lost device. NVIDIA's driver gives this one from then on. */
cl_int injected_error(account *a, const char *call, cl_int refusal, fault_kind *struck) {
    fault_kind kind = account_call(a, call);
    if (struck) {
        *struck = kind;
    }
    if (account_books(a).lost) {
        return CL_OUT_OF_RESOURCES;
    }
    return kind == FAULT_REFUSE ? refusal : CL_SUCCESS;
}
