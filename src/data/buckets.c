#include "data/buckets.h"

#include "base/numbers.h"

#include <string.h>

/* Candidates are multiples of the side of a matrix unit's tile. From 256 on, there are eight in
 * each doubling, which makes 144 up to the limit of a sample. */
enum { GRAIN = 16, IN_A_DOUBLING = 8, MAX_CANDIDATES = 144 };

typedef struct candidate {
    int64_t length;
    double use; /* how often a batch would have this length */
} candidate;

static int list_candidates(int64_t longest, candidate *all) {
    int count = 0;
    for (int64_t length = GRAIN, gap = GRAIN; length < longest; length += gap) {
        all[count++] = (candidate){length};
        gap *= length == gap * 2 * IN_A_DOUBLING ? 2 : 1;
    }
    all[count++] = (candidate){longest};
    return count;
}

/* If this share of the samples fits a length, a random batch of n fits with the share's nth power.
 * Summing over batches of 1, 4 and 16 gives lengths that serve any batch size. */
static double batches_that_fit(double share) {
    double of_4 = share * share * share * share;
    return share + of_4 + of_4 * of_4 * of_4 * of_4;
}

static void estimate_use(const data_source *source, candidate *all, int count) {
    int64_t samples[MAX_CANDIDATES] = {0};
    for (int64_t sample = 0; sample < source->samples; sample++) {
        int64_t length = source_length(source, sample);
        int first = 0;
        while (first < count - 1 && all[first].length < length) {
            first++;
        }
        samples[first]++;
    }
    int64_t fitting = 0;
    double before = 0;
    for (int i = 0; i < count; i++) {
        fitting += samples[i];
        double now = batches_that_fit((double)fitting / (double)source->samples);
        all[i].use = samples[i] ? now - before : 0;
        before = now;
    }
}

/* Without a candidate, its batches are padded to the next one. */
static double cost_of_dropping(const candidate *dropped) {
    return dropped->use * (double)(dropped[1].length - dropped->length);
}

buckets buckets_choose(const data_source *source) {
    candidate all[MAX_CANDIDATES];
    int count = list_candidates(source->sample_shape.dims[0], all);
    estimate_use(source, all, count);
    while (count > 1) {
        candidate *cheapest = all;
        for (int i = 1; i < count - 1; i++) {
            cheapest = cost_of_dropping(&all[i]) < cost_of_dropping(cheapest) ? &all[i] : cheapest;
        }
        if (count <= MAX_BUCKETS && cheapest->use > 0) {
            break;
        }
        cheapest[1].use += cheapest->use;
        count--;
        memmove(cheapest, cheapest + 1, (size_t)(all + count - cheapest) * sizeof *all);
    }
    buckets chosen = {.count = count};
    for (int i = 0; i < count; i++) {
        chosen.lengths[i] = all[i].length;
    }
    return chosen;
}

int64_t buckets_fit(const buckets *chosen, int64_t length) {
    int i = 0;
    while (i < chosen->count - 1 && chosen->lengths[i] < length) {
        i++;
    }
    return chosen->lengths[i];
}
