#include "plan/place/splitting.h"

#include "base/filter.h"
#include "base/numbers.h"
#include "plan/division.h"

#include <stdlib.h>
#include <string.h>

/* Gradients travel beside backward, while a split layer's exchanges hold it up. */
#define MIN_SPLIT_BYTES (4 * MIB)
#define MIN_SAVING 8
#define SURELY_LARGE_BYTES (64 * MIB)
#define FULL_WHILE_LOADING 0.7 /* of a device, which still needs room to move parameters */

/* Up to this part of the room for replicas, frozen weights are counted like trained ones. */
#define MINOR_FROZEN_PART 4

#define PLACE_PROPOSED (-1) /* while the saving of a split is estimated */

/* A replica needs as much again for its gradient, and activations need room too. */
static uint64_t room_for_replicas(const machine *m) {
    uint64_t room = UINT64_MAX;
    for (int d = 0; d < m->device_count; d++) {
        room = MIN(room, machine_capacity(m, d) / 3);
    }
    return room;
}

static bool picks(const char *filter, const char *name) {
    return filter && filter_matches(filter, name);
}

static bool is_forced(const placement_rules *rules, const char *name, yk_shape shape) {
    const yk_placement_options *o = rules->options;
    return shape.rank > 0 && picks(o->split, name) && !picks(o->replicate, name);
}

static bool is_allowed(const placement_rules *rules, const char *name, yk_shape shape) {
    return shape.rank > 0 && shape.dims[0] >= rules->machine->device_count &&
           machine_only_worker(rules->machine) < 0 && rules->strategy != STRATEGY_REPLICATED &&
           !picks(rules->options->replicate, name);
}

int splitting_guess(const placement_rules *rules, const char *name, yk_shape shape, uint64_t bytes,
                    uint64_t replica_bytes) {
    bool large =
        bytes >= SURELY_LARGE_BYTES || replica_bytes + bytes > room_for_replicas(rules->machine);
    return is_forced(rules, name, shape) || (large && is_allowed(rules, name, shape))
               ? PLACE_SPLIT
               : PLACE_REPLICATED;
}

bool splitting_needs_all_room(const machine *m, uint64_t total_bytes) {
    uint64_t replicas = MIN(total_bytes, room_for_replicas(m));
    bool crowded = false;
    for (int d = 0; d < m->device_count; d++) {
        double held = (double)replicas + m->devices[d].share * (double)(total_bytes - replicas);
        crowded |= held > FULL_WHILE_LOADING * (double)machine_capacity(m, d);
    }
    return crowded;
}

bool splitting_may_overfill(const machine *m, uint64_t frozen_bytes, uint64_t trained_bytes) {
    uint64_t room = room_for_replicas(m);
    return machine_only_worker(m) < 0 && frozen_bytes > room / MINOR_FROZEN_PART &&
           frozen_bytes + trained_bytes > room;
}

typedef struct chooser {
    const placement_rules *rules;
    const program *program;
    const parameter_leaves *leaves;
    int *places;
    division division;
} chooser;

static uint64_t bytes_of(const chooser *c, int leaf) {
    return c->leaves->items[leaf].bytes;
}

static bool stays_whole(const chooser *c, int leaf) {
    return c->leaves->items[leaf].frozen && !c->rules->splits_frozen;
}

static yk_shape shape_of(const chooser *c, int leaf) {
    return node_shape(program_node(c->program, c->leaves->items[leaf].node));
}

static bool is_open(const chooser *c, int leaf) {
    const parameter_leaf *p = &c->leaves->items[leaf];
    return c->places[leaf] == PLACE_REPLICATED && p->decided != DECISION_SETTLED &&
           is_allowed(c->rules, p->name, shape_of(c, leaf));
}

/* Spreads the division of the leaves that have this place. */
static void divide(const chooser *c, int place) {
    memset(c->division.axis, 0xFF, 3 * (size_t)c->program->nodes.count * sizeof(int));
    for (int i = 0; i < c->leaves->count; i++) {
        if (c->places[i] == place) {
            c->division.axis[c->leaves->items[i].node] = 0;
        }
    }
    division_spread(c->program, &c->division);
}

/* 0 unless the leaf is a large matrix that may still be split. */
static int64_t candidate_rows(const chooser *c, int leaf) {
    yk_shape shape = shape_of(c, leaf);
    bool large = shape.rank == 2 && bytes_of(c, leaf) >= MIN_SPLIT_BYTES;
    return large && is_open(c, leaf) ? shape.dims[0] : 0;
}

