/* Chooses the form of a convolution: depthwise, channels-last or in planes. */
#include "kernels/convolution.h"

#include "base/numbers.h"
#include "kernels/convolution_window.h"
#include "kernels/depthwise.h"

/* A group with no more channels than this would fill too little of any tile. */
#define MAX_THIN_CHANNELS 4

double convolution_work(const convolution_problem *problem) {
    const window *w = &problem->window;
    return (double)problem->batch * MAX(problem->groups, 1) * problem->in_channels *
           problem->out_channels * w->output[0] * w->output[1] * pair_area(w->size);
}

/* All three directions get the same answer, so that they share their operands. */
bool convolution_is_channels_last(const kernel_target *target, const convolution_problem *problem) {
    bool thin = problem->groups > 1 &&
                MIN(problem->in_channels, problem->out_channels) <= MAX_THIN_CHANNELS;
    return axis_orders_suit(target) && (!thin || depthwise_suits(target, problem));
}

axis_order convolution_order(const kernel_target *target, const convolution_problem *problem,
                             convolution_tensor tensor) {
    if (!convolution_is_channels_last(target, problem)) {
        return (axis_order){0};
    }
    bool gives_weight = problem->direction == CONVOLUTION_WEIGHT_GRADIENT;
    bool of_weight = tensor == (gives_weight ? CONVOLUTION_RESULT : CONVOLUTION_SECOND);
    int rank = problem->groups ? 5 : 4;
    if (depthwise_suits(target, problem)) {
        return axis_order_moving_last(rank, of_weight ? 0 : 1, 1);
    }
    axis_order order = of_weight ? axis_order_moving_last(rank, rank - 3, 1)
                                 : axis_order_moving_last(rank, 1, rank - 3);
    order.padded = tensor != CONVOLUTION_RESULT;
    return order;
}

uint32_t convolution_parts(const kernel_target *target, const convolution_problem *problem) {
    if (depthwise_suits(target, problem)) {
        return depthwise_parts(target, problem);
    }
    bool channels_last = convolution_is_channels_last(target, problem);
    product_size size =
        (channels_last ? convolution_channels_size : convolution_planes_size)(problem);
    return product_choose(target, size).parts;
}

bool convolution_launch(const kernel_target *target, const convolution_problem *problem,
                        const view *first, const view *second, const fused *result, launch *built) {
    bool gives_weight = problem->direction == CONVOLUTION_WEIGHT_GRADIENT;
    if (depthwise_suits(target, problem) && (gives_weight || result->extent[0] == 1)) {
        return !result->columns && depthwise_launch(target, problem, first, second, result, built);
    }
    return convolution_is_channels_last(target, problem)
               ? convolution_channels_launch(target, problem, first, second, result, built)
               : convolution_planes_launch(target, problem, first, second, result, built);
}
