/* Counter-based random bits. shaders/common/common.kernel has the same generator for devices. */
#ifndef YOKE_BASE_RANDOM_H
#define YOKE_BASE_RANDOM_H

#include <stddef.h>
#include <stdint.h>

/* The key of one stream: a function of its arguments alone, the same on every host. */
uint64_t random_key(uint64_t seed, const char *name, uint64_t step, uint64_t use);

/* Threefry-2x32 with 20 rounds (Salmon and others, 2011). Low halves are the first words. */
uint64_t random_bits(uint64_t key, uint64_t counter);

/* The same for `count` counters in a row, in a loop that compilers turn into vector code. */
void random_bits_run(uint64_t key, uint64_t first, size_t count, uint64_t *bits);

/* These two give a multiple of 2^-24 in [0, 1). */
static inline float random_unit(uint64_t bits) {
    return (float)((uint32_t)bits >> 8) * 0x1p-24F;
}
float random_uniform(uint64_t key, uint64_t counter);

#endif
