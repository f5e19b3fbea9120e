#include "base/random.h"

#include <string.h>
#include <xxhash.h>

uint64_t random_key(uint64_t seed, const char *name, uint64_t step, uint64_t use) {
    return random_bits(random_bits(XXH64(name, strlen(name), seed), step), use);
}

uint64_t random_bits(uint64_t key, uint64_t counter) {
    static const unsigned rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    uint32_t keys[3] = {(uint32_t)key, (uint32_t)(key >> 32), 0};
    keys[2] = keys[0] ^ keys[1] ^ 0x1BD11BDAU;
    uint32_t low = (uint32_t)counter + keys[0];
    uint32_t high = (uint32_t)(counter >> 32) + keys[1];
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

float random_uniform(uint64_t key, uint64_t counter) {
    return (float)((uint32_t)random_bits(key, counter) >> 8) * 0x1p-24F;
}
