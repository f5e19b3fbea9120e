#include "tools/bench/costs.h"

#include "base/numbers.h"

static double seconds_for(double amount, double rate) {
    return rate > 0 ? amount / rate : 0;
}

double cost_of_kernel(const hardware *h, const command *kernel) {
    if (!h->card) {
        return seconds_for(kernel->work, h->work_rate);
    }
    return MAX(seconds_for((double)kernel->bytes, h->card->bytes_per_second),
               card_product_seconds(h->card, kernel));
}

memory_load cost_of_transfer(const hardware *h, uint64_t bytes) {
    return (memory_load){(double)bytes, h->link_rate};
}

memory_load cost_of_host_copy(const hardware *h, uint64_t bytes) {
    return (memory_load){2 * (double)bytes, 2 * h->copy_rate};
}

double cost_of_message(const hardware *h, uint64_t bytes) {
    return seconds_for((double)bytes, h->network_rate);
}

preparation cost_of_preparing(const hardware *h, const plan *p, const machine *m, const segment *s,
                              int device) {
    preparation total = {0};
    const storage *storages = p->storages.items;
    const command *commands = p->devices[device].commands.items + s->first;
    for (const command *c = commands; c < commands + s->count; c++) {
        if (c->kind != COMMAND_UPLOAD) {
            continue;
        }
        if (c->inbox < 0) {
            total.packed += c->from.bytes;
        } else if (h->without_imports || storages[c->inbox].area == AREA_BUNDLE ||
                   m->devices[storages[c->from.storage].device].rank != m->devices[device].rank) {
            total.relayed += c->from.bytes;
        }
    }
    return total;
}

host_traffic cost_of_step(const hardware *h, const plan *p, const machine *m) {
    host_traffic total = {0};
    for (int d = 0; d < p->device_count; d++) {
        const device_plan *own = &p->devices[d];
        if (m->devices[d].host != 0) {
            continue;
        }
        for (const command *c = own->commands.items; c < own->commands.items + own->commands.count;
             c++) {
            total.bytes += c->kind == COMMAND_KERNEL ? 0 : c->from.bytes;
        }
        preparation copied = cost_of_preparing(h, p, m, &(segment){0, own->commands.count}, d);
        total.bytes += 2 * copied.relayed;
        total.packing_bytes += 2 * copied.packed;
    }
    return total;
}
