/* Counter-based random bits. shaders/common.kernel has the same generator for devices. */
#ifndef YOKE_BASE_RANDOM_H
#define YOKE_BASE_RANDOM_H

#include <stdint.h>

/* The key of one stream: a function of its arguments alone, the same on every host. */
uint64_t random_key(uint64_t seed, const char *name, uint64_t step, uint64_t use);

/* Threefry-2x32 with 20 rounds (Salmon and others, 2011). Low halves are the first words. */
uint64_t random_bits(uint64_t key, uint64_t counter);

/* A multiple of 2^-24 in [0, 1). */
float random_uniform(uint64_t key, uint64_t counter);

#endif
