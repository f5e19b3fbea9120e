/* Results kept between runs, in YOKE_CACHE_DIR, else $XDG_CACHE_HOME/yoke, else ~/.cache/yoke.
 * Threads and processes may share it. A missing, full or damaged cache only costs time. It holds
 * at most YOKE_CACHE_MIB, or 256 MiB; the entries of the profile are never removed. */
#ifndef YOKE_OS_DISK_CACHE_H
#define YOKE_OS_DISK_CACHE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct disk_cache_key {
    uint64_t words[2];
    /* Choices made by timing change the bits of later runs, so they are no cache. They live in
     * YOKE_PROFILE_DIR, else $XDG_STATE_HOME/yoke, else ~/.local/state/yoke. */
    bool in_profile;
} disk_cache_key;

/* `parts` must hold everything that the result depends on. */
disk_cache_key disk_cache_key_of(const char *const *parts, size_t count);

/* Where the entry is, or would be. False if no variable names a folder. */
bool disk_cache_path(disk_cache_key key, char path[PATH_MAX]);

/* Gives an intact entry, which the caller frees, or NULL. */
void *disk_cache_load(disk_cache_key key, size_t *bytes);

/* False if it could not be written. */
bool disk_cache_store(disk_cache_key key, const void *data, size_t bytes);

#endif
