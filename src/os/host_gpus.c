#include "os/host_gpus.h"

#include "os/system.h"

#include <dirent.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PCI_CLASS_DISPLAY 0x03

static bool join(char path[PATH_MAX], const char *start, const char *rest) {
    return snprintf(path, PATH_MAX, "%s/%s", start, rest) < PATH_MAX;
}

static phrase kernel_driver(const char *folder) {
    char path[PATH_MAX];
    char target[PATH_MAX] = "";
    if (!join(path, folder, "driver") || readlink(path, target, sizeof target - 1) < 0) {
        return (phrase){""};
    }
    const char *slash = strrchr(target, '/');
    return phrase_format("%s", slash ? slash + 1 : target);
}

static phrase render_node(const char *folder) {
    phrase node = {""};
    char path[PATH_MAX];
    DIR *nodes = join(path, folder, "drm") ? opendir(path) : NULL;
    if (nodes) {
        for (const struct dirent *entry; (entry = readdir(nodes));) {
            if (strncmp(entry->d_name, "renderD", strlen("renderD")) == 0) {
                node = phrase_format("/dev/dri/%s", entry->d_name);
            }
        }
        closedir(nodes);
    }
    return node;
}

static phrase group_name(gid_t id) {
    char strings[16384];
    struct group entry;
    struct group *found = NULL;
    getgrgid_r(id, &entry, strings, sizeof strings, &found);
    return found ? phrase_format("%s", found->gr_name) : phrase_format("%u", (unsigned)id);
}

static void examine_node(const char *root, host_gpu *gpu) {
    char path[PATH_MAX];
    struct stat node;
    if (gpu->node.text[0] && join(path, root, gpu->node.text + 1) && stat(path, &node) == 0) {
        gpu->access = access(path, R_OK | W_OK) == 0 ? NODE_OPEN : NODE_FORBIDDEN;
        gpu->node_group = group_name(node.st_gid);
    }
}

static bool examine(const char *root, const char *folder, host_gpu *gpu) {
    uint64_t kind = 0;
    uint64_t vendor = 0;
    uint64_t model = 0;
    if (!system_read_number(folder, "class", "", &kind) || kind >> 16 != PCI_CLASS_DISPLAY) {
        return false;
    }
    system_read_number(folder, "vendor", "", &vendor);
    system_read_number(folder, "device", "", &model);
    gpu->vendor = (uint32_t)vendor;
    gpu->model = (uint32_t)model;
    gpu->kernel_driver = kernel_driver(folder);
    gpu->node = strcmp(gpu->kernel_driver.text, "nvidia") == 0 ? (phrase){"/dev/nvidiactl"}
                                                               : render_node(folder);
    examine_node(root, gpu);
    return true;
}

void host_gpus_visit(const char *root, void (*visit)(const host_gpu *gpu, void *user), void *user) {
    char bus[PATH_MAX];
    struct dirent **entries = NULL;
    int count =
        join(bus, root, "sys/bus/pci/devices") ? scandir(bus, &entries, NULL, alphasort) : 0;
    for (int i = 0; i < count; i++) {
        char folder[PATH_MAX];
        host_gpu gpu = {.pci_address = entries[i]->d_name};
        if (join(folder, bus, gpu.pci_address) && examine(root, folder, &gpu)) {
            visit(&gpu, user);
        }
        free(entries[i]);
    }
    free(entries);
}
