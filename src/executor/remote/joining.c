/* Joins the devices of all ranks into one machine, and keeps what is known of the others current.
 */
#include "base/numbers.h"
#include "executor/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct introduction {
    uint64_t host;
    uint64_t max_buffer_bytes;
    uint64_t max_chunk_bytes;
    double timeout[2];
    int count;
    remote_device devices[YK_MAX_LOCAL_DEVICES];
} introduction;

_Static_assert(sizeof(introduction) <= GROUP_MAX_PAYLOAD, "an introduction fits a payload");

#define COPY_TEXT(to, from) (void)snprintf(to, sizeof(to), "%.*s", (int)sizeof(to) - 1, from)

static void introduce(const manager *m, const yk_device_list *list, const yk_options *options,
                      introduction *own) {
    own->host = group_host(m->group);
    own->max_buffer_bytes = m->machine.max_buffer_bytes;
    own->max_chunk_bytes = m->machine.max_chunk_bytes;
    own->count = m->count;
    for (int i = 0; i < m->count; i++) {
        remote_device *p = &own->devices[i];
        p->planned = m->machine.devices[i];
        p->info = *yk_device_list_at(list, list->selection.chosen[i]);
        p->budget_is_default = options->max_memory_bytes == 0;
        COPY_TEXT(p->id, p->info.id);
        COPY_TEXT(p->name, p->info.name);
        COPY_TEXT(p->driver, p->info.driver);
        COPY_TEXT(p->pci_address, p->info.pci_address);
        own->timeout[0] = MAX(own->timeout[0], m->devices[i].timeout);
        own->timeout[1] = MAX(own->timeout[1], m->devices[i].compile_timeout);
    }
}

static int number_host(const manager *m, int rank) {
    const introduction *own = group_payload(m->group, rank);
    int hosts = 0;
    for (int d = 0; d < m->machine.device_count && m->machine.devices[d].rank < rank; d++) {
        const introduction *other = group_payload(m->group, m->machine.devices[d].rank);
        if (other->host == own->host) {
            return m->machine.devices[d].host;
        }
        hosts = MAX(hosts, m->machine.devices[d].host + 1);
    }
    return hosts;
}

static void add_rank(manager *m, int rank) {
    const introduction *other = group_payload(m->group, rank);
    machine *all = &m->machine;
    int host = number_host(m, rank);
    m->first = rank == group_rank(m->group) ? all->device_count : m->first;
    all->max_buffer_bytes = MIN(all->max_buffer_bytes, other->max_buffer_bytes);
    all->max_chunk_bytes = MIN(all->max_chunk_bytes, other->max_chunk_bytes);
    for (int i = 0; i < other->count; i++) {
        remote_device *p = &m->known[all->device_count].remote;
        *p = other->devices[i];
        p->info.id = p->id;
        p->info.name = p->name;
        p->info.driver = p->driver;
        p->info.pci_address = p->pci_address;
        p->info.features = p->info.reason = "";
        p->info.rank = p->planned.rank = rank;
        p->planned.host = host;
        all->devices[all->device_count++] = p->planned;
    }
}

static bool share_memory(const remote_device *a, const remote_device *b) {
    bool cpus = a->info.type == YK_DEVICE_CPU && b->info.type == YK_DEVICE_CPU;
    return a->planned.host == b->planned.host &&
           (cpus || (a->pci_address[0] && strcmp(a->pci_address, b->pci_address) == 0));
}

/* Each rank has divided a card's memory among its own logical devices only. */
static uint64_t divide_memory(const manager *m, int index, uint64_t bytes) {
    const remote_device *own = &m->known[index].remote;
    uint64_t of_rank = 1;
    uint64_t of_host = 1;
    for (int d = 0; own->budget_is_default && d < m->machine.device_count; d++) {
        const remote_device *other = &m->known[d].remote;
        of_host += d != index && share_memory(own, other);
        of_rank += d != index && share_memory(own, other) && other->info.rank == own->info.rank;
    }
    return bytes / of_host * of_rank;
}

static yk_status watch(void *user, bool *working, yk_failure *failure) {
    manager *m = user;
    TRY(manager_health(m, failure));
    run *r = m->in_flight[0];
    return r && r->room ? exchange_advance(r, working, failure) : YK_OK;
}

static yk_status build_machine(manager *m, yk_failure *failure) {
    int total = 0;
    double timeout[2] = {0};
    for (int rank = 0; rank < group_size(m->group); rank++) {
        const introduction *other = group_payload(m->group, rank);
        total += other->count;
        timeout[0] = MAX(timeout[0], other->timeout[0]);
        timeout[1] = MAX(timeout[1], other->timeout[1]);
    }
    if (total > YK_MAX_DEVICES || total < 1) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "the ranks have %d devices, and the limit is %d",
                    total, YK_MAX_DEVICES);
    }
    m->known = calloc((size_t)total, sizeof *m->known);
    TRY(m->known ? YK_OK : FAIL_HOST_MEMORY(failure));
    m->machine.device_count = 0;
    for (int rank = 0; rank < group_size(m->group); rank++) {
        add_rank(m, rank);
    }
    for (int d = 0; d < total; d++) {
        machine_device *planned = &m->machine.devices[d];
        planned->share = planned->data_share = 1.0 / total;
        planned->target.max_buffer_bytes = m->machine.max_buffer_bytes;
        uint64_t capacity = divide_memory(m, d, machine_capacity(&m->machine, d));
        planned->memory_bytes = divide_memory(m, d, planned->memory_bytes);
        planned->taken_bytes = capacity - planned->memory_bytes;
    }
    for (int i = 0; i < m->count; i++) {
        m->devices[i].index = m->first + i;
        m->devices[i].budget = m->machine.devices[m->first + i].memory_bytes;
    }
    group_set_timeout(m->group, timeout[0], timeout[1]);
    group_set_watch(m->group, watch, m);
    return YK_OK;
}

yk_status manager_join(manager *m, rank_group *g, const yk_device_list *list,
                       const yk_options *options, yk_failure *failure) {
    m->group = g;
    introduction *own = calloc(1, sizeof *own);
    TRY(own ? YK_OK : FAIL_HOST_MEMORY(failure));
    introduce(m, list, options, own);
    size_t bytes = offsetof(introduction, devices) + (size_t)m->count * sizeof(remote_device);
    yk_status status = group_exchange_status(
        g, &(status_exchange){"opening its devices", YK_OK, true, own, bytes}, failure);
    free(own);
    return status == YK_OK ? build_machine(m, failure) : status;
}

const yk_device_info *manager_describe(const manager *m, int index) {
    return &m->known[index].remote.info;
}

yk_status manager_exchange_status(manager *m, status_exchange what, double *greatest,
                                  yk_failure *failure) {
    if (!m->group) {
        return what.status;
    }
    struct report {
        double number;
        yk_device_usage usage[YK_MAX_LOCAL_DEVICES];
    } own = {greatest ? *greatest : 0};
    for (int i = 0; i < m->count; i++) {
        own.usage[i] = manager_usage(m, m->first + i);
    }
    what.payload = &own;
    what.bytes = offsetof(struct report, usage) + (size_t)m->count * sizeof *own.usage;
    TRY(group_exchange_status(m->group, &what, failure));
    for (int d = 0, first = 0; d < m->machine.device_count; d++) {
        int rank = m->machine.devices[d].rank;
        const struct report *other = group_payload(m->group, rank);
        first = m->machine.devices[first].rank == rank ? first : d;
        m->known[d].usage = other->usage[d - first];
        if (greatest) {
            *greatest = MAX(*greatest, other->number);
        }
    }
    return YK_OK;
}
