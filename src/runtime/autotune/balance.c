#include "runtime/autotune/balance.h"

#include "base/failure.h"
#include "base/numbers.h"

#include <string.h>

#define ROUNDS 4 /* of evening out the busy times, for one set of devices */

typedef struct search {
    int devices;
    int64_t batch;
    step_timer *run;
    void *user;
    int64_t room[YK_MAX_DEVICES]; /* the most rows that each device may get */
    double speed[YK_MAX_DEVICES]; /* rows a second, as last measured; 0 leaves a device out */
    step_timing best;
} search;

/* Hands out rows, each to the device that would finish it first. False if they do not fit. */
static bool divide(const search *s, step_timing *t) {
    int64_t lot = DIVIDE_UP(s->batch, 4096);
    *t = (step_timing){.lacking_device = -1};
    for (int64_t left = s->batch; left > 0;) {
        int next = -1;
        double soonest = 0;
        for (int d = 0; d < s->devices; d++) {
            if (s->speed[d] > 0 && t->rows[d] < s->room[d]) {
                double finish = (double)(t->rows[d] + lot) / s->speed[d];
                if (next < 0 || finish < soonest) {
                    next = d;
                    soonest = finish;
                }
            }
        }
        if (next < 0) {
            return false;
        }
        int64_t given = MIN(MIN(lot, left), s->room[next] - t->rows[next]);
        t->rows[next] += given;
        left -= given;
    }
    return true;
}

static void learn(search *s, const step_timing *t) {
    for (int d = 0; d < s->devices; d++) {
        if (t->rows[d] > 0) {
            s->speed[d] = (double)t->rows[d] / (t->busy[d] > 0 ? t->busy[d] : t->seconds);
        }
    }
    if (s->best.seconds == 0 || t->seconds < s->best.seconds) {
        s->best = *t;
    }
}

/* A device's time has a fixed part, so its speed is measured again at each new share. */
static yk_status even_out(search *s) {
    step_timing last = {0};
    step_timing t;
    for (int round = 0; round < ROUNDS && divide(s, &t);) {
        if (memcmp(t.rows, last.rows, sizeof t.rows) == 0) {
            break;
        }
        yk_status status = s->run(s->user, &t);
        if (status == YK_ERROR_MEMORY && t.lacking_device >= 0 && t.rows[t.lacking_device] > 0) {
            s->room[t.lacking_device] = t.rows[t.lacking_device] * 7 / 8;
            continue;
        }
        TRY(status);
        learn(s, &t);
        last = t;
        round++;
    }
    return s->best.seconds > 0 ? YK_OK : YK_ERROR_MEMORY;
}

/* Exchanges with a slow device can cost more than its rows save. False if one device is left. */
static bool leave_out_slowest(search *s) {
    int slowest = -1;
    int used = 0;
    for (int d = 0; d < s->devices; d++) {
        s->speed[d] = s->best.rows[d] > 0 ? s->speed[d] : 0;
        used += s->speed[d] > 0;
        if (s->speed[d] > 0 && (slowest < 0 || s->speed[d] < s->speed[slowest])) {
            slowest = d;
        }
    }
    if (used > 1) {
        s->speed[slowest] = 0;
    }
    return used > 1;
}

yk_status balance_search(int devices, int64_t batch, step_timer *run, void *user,
                         step_timing *best) {
    search s = {devices, batch, run, user};
    for (int d = 0; d < devices; d++) {
        s.room[d] = batch;
        s.speed[d] = 1;
    }
    double before;
    do {
        before = s.best.seconds;
        TRY(even_out(&s));
    } while (s.best.seconds != before && leave_out_slowest(&s));
    *best = s.best;
    return YK_OK;
}
