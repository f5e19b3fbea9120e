#include "os/system.h"

#include "base/numbers.h"

#include <dlfcn.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where each version of control groups keeps its memory figures. */
typedef struct group_layout {
    const char *controller; /* as /proc/self/cgroup gives it */
    const char *mount;
    const char *limit;
    const char *usage;
    const char *cached[2]; /* keys in memory.stat */
} group_layout;

static const group_layout group_layouts[] = {
    {"::", "/sys/fs/cgroup", "memory.max", "memory.current", {"active_file ", "inactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}},
};

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length < (int)sizeof path ? fopen(path, "re") : NULL;
}

bool system_read_number(const char *folder, const char *name, const char *key, uint64_t *number) {
    FILE *file = open_in(folder, name);
    if (!file) {
        return false;
    }
    bool found = false;
    char line[256];
    while (!found && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) == 0) {
            char *start = line + strlen(key);
            char *end;
            uint64_t value = strtoull(start, &end, 0);
            found = end != start;
            *number = found ? value : *number;
        }
    }
    fclose(file);
    return found;
}

static void apply_group_limit(const group_layout *layout, const char *folder, uint64_t *total,
                              uint64_t *available) {
    uint64_t limit = 0;
    if (!system_read_number(folder, layout->limit, "", &limit)) {
        return;
    }
    uint64_t usage = 0;
    system_read_number(folder, layout->usage, "", &usage);
    /* Cached files count as usage, but give way. */
    for (size_t i = 0; i < COUNT_OF(layout->cached); i++) {
        uint64_t cached = 0;
        system_read_number(folder, "memory.stat", layout->cached[i], &cached);
        usage -= MIN(usage, cached);
    }
    *total = MIN(*total, limit);
    *available = MIN(*available, limit - MIN(limit, usage));
}

/* The limits of a group's ancestors hold too. In a container only the mount's top exists. */
static void apply_group_limits(const char *root, const group_layout *layout, char *group,
                               uint64_t *total, uint64_t *available) {
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        *end = '\0';
        char folder[PATH_MAX];
        if (snprintf(folder, sizeof folder, "%s%s%s", root, layout->mount, group) < PATH_MAX) {
            apply_group_limit(layout, folder, total, available);
        }
    }
}

void system_memory_under(const char *root, uint64_t *total, uint64_t *available) {
    uint64_t total_kib = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / KIB;
    system_read_number(root, "proc/meminfo", "MemTotal:", &total_kib);
    uint64_t available_kib = total_kib;
    system_read_number(root, "proc/meminfo", "MemAvailable:", &available_kib);
    *total = total_kib * KIB;
    *available = available_kib * KIB;

    FILE *groups = open_in(root, "proc/self/cgroup");
    if (!groups) {
        return;
    }
    char line[1024];
    while (fgets(line, sizeof line, groups)) {
        char *rest = line + strcspn(line, ":");
        for (size_t i = 0; i < COUNT_OF(group_layouts); i++) {
            size_t length = strlen(group_layouts[i].controller);
            if (strncmp(rest, group_layouts[i].controller, length) == 0) {
                apply_group_limits(root, &group_layouts[i], rest + length, total, available);
            }
        }
    }
    fclose(groups);
}

void system_memory(uint64_t *total, uint64_t *available) {
    system_memory_under("", total, available);
}

uint32_t system_cores(void) {
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    return (uint32_t)MAX(cores, 1);
}

const char *system_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

phrase system_library_stamp(void (*function)(void)) {
    void *address;
    memcpy(&address, &function, sizeof address);
    Dl_info library;
    struct stat file;
    if (!dladdr(address, &library) || stat(library.dli_fname, &file) != 0) {
        return phrase_format("unknown");
    }
    return phrase_format("%lld bytes of %lld", (long long)file.st_size, (long long)file.st_mtime);
}
