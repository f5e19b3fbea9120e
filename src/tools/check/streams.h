/* The random streams of a context, on the host. */
#ifndef YOKE_TOOLS_CHECK_STREAMS_H
#define YOKE_TOOLS_CHECK_STREAMS_H

#include "base/random.h"

/* A check runs as the first step of a context with the seed 0, and uses this name once. */
#define STREAM_NAME "check"

static inline uint64_t stream_key(void) {
    return random_key(0, STREAM_NAME, 1, 0);
}

/* For element `index` of a batch whose samples have so many. */
static inline float stream_uniform(uint64_t key, size_t index, size_t sample_elements) {
    return random_uniform(key, (uint64_t)(index / sample_elements) << 32 | index % sample_elements);
}

/* What dropout multiplies that element by. */
static inline double stream_keep(uint64_t key, size_t index, size_t sample_elements,
                                 float probability) {
    return stream_uniform(key, index, sample_elements) >= probability ? 1 / (1.0 - probability) : 0;
}

#endif
