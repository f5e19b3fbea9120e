/* Device memory for stored values, and the scratch and staging areas that all plans share. */
#include "base/numbers.h"
#include "executor/device.h"

#include <stdlib.h>

#define ALL_AREAS (RUNS_IN_FLIGHT * AREA_COUNT)
#define MIN_POOL_CHUNK (256 * KIB)
#define MAX_POOL_CHUNK (64 * MIB) /* unless one value needs more */
#define MIN_LONE_VALUE (2 * MIB)

static yk_status fail_for_room(const device *d, uint64_t needed, yk_failure *failure) {
    d->manager->lacking_device = d->index;
    return FAIL(
        failure, YK_ERROR_MEMORY,
        "%s lacks memory: this needs %s, and it has %s; try a smaller batch or model, or more "
        "devices",
        d->worker->name.text, phrase_bytes(needed).text, phrase_bytes(d->budget).text);
}

int manager_lacking_device(const manager *m) {
    return m->lacking_device;
}

static void count_device_memory(device *d, uint64_t added, uint64_t removed) {
    d->allocated += added - removed;
    d->usage.peak_bytes = MAX(d->usage.peak_bytes, d->allocated);
}

static yk_status create_pool_chunk_routine(worker *w, void *argument, yk_failure *failure) {
    device *d = argument;
    pool_chunk *chunk = d->routine.chunk;
    worker_begin(w, d->timeout, phrase_format("allocating %s", phrase_bytes(chunk->bytes).text));
    device_tally(d, &d->usage.allocations);
    return hal_buffer_create(d->hal, HAL_MEMORY_DEVICE, chunk->bytes, &chunk->buffer, failure);
}

static yk_status destroy_pool_chunk_routine(worker *w, void *argument, yk_failure *failure) {
    (void)failure;
    device *d = argument;
    worker_begin(w, d->timeout, phrase_format("freeing memory"));
    hal_buffer_destroy(d->routine.chunk->buffer);
    d->routine.chunk->buffer = NULL;
    return YK_OK;
}

static yk_status drop_empty_chunks(device *d, lifetime life, yk_failure *failure) {
    for (int i = d->pool.count - 1; i >= 0; i--) {
        pool_chunk *chunk = &d->pool.items[i];
        if (chunk->life == life && chunk->tenants == 0) {
            d->routine.chunk = chunk;
            TRY(manager_call(d, destroy_pool_chunk_routine, failure));
            count_device_memory(d, 0, chunk->bytes);
            *chunk = d->pool.items[--d->pool.count];
            d->manager->epoch++;
        }
    }
    return YK_OK;
}

/* Chunks grow with the pool, so that a small model takes little and a large one few allocations.
 * The pool must stay near the size that the plan states. So a large pool grows by a small part at a
 * time, and a value that would leave a large gap in a chunk gets one of its own size. */
static uint64_t size_pool_chunk(const manager *m, uint64_t budget, uint64_t pooled,
                                uint64_t bytes) {
    uint64_t growth = MAX(MIN(pooled / 4, 2 * MIN_LONE_VALUE), pooled / 32);
    uint64_t largest = m->machine.max_chunk_bytes;
    uint64_t usual = MIN(MAX(growth, MIN_POOL_CHUNK), MIN(MAX_POOL_CHUNK, budget / 64));
    if (bytes >= MIN(MAX(usual / 4, MIN_LONE_VALUE), largest / 4)) {
        return bytes;
    }
    return MAX(bytes, MIN(ROUND_UP(usual, PLAN_ALIGNMENT), largest));
}

static yk_status add_pool_chunk(device *d, lifetime life, uint64_t bytes, yk_failure *failure) {
    TRY(manager_wait(d->manager, failure));
    TRY(drop_empty_chunks(d, life, failure)); /* they were too small */
    uint64_t pooled = 0;
    for (int i = 0; i < d->pool.count; i++) {
        pooled += d->pool.items[i].life == life ? d->pool.items[i].bytes : 0;
    }
    uint64_t size = size_pool_chunk(d->manager, d->budget, pooled, bytes);
    TRY(d->allocated + size > d->budget ? manager_free_areas(d->manager, failure) : YK_OK);
    if (d->allocated + size > d->budget) {
        return fail_for_room(d, d->allocated + size, failure);
    }
    if (!LIST_TRY_ADD(d->pool, (pool_chunk){.life = life, .bytes = size})) {
        return FAIL_HOST_MEMORY(failure);
    }
    d->routine.chunk = &d->pool.items[d->pool.count - 1];
    yk_status status = manager_call(d, create_pool_chunk_routine, failure);
    d->pool.count -= status == YK_ERROR_MEMORY;
    count_device_memory(d, status == YK_OK ? size : 0, 0);
    return status;
}

