/* The few lengths to which batches of unequal sequences are padded. Each length costs a plan, and
 * the gaps between them cost padding. */
#ifndef YOKE_DATA_BUCKETS_H
#define YOKE_DATA_BUCKETS_H

#include "data/source.h"

enum { MAX_BUCKETS = 8 };

typedef struct buckets {
    int64_t lengths[MAX_BUCKETS]; /* rising; the last is that of the longest sample */
    int count;
} buckets;

/* For a source with `starts`. The result depends on the lengths of its samples alone, and not on
 * their order or on a batch size. */
buckets buckets_choose(const data_source *source);

/* The shortest of the lengths that holds a sample of the source. */
int64_t buckets_fit(const buckets *chosen, int64_t length);

#endif
