/* Compiles a plan's kernels and records its command lists, again only when its memory has moved. */
#include "base/numbers.h"
#include "executor/device.h"
#include "os/clock.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(KERNEL_USUAL_BINDINGS <= HAL_LEAST_BINDINGS &&
                   KERNEL_MAX_BINDINGS <= HAL_MAX_BINDINGS &&
                   KERNEL_MAX_ARGUMENTS == HAL_MAX_ARGUMENTS && PLAN_ALIGNMENT % HAL_ALIGNMENT == 0,
               "plans stay within what back ends offer");

typedef LIST(hal_command) hal_commands;

yk_status replay_create(manager *m, plan *p, bool overlaps, replay **result, yk_failure *failure) {
    replay *r = calloc(1, sizeof *r);
    if (!r) {
        plan_destroy(p);
        return FAIL_HOST_MEMORY(failure);
    }
    r->plan = p;
    r->doubling = overlaps ? progress_doubling(p, &m->machine) : (doubling){false, false};
    r->slots = calloc((size_t)p->slot_count + 1, sizeof *r->slots);
    bool complete = r->slots && (!m->group || message_table_sort(&r->message_table, p, &m->machine,
                                                                 group_rank(m->group)));
    for (int d = m->first; d < m->first + m->count; d++) {
        for (int i = 0; i < p->devices[d].commands.count; i++) {
            r->work[d] += (uint64_t)p->devices[d].commands.items[i].work;
        }
        for (bank_lists *bank = r->banks; bank < r->banks + RUNS_IN_FLIGHT; bank++) {
            for (int l = 0; l < QUEUE_COUNT; l++) {
                size_t count = (size_t)p->devices[d].queues[l].count;
                bank->lists[d][l] = calloc(count + 1, sizeof(hal_list *));
                complete &= bank->lists[d][l] != NULL;
            }
        }
    }
    if (!complete) {
        replay_free(r);
        return FAIL_HOST_MEMORY(failure);
    }
    r->next = m->replays;
    *result = m->replays = r;
    return YK_OK;
}

const plan *replay_plan(const replay *r) {
    return r->plan;
}

void replay_free(replay *r) {
    for (int d = 0; d < r->plan->device_count; d++) {
        for (bank_lists *bank = r->banks; bank < r->banks + RUNS_IN_FLIGHT; bank++) {
            for (int l = 0; l < QUEUE_COUNT; l++) {
                free(bank->lists[d][l]);
            }
        }
        free(r->captions[d]);
    }
    free(r->slots);
    message_table_free(&r->message_table);
    plan_destroy(r->plan);
    free(r);
}

int replay_bank_of(const replay *r, int bank, area a) {
    bool on_device = a == AREA_SCRATCH || a == AREA_ARRIVAL;
    return !on_device && (a == AREA_INPUT ? r->doubling.inputs : r->doubling.exchange) ? bank : 0;
}

static int count_banks(const replay *r) {
    return r->doubling.inputs ? RUNS_IN_FLIGHT : 1;
}

static void destroy_bank(replay *r, int bank, const device *d) {
    for (int l = 0; l < QUEUE_COUNT; l++) {
        for (int i = 0; i < r->plan->devices[d->index].queues[l].count; i++) {
            hal_list_destroy(r->banks[bank].lists[d->index][l][i]);
            r->banks[bank].lists[d->index][l][i] = NULL;
        }
    }
}

void replay_destroy_lists(replay *r, const device *d) {
    for (int bank = 0; bank < RUNS_IN_FLIGHT; bank++) {
        destroy_bank(r, bank, d);
    }
}

static yk_status destroy_routine(worker *w, void *argument, yk_failure *failure) {
    (void)failure;
    device *d = argument;
    worker_begin(w, d->timeout, phrase_format("freeing command lists"));
    replay_destroy_lists(d->manager->subject, d);
    return YK_OK;
}

void replay_destroy(manager *m, replay *r) {
    if (manager_wait(m, NULL) != YK_OK) {
        return;
    }
    m->subject = r;
    if (manager_call_all(m, destroy_routine, NULL) == YK_OK) {
        replay **link = &m->replays;
        while (*link != r) {
            link = &(*link)->next;
        }
        *link = r->next;
        m->subject = NULL;
        replay_free(r);
    }
}

static yk_status find_program(device *d, const command *c, hal_program **found,
                              yk_failure *failure) {
    for (int i = 0; i < d->programs.count; i++) {
        if (memcmp(d->programs.items[i].source_hash, c->source_hash, sizeof c->source_hash) == 0) {
            *found = d->programs.items[i].program;
            return YK_OK;
        }
    }
    const launch *l = c->launch;
    TRY(manager_health(d->manager, failure));
    worker_begin(d->worker, d->compile_timeout, phrase_format("compiling the kernel %s", l->name));
    hal_source source = {l->name, l->source, (uint32_t)l->binding_count, l->group_size,
                         l->subgroup_size};
    TRY(hal_program_create(d->hal, &source, found, failure));
    device_tally(d, &d->usage.compilations);
    if (!LIST_TRY_ADD(d->programs,
                      (compiled_program){{c->source_hash[0], c->source_hash[1]}, *found})) {
        hal_program_destroy(*found);
        return FAIL_HOST_MEMORY(failure);
    }
    return YK_OK;
}

/* Covers the launch's workgroups exactly, with as many grids as the device's limits make it take.
 */
