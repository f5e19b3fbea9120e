/* Reading the lists of cards in CUDA_VISIBLE_DEVICES and the variables like it. */
#ifndef YOKE_DEVICES_CARD_ENTRIES_H
#define YOKE_DEVICES_CARD_ENTRIES_H

#include <stdbool.h>

#define CARD_UUID_DIGITS 32

typedef enum card_entry_kind {
    CARD_ENTRY_INVALID,
    CARD_ENTRY_INDEX,      /* "2" */
    CARD_ENTRY_UUID,       /* "GPU-8932f937", which may be only the start of a UUID */
    CARD_ENTRY_MIG,        /* "MIG-...", a part of an NVIDIA card */
    CARD_ENTRY_SUB_DEVICE, /* "2.1", a part of an Intel card */
} card_entry_kind;

typedef struct card_entry {
    card_entry_kind kind;
    int index;                         /* of the card, for an index or a sub-device */
    char digits[CARD_UUID_DIGITS + 1]; /* of a UUID, in lower case and without its dashes */
    char text[48];                     /* the entry's start, for messages */
} card_entry;

/* Reads the entry at *list, and moves *list past it. Returns false at the end of the list. As in
 * CUDA and ROCm, a negative number ends the list. So does Slurm's word for no card, NoDevFiles. */
bool card_entries_next(const char **list, card_entry *entry);

#endif
