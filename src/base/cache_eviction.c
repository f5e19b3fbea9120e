/* Names are hashes, so their first digits divide the entries into 16 even parts. Each part has a
 * 16th of the limit, and a store only needs the sizes in its own part to know that all is well. */
#include "base/cache_eviction.h"

#include "base/arena.h"
#include "base/numbers.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define DIGITS "0123456789abcdef"
#define PARTS 16
#define TEMPORARY_SUFFIX_BYTES 7 /* ".XXXXXX" */
#define BLOCK_BYTES 4096         /* what even a short file takes of a disk */
#define USE_RESOLUTION_SECONDS 3600

typedef struct entry {
    char name[CACHE_NAME_DIGITS + TEMPORARY_SUFFIX_BYTES + 1];
    uint64_t bytes;
    struct timespec used;
} entry;

typedef LIST(entry) entry_list;

static bool is_entry_name(const char *name) {
    if (strspn(name, DIGITS) != CACHE_NAME_DIGITS) {
        return false;
    }
    const char *suffix = name + CACHE_NAME_DIGITS;
    return !*suffix || (*suffix == '.' && strlen(suffix) == TEMPORARY_SUFFIX_BYTES);
}

/* Gives the bytes of those that it has listed. */
static uint64_t list_part(DIR *folder, char digit, entry_list *entries) {
    uint64_t total = 0;
    entries->count = 0;
    rewinddir(folder);
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream
    for (const struct dirent *next; (next = readdir(folder));) {
        struct stat facts;
        if (next->d_name[0] != digit || !is_entry_name(next->d_name) ||
            fstatat(dirfd(folder), next->d_name, &facts, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(facts.st_mode)) {
            continue;
        }
        entry found = {.bytes = ROUND_UP((uint64_t)facts.st_size, BLOCK_BYTES),
                       .used = facts.st_mtim};
        memcpy(found.name, next->d_name, strlen(next->d_name));
        total += LIST_TRY_ADD(*entries, found) ? found.bytes : 0;
    }
    return total;
}

static int oldest_first(const void *first, const void *second) {
    struct timespec a = ((const entry *)first)->used;
    struct timespec b = ((const entry *)second)->used;
    return a.tv_sec != b.tv_sec ? (a.tv_sec > b.tv_sec) - (a.tv_sec < b.tv_sec)
                                : (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

static void trim_part(DIR *folder, char digit, uint64_t most_bytes, entry_list *entries) {
    uint64_t total = list_part(folder, digit, entries);
    if (entries->count > 0) {
        qsort(entries->items, (size_t)entries->count, sizeof(entry), oldest_first);
    }
    for (int i = 0; i < entries->count && total > most_bytes; i++) {
        unlinkat(dirfd(folder), entries->items[i].name, 0);
        total -= entries->items[i].bytes;
    }
}

/* When one part is full, all lose up to a quarter, so that this is seldom needed. */
void cache_evict(const char *folder, const char *added, uint64_t limit_bytes) {
    DIR *open = opendir(folder);
    if (!open) {
        return;
    }
    entry_list entries = {0};
    uint64_t part_bytes = limit_bytes / PARTS;
    bool full = list_part(open, added[0], &entries) > part_bytes;
    for (int part = 0; full && part < PARTS; part++) {
        trim_part(open, DIGITS[part], part_bytes / 4 * 3, &entries);
    }
    free(entries.items);
    closedir(open);
}

/* Many file systems keep no time of access, so the time of change stands in for it. */
void cache_note_use(int descriptor) {
    struct stat facts;
    if (fstat(descriptor, &facts) == 0 && time(NULL) - facts.st_mtime > USE_RESOLUTION_SECONDS) {
        futimens(descriptor, NULL);
    }
}
