/* One vendor's cards, numbered as that vendor's runtime numbers them, which is not as Vulkan does.
 */
#ifndef YOKE_DEVICES_NUMBERING_H
#define YOKE_DEVICES_NUMBERING_H

#include "devices/card_entries.h"
#include "hal/hal.h"
#include "os/host_gpus.h"

typedef struct numbered_card {
    char pci_address[16];            /* or empty */
    char uuid[CARD_UUID_DIGITS + 1]; /* as the vendor's variables spell it; or empty */
    uint32_t model;                  /* 0 if unknown */
    const hal_info *device;          /* the first that stands for it, or NULL */
} numbered_card;

typedef struct numbering {
    uint32_t vendor;
    int count;
    numbered_card cards[HOST_MAX_CARDS];
    const char *doubt; /* why the order may not be the vendor's, with the remedy; or NULL */
    bool narrowed;     /* the vendor has further cards */
    bool parts;        /* these are parts of cards, which only the vendor's own driver offers */
} numbering;

/* Whether the device is a GPU of this vendor. */
bool numbering_is_of(const hal_info *d, uint32_t vendor);

/* All the cards that the process can reach, before any variable applies. `by_address` is whether
 * the user has asked the vendor's runtime for the order of the PCI bus. */
void numbering_of_host(const hal_inventory *inventory, const host_cards *kernel, uint32_t vendor,
                       bool by_address, numbering *result);

/* What the vendor's own OpenCL driver lists. That driver has already applied its variables. */
void numbering_of_driver(const hal_inventory *inventory, const host_cards *kernel, uint32_t vendor,
                         numbering *result);

/* The cards that a variable's list names, in its order. The failure's message continues a sentence
 * that names the variable. */
yk_status numbering_pick(const numbering *from, const char *list, numbering *result,
                         yk_failure *failure);

/* Whether the device stands for this card of the numbering. */
bool numbering_matches(const numbering *n, int card, const hal_info *d);

/* Whether it stands for any of them. */
bool numbering_includes(const numbering *n, const hal_info *d);

#endif