yk_status manager_reserve(manager *m, int index, lifetime life, uint64_t bytes, hal_range *range,
                          yk_failure *failure) {
    if (!manager_is_local(m, index)) {
        *range = (hal_range){0};
        return YK_OK;
    }
    device *d = manager_device(m, index);
    bytes = ROUND_UP(bytes, PLAN_ALIGNMENT);
    int at = 0;
    while (at < d->pool.count && (d->pool.items[at].life != life ||
                                  d->pool.items[at].bytes - d->pool.items[at].used < bytes)) {
        at++;
    }
    if (at == d->pool.count) {
        TRY(add_pool_chunk(d, life, bytes, failure));
        at = d->pool.count - 1;
    }
    pool_chunk *chunk = &d->pool.items[at];
    *range = (hal_range){chunk->buffer, chunk->used, bytes};
    chunk->used += bytes;
    chunk->tenants++;
    return YK_OK;
}

void manager_release(manager *m, int index, const hal_range *range) {
    if (!range->buffer || manager_health(m, NULL) != YK_OK) {
        return;
    }
    device *d = manager_device(m, index);
    pool_chunk *chunk = d->pool.items;
    while (chunk->buffer != range->buffer) {
        chunk++;
    }
    if (--chunk->tenants > 0) {
        return;
    }
    chunk->used = 0;
    if (chunk->life != LIFETIME_STEP) {
        drop_empty_chunks(d, chunk->life, NULL);
    }
}

void manager_seal_pools(manager *m) {
    for (device *d = m->devices; d < m->devices + m->count; d++) {
        for (pool_chunk *chunk = d->pool.items; chunk < d->pool.items + d->pool.count; chunk++) {
            chunk->used = chunk->life == LIFETIME_LASTING ? chunk->bytes : chunk->used;
        }
    }
}

uint64_t manager_foresee_pool(const manager *m, uint64_t budget, uint64_t *sizes, int count) {
    uint64_t *spare = sizes; /* of each chunk; there are never more chunks than values so far */
    int chunks = 0;
    uint64_t pooled = 0;
    for (int i = 0; i < count; i++) {
        uint64_t bytes = ROUND_UP(sizes[i], PLAN_ALIGNMENT);
        int at = 0;
        while (at < chunks && spare[at] < bytes) {
            at++;
        }
        if (at == chunks) {
            spare[chunks++] = size_pool_chunk(m, budget, pooled, bytes);
            pooled += spare[at];
        }
        spare[at] -= bytes;
    }
    return pooled;
}

/* Of one of a device's areas, in either bank. */
static area kind_of(int index) {
    return (area)(index % AREA_COUNT);
}

static int index_in_bank(const replay *r, int bank, area a) {
    return replay_bank_of(r, bank, a) * AREA_COUNT + (int)a;
}

static bool is_staging(area a) {
    return a != AREA_SCRATCH && a != AREA_ARRIVAL;
}

static int chunks_needed(const manager *m, const plan *p, int index, area a) {
    return a == AREA_INBOX && m->shared_outboxes && !m->group ? 0
                                                              : p->devices[index].chunks[a].count;
}

static uint64_t area_bytes(const device *d, const plan *p, area a, bool with_spare) {
    int needed = chunks_needed(d->manager, p, d->index, a);
    int existing = with_spare ? d->areas[a].count : 0;
    uint64_t total = 0;
    for (int i = 0; i < MAX(needed, existing); i++) {
        uint64_t has = i < existing ? d->areas[a].items[i].bytes : 0;
        uint64_t needs = i < needed ? p->devices[d->index].chunks[a].items[i] : 0;
        total += MAX(has, needs);
    }
    return total;
}

/* A CPU driver's staging comes from the same memory. */
static bool draws_on_budget(area a, yk_device_type type) {
    return !is_staging(a) || type == YK_DEVICE_CPU;
}

uint64_t manager_foresee_areas(const manager *m, const plan *p, int index, yk_device_type type) {
    uint64_t total = 0;
    for (area a = 0; a < AREA_COUNT; a++) {
        for (int i = 0; draws_on_budget(a, type) && i < chunks_needed(m, p, index, a); i++) {
            total += p->devices[index].chunks[a].items[i];
        }
    }
    return total;
}

/* To run the plan, with or without the spare memory that manager_free_areas would give back. The
 * second bank of staging is left out: it is small, and a run can do without it. */
static uint64_t bytes_needed(const device *d, const plan *p, bool with_spare) {
    uint64_t total = 0;
    for (area a = 0; a < AREA_COUNT; a++) {
        total += draws_on_budget(a, d->info.type) ? area_bytes(d, p, a, with_spare) : 0;
    }
    for (int i = 0; i < d->pool.count; i++) {
        total += with_spare || d->pool.items[i].tenants > 0 ? d->pool.items[i].bytes : 0;
    }
    return total;
}