static yk_status add_dispatches(device *d, const replay *r, int bank, const command *c,
                                hal_commands *out, yk_failure *failure) {
    const launch *l = c->launch;
    hal_command dispatch = {HAL_DISPATCH};
    TRY(find_program(d, c, &dispatch.program, failure));
    memcpy(dispatch.arguments, l->arguments, sizeof l->arguments);
    for (int i = 0; i < l->binding_count; i++) {
        span whole = {l->storages[i], 0, r->plan->storages.items[l->storages[i]].bytes};
        dispatch.ranges[i] = memory_locate(d, r, bank, whole);
    }
    uint32_t widest = MIN(d->info.limits.max_groups[0], d->manager->max_groups);
    uint32_t tallest = MIN(d->info.limits.max_groups[1], d->manager->max_groups);
    for (uint32_t first = 0; first < l->group_count;
         first += dispatch.groups[0] * dispatch.groups[1]) {
        dispatch.arguments[0] = first;
        dispatch.groups[0] = MIN(l->group_count - first, widest);
        dispatch.groups[1] = MIN((l->group_count - first) / dispatch.groups[0], tallest);
        /* The grids write different elements of one binding, which validation takes for a race. */
        if ((first > 0 && !LIST_TRY_ADD(*out, (hal_command){HAL_BARRIER})) ||
            !LIST_TRY_ADD(*out, dispatch)) {
            return FAIL_HOST_MEMORY(failure);
        }
    }
    return YK_OK;
}

static yk_status add_command(device *d, const replay *r, int bank, const command *c,
                             hal_commands *out, yk_failure *failure) {
    if (c->barrier && !LIST_TRY_ADD(*out, (hal_command){HAL_BARRIER})) {
        return FAIL_HOST_MEMORY(failure);
    }
    if (c->kind == COMMAND_KERNEL) {
        return add_dispatches(d, r, bank, c, out, failure);
    }
    span from = memory_needs_inbox(d->manager, r->plan, c) ? command_relayed(r->plan, c) : c->from;
    hal_command copy = {
        HAL_COPY, .ranges = {memory_locate(d, r, bank, from), memory_locate(d, r, bank, c->to)}};
    return LIST_TRY_ADD(*out, copy) ? YK_OK : FAIL_HOST_MEMORY(failure);
}

/* A timeline times each command by itself. */
static yk_status add_segment(device *d, const replay *r, int bank, const segment *s,
                             hal_commands *out, yk_failure *failure) {
    const command *commands = r->plan->devices[d->index].commands.items + s->first;
    bool timed = d->manager->timeline.recording;
    for (int i = 0; i < s->count; i++) {
        int before = out->count;
        if (before > 0 && !timed && command_continues(&commands[i - 1], &commands[i])) {
            out->items[before - 1].ranges[0].bytes += commands[i].to.bytes;
            out->items[before - 1].ranges[1].bytes += commands[i].to.bytes;
            continue;
        }
        TRY(add_command(d, r, bank, &commands[i], out, failure));
        for (int k = before; timed && k < out->count; k++) {
            out->items[k].timer = (uint32_t)i + 1;
        }
    }
    return YK_OK;
}

static yk_status record_queues(device *d, replay *r, int bank, hal_commands *commands,
                               yk_failure *failure) {
    const device_plan *own = &r->plan->devices[d->index];
    for (int l = 0; l < QUEUE_COUNT; l++) {
        for (int i = 0; i < own->queues[l].count; i++) {
            commands->count = 0;
            TRY(add_segment(d, r, bank, &own->queues[l].items[i], commands, failure));
            worker_begin(d->worker, d->timeout, phrase_format("recording a command list"));
            hal_queue queue = l == QUEUE_COMPUTE ? HAL_QUEUE_COMPUTE : HAL_QUEUE_TRANSFER;
            TRY(hal_list_create(d->hal, queue, commands->items, (size_t)commands->count,
                                &r->banks[bank].lists[d->index][l][i], failure));
            device_tally(d, &d->usage.recordings);
        }
    }
    return YK_OK;
}

static yk_status record_routine(worker *w, void *argument, yk_failure *failure) {
    double start = clock_thread_seconds();
    destroy_routine(w, argument, failure);
    device *d = argument;
    replay *r = d->manager->subject;
    hal_commands commands = {0};
    yk_status status = YK_OK;
    for (int bank = 0; status == YK_OK && bank < count_banks(r); bank++) {
        status = record_queues(d, r, bank, &commands, failure);
    }
    free(commands.items);
    manager_count_host_time(d->manager, start);
    return status;
}

bool replay_is_recorded(const manager *m, const replay *r, const hal_range *slots) {
    for (int i = 0; i < r->plan->slot_count; i++) {
        if (r->slots[i].buffer != slots[i].buffer || r->slots[i].offset != slots[i].offset) {
            return false;
        }
    }
    return r->epoch == m->epoch;
}

/* A plan can do without its second bank, so a lack of memory for that refuses nothing. */
static yk_status grow_areas(manager *m, replay *r, yk_failure *failure) {
    yk_status status = memory_grow_areas(m, r, count_banks(r), failure);
    if (status != YK_ERROR_MEMORY || !r->doubling.inputs) {
        return status;
    }
    r->doubling = (doubling){false, false};
    return memory_grow_areas(m, r, 1, failure);
}

yk_status replay_record(manager *m, replay *r, const hal_range *slots, yk_failure *failure) {
    TRY(manager_wait(m, failure));
    r->epoch = 0;
    TRY(grow_areas(m, r, failure));
    for (int i = 0; i < r->plan->slot_count; i++) {
        r->slots[i] = slots[i];
    }
    m->subject = r;
    TRY(manager_call_all(m, record_routine, failure));
    m->subject = NULL;
    r->epoch = m->epoch;
    r->fresh = true;
    return YK_OK;
}
