#include "plan/device_set.h"

#include "base/numbers.h"

static uint64_t bit_of(int device) {
    return UINT64_C(1) << (device % 64);
}

bool device_set_has(const device_set *set, int device) {
    return (set->words[device / 64] & bit_of(device)) != 0;
}

int device_set_count(const device_set *set) {
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(set->words); i++) {
        count += __builtin_popcountll(set->words[i]);
    }
    return count;
}

int device_set_first(const device_set *set) {
    for (size_t i = 0; i < COUNT_OF(set->words); i++) {
        if (set->words[i]) {
            return 64 * (int)i + __builtin_ctzll(set->words[i]);
        }
    }
    return -1;
}

void device_set_add(device_set *set, int device) {
    set->words[device / 64] |= bit_of(device);
}

void device_set_remove(device_set *set, int device) {
    set->words[device / 64] &= ~bit_of(device);
}

bool device_set_join(device_set *set, const device_set *other) {
    bool grows = false;
    for (size_t i = 0; i < COUNT_OF(set->words); i++) {
        grows |= (other->words[i] & ~set->words[i]) != 0;
        set->words[i] |= other->words[i];
    }
    return grows;
}
