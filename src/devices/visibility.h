/* Keeping the default choice to the cards that the job was given. Schedulers and users give a job
 * its cards in CUDA_VISIBLE_DEVICES and the variables like it, which Vulkan's drivers ignore. */
#ifndef YOKE_DEVICES_VISIBILITY_H
#define YOKE_DEVICES_VISIBILITY_H

#include "devices/selection.h"
#include "os/host_gpus.h"

typedef enum card_variable {
    VARIABLE_CUDA,
    VARIABLE_ROCR,
    VARIABLE_HIP,
    VARIABLE_ORDINAL,
    VARIABLE_ZE,
    VARIABLE_CUDA_ORDER, /* this and the next only change the order of the cards */
    VARIABLE_ZE_ORDER,
    VARIABLE_COUNT
} card_variable;

extern const char *const card_variable_names[VARIABLE_COUNT];

/* All that the choice depends on, besides the inventory. */
typedef struct visible_host {
    const char *variables[VARIABLE_COUNT]; /* NULL if not set, which differs from empty */
    host_cards cards;
} visible_host;

/* The strings are the environment's. */
void visibility_read_host(visible_host *host);

/* Fills in hal_info.hidden, and makes the default choice among the other devices. If a variable
 * that matters cannot be matched to cards, it fails with YK_ERROR_ARGUMENT and chooses nothing.
 *
 * If the variables are why the choice fell back to a CPU driver, `notice` gets a clause that says
 * so. If one is set, but a chosen GPU is of a vendor for which none is set, it gets a warning. */
yk_status visibility_choose(hal_inventory *inventory, const visible_host *host, selection *result,
                            text *notice, yk_failure *failure);

#endif
