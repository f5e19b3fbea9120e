/* An entry is a file named after its key: a checksum, then the data. */
#include "os/disk_cache.h"

#include "base/numbers.h"
#include "os/cache_eviction.h"
#include "os/input.h"
#include "os/output_file.h"
#include "os/system.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define MAX_ENTRY_BYTES (256 * MIB)
#define DEFAULT_LIMIT_BYTES (256 * MIB)

disk_cache_key disk_cache_key_of(const char *const *parts, size_t count) {
    XXH128_hash_t chain[2] = {{0}};
    for (size_t i = 0; i < count; i++) {
        chain[1] = XXH3_128bits(parts[i], strlen(parts[i]));
        chain[0] = XXH3_128bits(chain, sizeof chain);
    }
    return (disk_cache_key){{chain[0].high64, chain[0].low64}};
}

/* Seeded with the key, so that a sound entry under another's name is refused too. */
static uint64_t checksum(disk_cache_key key, const void *data, size_t bytes) {
    return XXH3_64bits_withSeed(data, bytes, key.words[0]);
}

static bool entry_path(disk_cache_key key, const char *suffix, char path[PATH_MAX]) {
    static const char *const homes[2][3][2] = {
        {{"YOKE_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/yoke"}, {"HOME", "/.cache/yoke"}},
        {{"YOKE_PROFILE_DIR", ""}, {"XDG_STATE_HOME", "/yoke"}, {"HOME", "/.local/state/yoke"}}};
    const char *const(*places)[2] = homes[key.in_profile];
    for (size_t i = 0; i < COUNT_OF(homes[0]); i++) {
        const char *folder = system_variable(places[i][0]);
        /* The XDG specification has relative paths ignored. */
        if (folder && (i == 0 || folder[0] == '/')) {
            return snprintf(path, PATH_MAX, "%s%s/%016" PRIx64 "%016" PRIx64 "%s", folder,
                            places[i][1], key.words[0], key.words[1], suffix) < PATH_MAX;
        }
    }
    return false;
}

bool disk_cache_path(disk_cache_key key, char path[PATH_MAX]) {
    return entry_path(key, "", path);
}

static void *read_entry(const input_file *file, disk_cache_key key, size_t *bytes) {
    uint64_t sum;
    if (file->bytes <= sizeof sum || file->bytes > MAX_ENTRY_BYTES ||
        input_file_read(file, 0, &sum, sizeof sum, NULL) != YK_OK) {
        return NULL;
    }
    *bytes = (size_t)file->bytes - sizeof sum;
    void *data = malloc(*bytes);
    if (data && input_file_read(file, sizeof sum, data, *bytes, NULL) == YK_OK &&
        sum == checksum(key, data, *bytes)) {
        return data;
    }
    free(data);
    return NULL;
}

void *disk_cache_load(disk_cache_key key, size_t *bytes) {
    char path[PATH_MAX];
    input_file file = {0};
    bool opened = entry_path(key, "", path) && input_file_open(path, &file, NULL) == YK_OK;
    void *data = opened ? read_entry(&file, key, bytes) : NULL;
    if (data && !key.in_profile) {
        cache_note_use(file.descriptor);
    }
    input_file_close(&file);
    return data;
}

/* A value that is not a whole number of MiB gives the default. */
static uint64_t limit_bytes(void) {
    const char *given = system_variable("YOKE_CACHE_MIB");
    if (!given || given[strspn(given, "0123456789")] != '\0') {
        return DEFAULT_LIMIT_BYTES;
    }
    uint64_t mebibytes = strtoull(given, NULL, 10);
    return MIN(mebibytes, UINT64_MAX / MIB) * MIB;
}

static bool folder_path(disk_cache_key key, char path[PATH_MAX]) {
    char *slash = entry_path(key, "", path) ? strrchr(path, '/') : NULL;
    if (slash) {
        *slash = '\0';
    }
    return slash != NULL;
}

/* Profiles are named like entries, so a folder that holds them too is left alone. */
static void make_room(disk_cache_key added, size_t bytes) {
    char folder[PATH_MAX];
    char profiles[PATH_MAX];
    bool has_profiles = folder_path((disk_cache_key){.in_profile = true}, profiles);
    if (folder_path(added, folder) && !(has_profiles && input_is_same(folder, profiles))) {
        cache_evict(folder, bytes, added.words[1], limit_bytes());
    }
}

/* Nothing is synced: the checksum finds what a crash leaves half written. */
bool disk_cache_store(disk_cache_key key, const void *data, size_t bytes) {
    char path[PATH_MAX];
    char temporary[PATH_MAX];
    if (!entry_path(key, "", path) || !entry_path(key, ".XXXXXX", temporary)) {
        return false;
    }
    output_make_folders_above(path);
    rmdir(path); /* a file cannot be renamed over a folder */
    int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0) {
        return false;
    }
    uint64_t sum = checksum(key, data, bytes);
    bool written =
        write(file, &sum, sizeof sum) == sizeof sum && write(file, data, bytes) == (ssize_t)bytes;
    if (close(file) != 0 || !written || rename(temporary, path) != 0) {
        unlink(temporary);
        return false;
    }
    if (!key.in_profile) {
        make_room(key, sizeof sum + bytes);
    }
    return true;
}
