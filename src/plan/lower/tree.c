#include "plan/lower/tree.h"

#include <stdlib.h>

typedef enum level { LEVEL_RANK, LEVEL_HOST, LEVEL_ALL, LEVEL_COUNT } level;

typedef struct member {
    int place; /* in the list of devices */
    int group;
    int turn; /* its distance from the one that stands where the root stands in its group */
} member;

/* At level -1 each device is by itself. */
static int group_of(const machine *m, int device, int at) {
    if (at < LEVEL_RANK) {
        return device;
    }
    return at == LEVEL_RANK   ? m->devices[device].rank
           : at == LEVEL_HOST ? m->devices[device].host
                              : 0;
}

static int compare_members(const void *first, const void *second) {
    const member *a = first;
    const member *b = second;
    return a->group != b->group ? a->group - b->group : a->turn - b->turn;
}

static void sort_members(const machine *m, const int *devices, int root, int at, member *members,
                         int count) {
    int ordinals[YK_MAX_DEVICES] = {0}; /* of each smaller group within its own, plus one */
    int sizes[YK_MAX_DEVICES] = {0};
    for (int d = 0; d < m->device_count; d++) {
        int *ordinal = &ordinals[group_of(m, d, at - 1)];
        *ordinal = *ordinal ? *ordinal : ++sizes[group_of(m, d, at)];
    }
    for (member *one = members; one < members + count; one++) {
        int device = devices[one->place];
        one->group = group_of(m, device, at);
        int size = sizes[one->group];
        int distance = ordinals[group_of(m, device, at - 1)] - ordinals[group_of(m, root, at - 1)];
        one->turn = size > 1 ? (distance % size + size) % size : 0;
    }
    qsort(members, (size_t)count, sizeof *members, compare_members);
}

int tree_build(const machine *m, const int *devices, int count, int root, tree_edge *edges) {
    member members[YK_MAX_DEVICES] = {{0}};
    for (int i = 0; i < count; i++) {
        members[i].place = i;
    }
    for (int at = 0; at < LEVEL_COUNT && count > 1; at++) {
        sort_members(m, devices, root, at, members, count);
        int tops = 0;
        for (int first = 0, end = 0; first < count; first = end) {
            while (end < count && members[end].group == members[first].group) {
                end++;
            }
            for (int reach = 1; first + reach < end; reach *= 2) {
                for (int parent = first; parent + reach < end; parent += 2 * reach) {
                    *edges++ = (tree_edge){members[parent].place, members[parent + reach].place};
                }
            }
            members[tops++] = members[first];
        }
        count = tops;
    }
    return members[0].place;
}
