/* Keeps a folder of disk_cache.h's entries within a size, by removing those unused for longest. */
#ifndef YOKE_OS_CACHE_EVICTION_H
#define YOKE_OS_CACHE_EVICTION_H

#include <stdint.h>

/* Call after an entry was stored, with its size and a hash of its name. It touches only files that
 * are named like entries, or like their temporary files. Threads and processes may do this at the
 * same time. */
void cache_evict(const char *folder, uint64_t added_bytes, uint64_t hash, uint64_t limit_bytes);

/* Notes that the entry in this open file has been used. */
void cache_note_use(int descriptor);

#endif
