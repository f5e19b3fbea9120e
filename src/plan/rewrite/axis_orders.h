/* Chooses the order in which each value's axes lie in a GPU's memory: channels-last between
 * convolutions, and whatever makes a transposition followed by a reshape free.
 *
 * No result depends on the choice. A kernel that finds an operand in an order that it cannot take
 * gets a copy. */
#ifndef YOKE_PLAN_REWRITE_AXIS_ORDERS_H
#define YOKE_PLAN_REWRITE_AXIS_ORDERS_H

#include "plan/program.h"

/* Gives an order for each node of the program. A view's is that of its strides. */
const axis_order *choose_axis_orders(const program *p, const kernel_target *target, arena *memory);

#endif
