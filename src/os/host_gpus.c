#include "os/host_gpus.h"

#include "os/system.h"

#include <dirent.h>
#include <errno.h>
#include <grp.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PCI_CLASS_DISPLAY 0x03
#define MAX_ROCM_NODES 256 /* processors and GPUs */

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

/* `access` obeys control groups, and unlike `open` it wakes no GPU. Linux refuses with EPERM for a
 * control group, and with EACCES for a file's permissions. */
static node_access access_to(const char *root, phrase node) {
    char path[PATH_MAX];
    if (!join(path, root, node.text)) {
        return NODE_MISSING;
    }
    if (access(path, R_OK | W_OK) == 0) {
        return NODE_OPEN;
    }
    return errno == EPERM ? NODE_WITHHELD : errno == ENOENT ? NODE_MISSING : NODE_FORBIDDEN;
}

static bool is_nvidias(const host_gpu *gpu) {
    return strcmp(gpu->kernel_driver.text, "nvidia") == 0;
}

/* All of NVIDIA's cards share the node that host_gpu names, but each also has a node of its own. */
static node_access access_to_nvidia_card(const char *root, const host_gpu *gpu) {
    char folder[PATH_MAX];
    uint64_t minor = 0;
    return join(folder, root, phrase_format("proc/driver/nvidia/gpus/%s", gpu->pci_address).text) &&
                   system_read_number(folder, "information", "Device Minor:", &minor)
               ? access_to(root, phrase_format("dev/nvidia%" PRIu64, minor))
               : NODE_MISSING;
}

static void examine_node(const char *root, host_gpu *gpu) {
    char path[PATH_MAX];
    struct stat node;
    if (gpu->node.text[0] && join(path, root, gpu->node.text + 1) && stat(path, &node) == 0) {
        gpu->access = access_to(root, phrase_format("%s", gpu->node.text + 1));
        gpu->node_group = group_name(node.st_gid);
    }
    if (is_nvidias(gpu) && access_to_nvidia_card(root, gpu) == NODE_WITHHELD) {
        gpu->access = NODE_WITHHELD;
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
    gpu->node = is_nvidias(gpu) ? (phrase){"/dev/nvidiactl"} : render_node(folder);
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

static void add_card(host_cards *cards, const char *address, host_card card) {
    if (cards->count < HOST_MAX_CARDS) {
        snprintf(card.pci_address, sizeof card.pci_address, "%.15s", address);
        cards->items[cards->count++] = card;
    }
}

/* ROCm numbers the nodes of the kernel's topology, whose order need not be that of the bus. */
static void add_rocm_node(const char *root, int node, host_cards *cards) {
    char folder[PATH_MAX];
    uint64_t minor = 0;
    if (!join(folder, root, phrase_format("sys/class/kfd/kfd/topology/nodes/%d", node).text) ||
        !system_read_number(folder, "properties", "drm_render_minor ", &minor) ||
        access_to(root, phrase_format("dev/dri/renderD%" PRIu64, minor)) != NODE_OPEN) {
        return;
    }
    uint64_t domain = 0;
    uint64_t place = 0;
    host_card card = {.vendor = PCI_VENDOR_AMD};
    system_read_number(folder, "properties", "domain ", &domain);
    system_read_number(folder, "properties", "location_id ", &place);
    system_read_number(folder, "properties", "unique_id ", &card.unique_id);
    phrase address =
        phrase_format("%04x:%02x:%02x.%x", (unsigned)domain, (unsigned)place >> 8 & 0xff,
                      (unsigned)place >> 3 & 0x1f, (unsigned)place & 7);
    add_card(cards, address.text, card);
}

static bool is_reachable(const char *root, const host_gpu *gpu) {
    return (is_nvidias(gpu) ? access_to_nvidia_card(root, gpu) : gpu->access) == NODE_OPEN;
}

typedef struct search {
    const char *root;
    host_cards *cards;
} search;

static void add_if_reachable(const host_gpu *gpu, void *user) {
    const search *s = user;
    if (!(gpu->vendor == PCI_VENDOR_AMD && s->cards->in_rocm_order) && is_reachable(s->root, gpu)) {
        add_card(s->cards, gpu->pci_address, (host_card){.vendor = gpu->vendor, gpu->model});
    }
}

void host_gpus_reachable(const char *root, host_cards *cards) {
    cards->count = 0;
    for (int node = 0; node < MAX_ROCM_NODES; node++) {
        add_rocm_node(root, node, cards);
    }
    cards->in_rocm_order = cards->count > 0;
    host_gpus_visit(root, add_if_reachable, &(search){root, cards});
}
