/* Listing a large folder after every store would be slow, and processes share no count of its
 * bytes. So each store lists it with a chance that grows with the entry's size, and trimming starts
 * so far below the limit that some store is all but certain to do so in time. */
#include "os/cache_eviction.h"

#include "base/arena.h"
#include "base/numbers.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define NAME_DIGITS 32
#define DIGITS "0123456789abcdef"
#define LISTINGS_WHILE_IT_FILLS 2048
#define TEMPORARY_SUFFIX_BYTES 7 /* ".XXXXXX" */
#define BLOCK_BYTES 4096         /* what even a short file takes of a disk */
#define USE_RESOLUTION_SECONDS 3600

typedef struct entry {
    char name[NAME_DIGITS + TEMPORARY_SUFFIX_BYTES + 1];
    uint64_t bytes;
    struct timespec used;
} entry;

typedef LIST(entry) entry_list;

static bool is_entry_name(const char *name) {
    if (strspn(name, DIGITS) != NAME_DIGITS) {
        return false;
    }
    const char *suffix = name + NAME_DIGITS;
    return !*suffix || (*suffix == '.' && strlen(suffix) == TEMPORARY_SUFFIX_BYTES);
}

/* Gives the bytes of those that it has listed. */
static uint64_t list_entries(DIR *folder, entry_list *entries) {
    uint64_t total = 0;
    for (const struct dirent *next; (next = readdir(folder));) {
        struct stat facts;
        if (!is_entry_name(next->d_name) ||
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

/* From seven eighths of the limit down to three quarters, so that this is seldom needed. */
static void trim(DIR *folder, uint64_t limit_bytes) {
    entry_list entries = {0};
    uint64_t total = list_entries(folder, &entries);
    if (entries.count > 0 && total > limit_bytes / 8 * 7) {
        qsort(entries.items, (size_t)entries.count, sizeof(entry), oldest_first);
        for (int i = 0; i < entries.count && total > limit_bytes / 4 * 3; i++) {
            unlinkat(dirfd(folder), entries.items[i].name, 0);
            total -= entries.items[i].bytes;
        }
    }
    free(entries.items);
}

void cache_evict(const char *folder, uint64_t added_bytes, uint64_t hash, uint64_t limit_bytes) {
    uint64_t interval = MAX(limit_bytes / LISTINGS_WHILE_IT_FILLS, 1);
    DIR *open = hash % interval < ROUND_UP(added_bytes, BLOCK_BYTES) ? opendir(folder) : NULL;
    if (open) {
        trim(open, limit_bytes);
        closedir(open);
    }
}

/* Many file systems keep no time of access, so the time of change stands in for it. */
void cache_note_use(int descriptor) {
    struct stat facts;
    if (fstat(descriptor, &facts) == 0 && time(NULL) - facts.st_mtime > USE_RESOLUTION_SECONDS) {
        futimens(descriptor, NULL);
    }
}
