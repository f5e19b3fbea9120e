#include "tools/bench/host_memory.h"

#include "base/numbers.h"

#include <math.h>

static double limit_of(double rate) {
    return rate > 0 ? rate : INFINITY;
}

static void count_until(host_memory *m, double now) {
    for (int i = 0; now > m->time && i < m->flows.count; i++) {
        flow *f = &m->flows.items[i];
        f->left.bytes = MAX(f->left.bytes - f->rate * (now - m->time), 0);
    }
    m->time = now;
}

/* The rate that each flow gets unless its own limit is lower. Each round gives the others what the
 * flows below the last round's share leave. */
static double find_share(const host_memory *m) {
    double share = limit_of(m->rate) / m->flows.count;
    for (int earlier = 0; isfinite(share);) {
        double rest = m->rate;
        int limited = 0;
        for (int i = 0; i < m->flows.count; i++) {
            double limit = limit_of(m->flows.items[i].left.rate);
            limited += limit <= share;
            rest -= limit <= share ? limit : 0;
        }
        if (limited <= earlier || limited == m->flows.count) {
            break;
        }
        earlier = limited;
        share = rest / (m->flows.count - limited);
    }
    return share;
}

static double seconds_left(const flow *f) {
    return f->left.bytes / f->rate;
}

static void share_out(host_memory *m) {
    double share = m->flows.count > 0 ? find_share(m) : 0;
    m->next = 0;
    for (int i = 0; i < m->flows.count; i++) {
        flow *f = &m->flows.items[i];
        f->rate = MIN(share, limit_of(f->left.rate));
        m->next = seconds_left(f) < seconds_left(&m->flows.items[m->next]) ? i : m->next;
    }
}

bool host_memory_add(host_memory *m, double now, flow added) {
    count_until(m, now);
    if (!LIST_TRY_ADD(m->flows, added)) {
        return false;
    }
    share_out(m);
    return true;
}

flow host_memory_take(host_memory *m, double now) {
    count_until(m, now);
    flow ended = m->flows.items[m->next];
    m->flows.items[m->next] = m->flows.items[--m->flows.count];
    share_out(m);
    return ended;
}

double host_memory_wait(const host_memory *m) {
    return seconds_left(&m->flows.items[m->next]);
}
