/* The kernels of one device's plan: their list, and what they cost. The plan is that of the program
 * that was last extracted. */
#ifndef YOKE_INSPECT_KERNELS_H
#define YOKE_INSPECT_KERNELS_H

#include "devices/cards.h"
#include "plan/plan.h"

typedef struct kernel_totals {
    int kernels;
    int matrix_kernels;
    int barriers; /* kernels that wait for those before them */
    uint64_t bytes;

    /* At a card's published rates. The floor takes the longer of the other two between each barrier
     * and the next, since the kernels there may overlap. */
    double memory_seconds;
    double product_seconds; /* of matmuls, convolutions and attention */
    double floor_seconds;
} kernel_totals;

/* The times are 0 if `rates` is NULL. */
kernel_totals kernels_total(const device_plan *own, const card_rates *rates);

/* Writes a line of JSON for each kernel of the first device. docs/command.md lists the fields.
 */
yk_status kernels_write(const yk_context *yk, const plan *p, const char *path, yk_failure *failure);

#endif
