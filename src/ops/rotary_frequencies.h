/* The frequencies of rotary positions, under each scaling. */
#ifndef YOKE_OPS_ROTARY_FREQUENCIES_H
#define YOKE_OPS_ROTARY_FREQUENCIES_H

#include <yoke/attention.h>

#define ROTARY_MAX_PAIRS 8192

typedef struct rotary_frequencies {
    int count;
    float amplitude;
    float values[ROTARY_MAX_PAIRS]; /* radians for each position */
} rotary_frequencies;

/* For heads of this width, which is even and within the limit. Gives NULL, or says what is wrong
 * with the options. */
const char *rotary_frequencies_find(const yk_rotary_options *options, int width,
                                    rotary_frequencies *found);

#endif
