/* The order in which a tensor's axes lie in memory. Shapes, boxes and views always list the axes as
 * the API has them, such as [N, C, H, W]; an order only changes the strides. */
#ifndef YOKE_KERNELS_AXIS_ORDER_H
#define YOKE_KERNELS_AXIS_ORDER_H

#include "kernels/fused.h"

/* All zeros is row-major order without padding. */
typedef struct axis_order {
    /* Counting places from the outermost, place i has the axis i + shift[i]. */
    int8_t shift[YK_MAX_RANK];
    /* The innermost axis takes up its padded_extent, so that every row starts an aligned run. The
     * padding holds anything. */
    bool padded;
} axis_order;

/* Whether the target's kernels are written for GPUs, which gain from orders other than row-major.
 */
bool axis_orders_suit(const kernel_target *target);

/* A multiple of 8, or else 4. */
uint32_t padded_extent(uint32_t extent);

int axis_order_axis(const axis_order *order, int place);
int axis_order_place(const axis_order *order, int axis);
bool axis_order_is_row_major(const axis_order *order);

/* Row-major, but with `count` axes from `first` on moved to the end. Moving axis 1 of a batch of
 * pictures gives channels-last. */
axis_order axis_order_moving_last(int rank, int first, int count);

/* The order of a view's strides. An axis of extent 1 or stride 0 keeps its row-major place. */
axis_order axis_order_of(const view *v, int rank, const uint32_t *extent);

/* A view of a whole storage, and the elements that this storage needs. */
view view_in_order(int storage, yk_dtype type, int rank, const uint32_t *extent,
                   const axis_order *order, uint64_t *elements);

/* The greatest of 8, 4 and 1 that divides all the numbers that were or-ed into `steps`. */
uint32_t aligned_run(uint32_t steps);

/* The longest run, of 8, 4 or 1 neighbours along an axis, that starts at an aligned address
 * wherever its index is a multiple of its length. A run that starts inside the view may be loaded
 * whole, because storages are padded. */
uint32_t view_aligned_run(const view *v, int rank, const uint32_t *extent, int axis);

/* Rearranges the axes after the first `lead` into their places. */
void fused_reorder(fused *work, int lead, const axis_order *order);

#endif
