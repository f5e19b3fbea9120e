/* Why a 16-bit run does not get its card's matrix units, and what to do about it. */
#ifndef YOKE_DEVICES_MATRIX_ADVICE_H
#define YOKE_DEVICES_MATRIX_ADVICE_H

#include "hal/hal.h"

/* Adds the cause and the remedy to `words`. It adds nothing in f32, for a device of the inventory
 * that has matrices for the precision, or for one whose card is not known to have matrix units. */
void matrix_advice(const hal_inventory *inventory, const hal_info *info, yk_dtype precision,
                   text *words);

#endif