yk_status manager_check_room(manager *m, const plan *p, const uint64_t *lasting,
                             yk_failure *failure) {
    bool crowded = false;
    m->lacking_device = -1;
    for (int i = 0; i < m->count; i++) {
        const device *d = &m->devices[i];
        uint64_t least = lasting[d->index] + bytes_needed(d, p, false);
        if (least > d->budget) {
            return fail_for_room(d, least, failure);
        }
        crowded |= lasting[d->index] + bytes_needed(d, p, true) > d->budget;
    }
    return crowded ? manager_free_areas(m, failure) : YK_OK;
}

/* Calls `visit` on each chunk of any device that is being replaced, until one fails. */
typedef yk_status chunk_visitor(device *d, device *owner, area a, area_chunk *chunk,
                                yk_failure *failure);

static yk_status visit_replaced(manager *m, device *d, chunk_visitor *visit, yk_failure *failure) {
    for (device *owner = m->devices; owner < m->devices + m->count; owner++) {
        for (int a = 0; a < ALL_AREAS; a++) {
            for (int i = 0; i < owner->areas[a].count; i++) {
                area_chunk *chunk = &owner->areas[a].items[i];
                TRY(chunk->replacing ? visit(d, owner, kind_of(a), chunk, failure) : YK_OK);
            }
        }
    }
    return YK_OK;
}

static yk_status destroy_buffer(device *d, device *owner, area a, area_chunk *chunk,
                                yk_failure *failure) {
    (void)owner, (void)a, (void)failure;
    hal_buffer_destroy(chunk->buffers[d->index]);
    chunk->buffers[d->index] = NULL;
    return YK_OK;
}

static yk_status create_buffer(device *d, device *owner, area a, area_chunk *chunk,
                               yk_failure *failure) {
    hal_buffer **buffer = &chunk->buffers[d->index];
    if (chunk->bytes == 0 || (owner != d && !chunk->pages)) {
        return YK_OK;
    }
    worker_begin(d->worker, d->timeout,
                 phrase_format("allocating %s", phrase_bytes(chunk->bytes).text));
    device_tally(d, &d->usage.allocations);
    if (!chunk->pages) {
        hal_memory memory = is_staging(a) ? HAL_MEMORY_STAGING : HAL_MEMORY_DEVICE;
        return hal_buffer_create(d->hal, memory, chunk->bytes, buffer, failure);
    }
    uint64_t bytes = ROUND_UP(chunk->bytes, HAL_IMPORT_ALIGNMENT);
    /* However an import fails, the device is still usable. */
    d->import_failed = hal_buffer_import(d->hal, chunk->pages, bytes, buffer, failure) != YK_OK;
    return d->import_failed ? YK_ERROR_MEMORY : YK_OK;
}

static yk_status replace_pages(device *d, device *owner, area a, area_chunk *chunk,
                               yk_failure *failure) {
    (void)d;
    free(chunk->pages);
    chunk->pages = NULL;
    if (a == AREA_OUTBOX && owner->manager->shared_outboxes && chunk->bytes > 0) {
        chunk->pages =
            aligned_alloc(HAL_IMPORT_ALIGNMENT, ROUND_UP(chunk->bytes, HAL_IMPORT_ALIGNMENT));
        return chunk->pages ? YK_OK : FAIL_HOST_MEMORY(failure);
    }
    return YK_OK;
}

static yk_status keep_chunk(device *d, device *owner, area a, area_chunk *chunk,
                            yk_failure *failure) {
    (void)d, (void)owner, (void)a, (void)failure;
    chunk->replacing = false;
    return YK_OK;
}

static yk_status destroy_buffers_routine(worker *w, void *argument, yk_failure *failure) {
    device *d = argument;
    worker_begin(w, d->timeout, phrase_format("freeing memory"));
    return visit_replaced(d->manager, d, destroy_buffer, failure);
}

static yk_status create_buffers_routine(worker *w, void *argument, yk_failure *failure) {
    (void)w;
    device *d = argument;
    return visit_replaced(d->manager, d, create_buffer, failure);
}

/* The old buffers go first, so that the two sets never exist together. */
static yk_status replace_chunks(manager *m, yk_failure *failure) {
    TRY(manager_call_all(m, destroy_buffers_routine, failure));
    TRY(visit_replaced(m, NULL, replace_pages, failure));
    TRY(manager_call_all(m, create_buffers_routine, failure));
    return visit_replaced(m, NULL, keep_chunk, failure);
}

static void resize(device *d, area a, area_chunk *chunk, uint64_t bytes) {
    if (!is_staging(a)) {
        count_device_memory(d, bytes, chunk->bytes);
    }
    d->manager->epoch += chunk->bytes > 0;
    chunk->bytes = bytes;
    chunk->replacing = true;
}

