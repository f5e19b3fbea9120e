/* Gives the small kernels of a wave to one kernel, as many as it can bind. A network has hundreds
 * of them, for its biases and norms, and each would take a GPU longer to start than to run. */
#include "plan/launches.h"
#include "plan/schedule/scheduler.h"

typedef struct bundler {
    scheduler *scheduler;
    launch_pool launches;
    int *heirs; /* for each action, the one that does its work */
} bundler;

/* The actions that will share a kernel, and the storages that they bind. */
typedef struct bundle {
    int count;
    int actions[BUNDLE_MAX_MEMBERS];
    bundle_member members[BUNDLE_MAX_MEMBERS];
    int storage_count;
    int storages[KERNEL_MAX_BINDINGS + KERNEL_USUAL_BINDINGS];
} bundle;

static bool try_to_add(const scheduler *s, bundle *b, int index) {
    const scheduled_action *a = &s->actions[index];
    const scheduled_action *first = b->count > 0 ? &s->actions[b->actions[0]] : a;
    if (!a->small || b->count == BUNDLE_MAX_MEMBERS ||
        (a->small->source == NULL) != (first->small->source == NULL) ||
        a->command.cause.purpose != first->command.cause.purpose) {
        return false;
    }
    int count = b->storage_count;
    const launch *l = a->command.launch;
    for (int i = 0; i < l->binding_count; i++) {
        int at = 0;
        while (at < count && b->storages[at] != l->storages[i]) {
            at++;
        }
        b->storages[at] = l->storages[i];
        count += at == count;
    }
    if (count > kernel_max_bindings(&s->machine->devices[a->device].target)) {
        return false;
    }
    b->storage_count = count;
    b->members[b->count] = *a->small;
    b->actions[b->count++] = index;
    return true;
}

/* The first member's action takes over the others. */
static void join_members(bundler *w, const bundle *b) {
    scheduler *s = w->scheduler;
    scheduled_action *heir = &s->actions[b->actions[0]];
    launch l;
    bool built = bundle_launch(&s->machine->devices[heir->device].target, b->members, b->count, &l);
    launch_pool_adopt(&w->launches, &heir->command, built, &l);
    for (int i = 1; i < b->count; i++) {
        const scheduled_action *member = &s->actions[b->actions[i]];
        w->heirs[b->actions[i]] = b->actions[0];
        heir->command.work += member->command.work;
        heir->command.bytes += member->command.bytes;
        heir->seconds += member->seconds;
        for (int d = 0; d < member->after.count; d++) {
            LIST_ADD(s->scratch, heir->after, member->after.items[d]);
        }
    }
}

static void bundle_device(bundler *w, index_list *order) {
    scheduler *s = w->scheduler;
    int remaining = 0;
    for (int at = 0; at < order->count; at++) {
        int index = order->items[at];
        if (w->heirs[index] != index) {
            continue;
        }
        order->items[remaining++] = index;
        const scheduled_action *first = &s->actions[index];
        bundle b = {0};
        for (int next = at; first->small && next < order->count && b.count < BUNDLE_MAX_MEMBERS;
             next++) {
            int candidate = order->items[next];
            if (s->actions[candidate].wave != first->wave) {
                break;
            }
            if (w->heirs[candidate] == candidate) {
                try_to_add(s, &b, candidate);
            }
        }
        if (b.count > 1) {
            join_members(w, &b);
        }
    }
    order->count = remaining;
}

void bundle_small_kernels(scheduler *s) {
    bundler w = {s, {s->space}, ARENA_NEW(s->scratch, int, s->count)};
    for (int i = 0; i < s->count; i++) {
        w.heirs[i] = i;
    }
    for (int device = 0; device < s->machine->device_count; device++) {
        bundle_device(&w, &s->order[device]);
    }
    for (scheduled_action *a = s->actions; a < s->actions + s->count; a++) {
        for (int d = 0; d < a->after.count; d++) {
            a->after.items[d] = w.heirs[a->after.items[d]];
        }
    }
}
