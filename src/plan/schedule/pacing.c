/* Spreads the gradients' traffic over backward. Compute waits for a copy in the phase in which that
 * is due, and most models release their gradients in bursts, so sending each at once would stall
 * the devices early and leave the links idle later. The pace is the lowest that still ends with
 * backward, with a margin, and so depends on no guess at a link's speed. */
#include "plan/schedule/scheduler.h"

/* Each level of a tree waits for the one before it. */
#define PACE_MARGIN 1.3

/* What the last part of the urgent work releases ends after it at any pace. */
#define HOPELESS_PART 0.1

static bool is_background_copy(const scheduled_action *a) {
    return !a->urgent && a->role == ROLE_SUPPORT && a->command.kind != COMMAND_KERNEL;
}

/* Charges each download with the uploads that it feeds. Gives the bytes for each urgent phase whose
 * work leads to them. */
static double *find_traffic(scheduler *s) {
    arena *scratch = s->scratch;
    double *released = ARENA_NEW(scratch, double, s->last_urgent_phase + 1);
    int *phases = ARENA_NEW(scratch, int, s->count);
    s->traffic = ARENA_NEW(scratch, double, s->count);
    for (int i = 0; i < s->count; i++) {
        const scheduled_action *a = &s->actions[i];
        int download = a->command.kind == COMMAND_DOWNLOAD ? i : -1;
        phases[i] = a->urgent ? a->phase : 0;
        for (int d = 0; !a->urgent && d < a->after.count; d++) {
            int before = a->after.items[d];
            phases[i] = MAX(phases[i], phases[before]);
            download = s->actions[before].device != a->device ? before : download;
        }
        if (is_background_copy(a) && download >= 0) {
            s->traffic[download] += (double)a->command.from.bytes;
            released[phases[i]] += (double)a->command.from.bytes;
        }
    }
    return released;
}

/* In bytes for each second of urgent work; 0 if nothing can overlap it. */
static double find_pace(const scheduler *s, const double *released) {
    double total = 0;
    for (int phase = 0; phase <= s->last_urgent_phase; phase++) {
        total += s->phases[phase].seconds;
    }
    double pace = 0;
    double bytes = 0;
    double seconds = 0; /* after the phase */
    for (int phase = s->last_urgent_phase; phase >= 0; phase--) {
        if (seconds > HOPELESS_PART * total) {
            bytes += released[phase];
            pace = MAX(pace, PACE_MARGIN * bytes / seconds);
        }
        seconds += s->phases[phase].seconds;
    }
    return pace;
}

void pacing_begin(scheduler *s) {
    double pace = find_pace(s, find_traffic(s));
    double seconds = 0; /* up to the end of the next phase that sends */
    for (int phase = s->last_urgent_phase; phase >= 0; phase--) {
        phase_facts *known = &s->phases[phase];
        if (known->sends) {
            known->room = pace * seconds;
            seconds = 0;
        }
        seconds += known->seconds;
    }
}

int pacing_first_room(const scheduler *s, int phase) {
    while (phase < s->last_urgent_phase && s->phases[phase].room <= 0) {
        phase++;
    }
    return phase;
}

int pacing_reserve(scheduler *s, int download, int phase) {
    double left = s->traffic[download];
    for (; phase < s->last_urgent_phase; phase++) {
        phase_facts *known = &s->phases[phase];
        if (left <= 0 && known->sends) {
            break;
        }
        double taken = MIN(left, known->room);
        known->room -= taken;
        left -= taken;
    }
    return phase + 1;
}