static yk_status mark_growth(device *d, const replay *r, int bank, bool *any, yk_failure *failure) {
    for (area a = 0; a < AREA_COUNT; a++) {
        int index = index_in_bank(r, bank, a);
        for (int i = 0; i < chunks_needed(d->manager, r->plan, d->index, a); i++) {
            if (i == d->areas[index].count && !LIST_TRY_ADD(d->areas[index], (area_chunk){0})) {
                return FAIL_HOST_MEMORY(failure);
            }
            uint64_t needed = r->plan->devices[d->index].chunks[a].items[i];
            if (needed > d->areas[index].items[i].bytes) {
                resize(d, a, &d->areas[index].items[i], needed);
                *any = true;
            }
        }
    }
    return YK_OK;
}

yk_status manager_free_areas(manager *m, yk_failure *failure) {
    if (m->imagined) {
        return YK_OK;
    }
    TRY(manager_wait(m, failure));
    for (device *d = m->devices; d < m->devices + m->count; d++) {
        TRY(drop_empty_chunks(d, LIFETIME_STEP, failure));
        for (int a = 0; a < ALL_AREAS; a++) {
            for (int i = 0; i < d->areas[a].count; i++) {
                resize(d, kind_of(a), &d->areas[a].items[i], 0);
            }
        }
    }
    return replace_chunks(m, failure);
}

static yk_status try_to_grow(manager *m, const replay *r, int banks, yk_failure *failure) {
    bool any = false;
    for (int i = 0; i < m->count; i++) {
        for (int bank = 0; bank < banks; bank++) {
            TRY(mark_growth(&m->devices[i], r, bank, &any, failure));
        }
    }
    return any ? replace_chunks(m, failure) : YK_OK;
}

static bool an_import_failed(const manager *m) {
    bool failed = false;
    for (int i = 0; i < m->count; i++) {
        failed |= m->devices[i].import_failed;
    }
    return failed;
}

yk_status memory_grow_areas(manager *m, const replay *r, int banks, yk_failure *failure) {
    /* The plan's slots have been reserved since it was last checked. */
    TRY(manager_check_room(m, r->plan, (const uint64_t[YK_MAX_DEVICES]){0}, failure));
    yk_status status = try_to_grow(m, r, banks, failure);
    if (status != YK_ERROR_MEMORY) {
        return status;
    }
    TRY(manager_free_areas(m, failure));
    if (!m->shared_outboxes || !an_import_failed(m)) {
        return status;
    }
    /* An import can fail although it is offered, so try again with copies. */
    m->shared_outboxes = false;
    return memory_grow_areas(m, r, banks, failure);
}

void memory_destroy_buffers(device *d) {
    manager *m = d->manager;
    for (device *owner = m->devices; owner < m->devices + m->count; owner++) {
        for (int a = 0; a < ALL_AREAS; a++) {
            for (int i = 0; i < owner->areas[a].count; i++) {
                hal_buffer_destroy(owner->areas[a].items[i].buffers[d->index]);
            }
        }
    }
    for (int i = 0; i < d->pool.count; i++) {
        hal_buffer_destroy(d->pool.items[i].buffer);
    }
    hal_buffer_destroy(d->bounce);
}

void memory_free(device *d) {
    for (int a = 0; a < ALL_AREAS; a++) {
        for (int i = 0; i < d->areas[a].count; i++) {
            free(d->areas[a].items[i].pages);
        }
        free(d->areas[a].items);
    }
    free(d->pool.items);
}

hal_range memory_locate(const device *d, const replay *r, int bank, span s) {
    const storage *home = &r->plan->storages.items[s.storage];
    if (home->area == AREA_SLOT) {
        const hal_range *slot = &r->slots[home->index];
        return (hal_range){slot->buffer, slot->offset + s.offset, s.bytes};
    }
    const device *owner = manager_device(d->manager, home->device);
    const area_chunk *chunk = &owner->areas[index_in_bank(r, bank, home->area)].items[home->index];
    return (hal_range){chunk->buffers[d->index], home->offset + s.offset, s.bytes};
}

hal_range memory_locate_staging(const run *r, int id) {
    const storage *s = &r->replay->plan->storages.items[id];
    return memory_locate(manager_device(r->manager, s->device), r->replay, r->bank,
                         (span){id, 0, s->bytes});
}

bool memory_needs_inbox(const manager *m, const plan *p, const command *c) {
    const storage *storages = p->storages.items;
    return c->inbox >= 0 && (!m->shared_outboxes || storages[c->inbox].area == AREA_BUNDLE ||
                             !manager_is_local(m, storages[c->from.storage].device));
}
