/* Cards that a run can be planned for without having them, with their makers' published speeds. */
#ifndef YOKE_DEVICES_CARDS_H
#define YOKE_DEVICES_CARDS_H

#include "hal/hal.h"
#include "plan/plan.h"

/* Peaks, which no kernel quite reaches. Arithmetic is in multiply-adds, of two operations each. */
typedef struct card_rates {
    double bytes_per_second;
    double work_per_second;        /* in f32 */
    double matrix_work_per_second; /* of 16-bit operands with f32 sums; 0 without matrix units */
} card_rates;

typedef struct card {
    const char *key; /* as --imagine takes it */
    card_rates rates;
    hal_info info; /* as its Vulkan driver would list it, but without an index or an id */
} card;

/* The failure lists the keys. */
yk_status card_find(const char *key, size_t length, const card **found, yk_failure *failure);

/* Lists a device for each of some keys, which commas separate. Call hal_inventory_free after a
 * failure too. */
yk_status cards_enumerate(const char *keys, hal_inventory *inventory, yk_failure *failure);

/* Of a device that cards_enumerate has listed, or NULL for a real one. */
const card_rates *card_rates_of(const char *id);

/* The time of a kernel's multiply-adds if it is a matmul, a convolution or attention, and otherwise
 * 0. The work of other kernels is an estimate for the schedule, and no count of their arithmetic.
 */
double card_product_seconds(const card_rates *rates, const command *kernel);

#endif