/* Splits the candidates from `first` to before `end` that have as many rows as the first, if
 * together they save enough. A frozen matrix has no gradient to save, so it is split only to
 * accompany a trained one. */
static void try_to_split(const chooser *c, int first, int end) {
    int64_t rows = candidate_rows(c, first);
    double trained = 0;
    double frozen = 0;
    for (int i = first; rows > 0 && i < end; i++) {
        if (candidate_rows(c, i) == rows) {
            c->places[i] = PLACE_PROPOSED;
            *(c->leaves->items[i].frozen ? &frozen : &trained) += (double)bytes_of(c, i);
        }
    }
    bool saves = trained > 0;
    if (saves) {
        divide(c, PLACE_PROPOSED);
        saves = MIN_SAVING * division_traffic(c->program, &c->division) <
                trained + MIN(frozen, trained);
    }
    for (int i = first; rows > 0 && i < end; i++) {
        if (c->places[i] == PLACE_PROPOSED) {
            c->places[i] = saves ? PLACE_SPLIT : PLACE_REPLICATED;
        }
    }
}

/* Heads whose logits meet, such as a teacher's and a student's, save only if all are split. */
static void split_to_save_traffic(const chooser *c) {
    for (int i = 0; i < c->leaves->count; i++) {
        try_to_split(c, i, i + 1);
    }
    for (int i = 0; i < c->leaves->count; i++) {
        try_to_split(c, i, c->leaves->count);
    }
}

/* Gives whether it split anything. */
static bool split_to_fit(const chooser *c) {
    uint64_t room = room_for_replicas(c->rules->machine);
    for (bool any = false;; any = true) {
        uint64_t replicated = 0;
        uint64_t whole = 0;
        int largest = -1;
        for (int i = 0; i < c->leaves->count; i++) {
            *(stays_whole(c, i) ? &whole : &replicated) +=
                c->places[i] == PLACE_REPLICATED ? bytes_of(c, i) : 0;
            if (is_open(c, i) && !stays_whole(c, i) &&
                (largest < 0 || bytes_of(c, i) > bytes_of(c, largest))) {
                largest = i;
            }
        }
        if (largest < 0 || replicated + MIN(whole, room / MINOR_FROZEN_PART) <= room) {
            return any;
        }
        c->places[largest] = PLACE_SPLIT;
    }
}

/* A classifier's bias goes with its weight, or its gradient would still travel. */
static void split_followers(const chooser *c) {
    divide(c, PLACE_SPLIT);
    for (int i = 0; i < c->leaves->count; i++) {
        if (is_open(c, i) && c->division.wish[c->leaves->items[i].node] == 0) {
            c->places[i] = PLACE_SPLIT;
        }
    }
}

static bool was_split_for_read(const chooser *c, int leaf) {
    const parameter_leaf *p = &c->leaves->items[leaf];
    return p->decided == DECISION_PROVISIONAL && p->where == PLACE_SPLIT;
}

/* What a read has kept follows that read's choice, and hides the reasons for it. But the read may
 * not have known that a weight is frozen, which stays split only beside a trained one. */
static bool follows_read(const chooser *c, int leaf) {
    for (int i = 0; was_split_for_read(c, leaf) && i < c->leaves->count; i++) {
        if (was_split_for_read(c, i) && !stays_whole(c, i) &&
            shape_of(c, i).dims[0] == shape_of(c, leaf).dims[0]) {
            return true;
        }
    }
    return false;
}

bool splitting_choose(const placement_rules *rules, const program *source,
                      const parameter_leaves *leaves, bool after_read, int *places,
                      bool *for_memory) {
    size_t count = (size_t)source->nodes.count;
    int *marks = malloc(4 * count * sizeof *marks);
    if (!marks) {
        return false;
    }
    chooser c = {rules,
                 source,
                 leaves,
                 places,
                 {marks, marks + count, marks + 2 * count, marks + 3 * count}};
    for (int i = 0; i < leaves->count; i++) {
        const parameter_leaf *p = &leaves->items[i];
        bool split =
            (after_read && follows_read(&c, i)) || is_forced(rules, p->name, shape_of(&c, i));
        places[i] = p->decided == DECISION_SETTLED ? p->where
                    : split                        ? PLACE_SPLIT
                                                   : PLACE_REPLICATED;
    }
    split_to_save_traffic(&c);
    *for_memory = split_to_fit(&c);
    split_followers(&c);
    free(marks);
    return true;
}
