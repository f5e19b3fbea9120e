#include "plan/machine.h"

#include "base/numbers.h"

/* Guesses that err on the slow side, in multiply-adds. A dispatch stays far below the 2 s of the
 * strictest watchdogs even on a device that is ten times slower; CPU drivers have none. */
static const struct {
    double work_per_second;
    double max_work;
} rates[] = {
    [YK_DEVICE_DISCRETE] = {2e12, 1e11},
    [YK_DEVICE_INTEGRATED] = {2e11, 1e10},
    [YK_DEVICE_CPU] = {1e10, 1e10},
};

void machine_guess_rates(machine_device *d, yk_device_type type) {
    d->work_per_second = rates[type].work_per_second;
    d->max_work = rates[type].max_work;
}

static int64_t row_after(double shares, int64_t count) {
    /* A little over a half, so that an exact tie falls one way however the shares were rounded. */
    int64_t row = (int64_t)(shares * (double)count + 0.500001);
    return MIN(row, count);
}

static int64_t first_row(const machine *m, int device, int64_t count, bool as_read) {
    double before = 0;
    for (int d = 0; d < device; d++) {
        before += as_read ? m->devices[d].data_share : m->devices[d].share;
    }
    return device == m->device_count ? count : row_after(before, count);
}

int64_t machine_first_row(const machine *m, int device, int64_t count) {
    return first_row(m, device, count, false);
}

int64_t machine_first_read_row(const machine *m, int device, int64_t count) {
    return first_row(m, device, count, true);
}

int machine_reader(const machine *m, int64_t row, int64_t count, int64_t *end) {
    int first = 0;
    double before = 0;
    for (int d = 1; d < m->device_count; d++) {
        before += m->devices[d - 1].data_share;
        if (m->devices[d].rank != m->devices[first].rank) {
            *end = row_after(before, count);
            if (*end > row) {
                return first;
            }
            first = d;
        }
    }
    *end = count;
    return first;
}

int machine_host_count(const machine *m) {
    int count = 0;
    for (int d = 0; d < m->device_count; d++) {
        count = MAX(count, m->devices[d].host + 1);
    }
    return count;
}

machine machine_alone(const machine *m, int device) {
    machine alone = *m;
    for (int d = 0; d < m->device_count; d++) {
        alone.devices[d].share = d == device;
    }
    return alone;
}

int64_t machine_first_class(const machine *m, int device, int64_t count) {
    int64_t unit = count >= INT64_C(64) * m->device_count ? 4 : 1;
    return MIN(machine_first_row(m, device, DIVIDE_UP(count, unit)) * unit, count);
}

int machine_only_worker(const machine *m) {
    int found = -1;
    for (int d = 0; d < m->device_count; d++) {
        if (m->devices[d].share > 0 && found >= 0) {
            return -1;
        }
        found = m->devices[d].share > 0 ? d : found;
    }
    return found;
}

uint64_t machine_capacity(const machine *m, int device) {
    return m->devices[device].memory_bytes + m->devices[device].taken_bytes;
}

int machine_count_workers(const machine *m) {
    int workers = 0;
    for (int d = 0; d < m->device_count; d++) {
        workers += m->devices[d].share > 0;
    }
    return MAX(workers, 1);
}
