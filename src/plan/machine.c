#include "plan/machine.h"

#include "base/numbers.h"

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
