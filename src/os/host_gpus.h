/* The GPUs on the PCI bus as the kernel shows them, whether or not a driver offers them. */
#ifndef YOKE_OS_HOST_GPUS_H
#define YOKE_OS_HOST_GPUS_H

#include "base/text.h"

enum { PCI_VENDOR_AMD = 0x1002, PCI_VENDOR_NVIDIA = 0x10de, PCI_VENDOR_INTEL = 0x8086 };

typedef enum node_access {
    NODE_MISSING,
    NODE_FORBIDDEN, /* by the file's permissions */
    NODE_WITHHELD,  /* by the process's control group */
    NODE_OPEN,
} node_access;

typedef struct host_gpu {
    const char *pci_address;
    uint32_t vendor;
    uint32_t model;
    phrase kernel_driver; /* empty if none is bound */
    phrase node;          /* the file through which drivers reach it; empty if it has none */
    node_access access;   /* of this process to the node; withheld also if only the card is */
    phrase node_group;
} host_gpu;

/* Calls `visit` for each display-class device, in the order of addresses. `root` holds /sys and
 * /dev: it is empty for this host. */
void host_gpus_visit(const char *root, void (*visit)(const host_gpu *gpu, void *user), void *user);

#define HOST_MAX_CARDS 128

typedef struct host_card {
    char pci_address[16];
    uint32_t vendor;
    uint32_t model;     /* 0 if unknown */
    uint64_t unique_id; /* what ROCm calls its UUID; 0 if it has none */
} host_card;

/* The GPUs whose own device files this process may open. A vendor's runtime counts only these, so
 * a card that a control group or a container withholds has no index. */
typedef struct host_cards {
    int count;
    host_card items[HOST_MAX_CARDS];
    bool in_rocm_order; /* AMD's cards are those that ROCm counts, and in its order */
} host_cards;

void host_gpus_reachable(const char *root, host_cards *cards);

#endif
