#include "base/random.h"

#include <string.h>
#include <xxhash.h>

uint64_t random_key(uint64_t seed, const char *name, uint64_t step, uint64_t use) {
    return random_bits(random_bits(XXH64(name, strlen(name), seed), step), use);
}

static inline uint64_t threefry(uint64_t key, uint64_t counter) {
    static const unsigned rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    uint32_t keys[3] = {(uint32_t)key, (uint32_t)(key >> 32), 0};
    keys[2] = keys[0] ^ keys[1] ^ 0x1BD11BDAU;
    uint32_t low = (uint32_t)counter + keys[0];
    uint32_t high = (uint32_t)(counter >> 32) + keys[1];
#pragma GCC unroll 20
    for (uint32_t round = 0; round < 20; round++) {
        unsigned rotation = rotations[round % 8];
        low += high;
        high = (high << rotation | high >> (32 - rotation)) ^ low;
        if (round % 4 == 3) {
            uint32_t injection = round / 4 + 1;
            low += keys[injection % 3];
            high += keys[(injection + 1) % 3] + injection;
        }
    }
    return (uint64_t)high << 32 | low;
}

uint64_t random_bits(uint64_t key, uint64_t counter) {
    return threefry(key, counter);
}

void random_bits_run(uint64_t key, uint64_t first, size_t count, uint64_t *bits) {
    for (size_t i = 0; i < count; i++) {
        bits[i] = threefry(key, first + i);
    }
}

float random_uniform(uint64_t key, uint64_t counter) {
    return random_unit(threefry(key, counter));
}
