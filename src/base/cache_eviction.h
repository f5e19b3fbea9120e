/* Keeps a folder of disk_cache.h's entries within a size, by removing those unused for longest. */
#ifndef YOKE_BASE_CACHE_EVICTION_H
#define YOKE_BASE_CACHE_EVICTION_H

#include <stdint.h>

/* An entry's name has so many hexadecimal digits. */
#define CACHE_NAME_DIGITS 32

/* Call after the entry `added` was stored. It touches only files that are named like entries, or
 * like their temporary files. Threads and processes may do this at the same time. */
void cache_evict(const char *folder, const char *added, uint64_t limit_bytes);

/* Notes that the entry in this open file has been used. */
void cache_note_use(int descriptor);

#endif
