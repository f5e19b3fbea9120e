/* Where work and parameters go, and trading time for memory. None of it changes a result, but for
 * rounding. */
#ifndef YOKE_PLACEMENT_H
#define YOKE_PLACEMENT_H

#include <yoke/types.h>

typedef enum yk_placement {
    /* The devices share the batch. A parameter is split among them by rows, such as a classifier by
     * classes, where that saves traffic or is needed to fit; the others are replicated. */
    YK_PLACE_DATA = 0,
    /* Each device holds some of the layers, and micro-batches flow through them. */
    YK_PLACE_PIPELINE = 1,
    /* The first step that trains is timed in each placement that fits, without changing any state.
     * A notice gives the times. The fastest is kept, also in the user's profile. */
    YK_PLACE_AUTO = 2,
} yk_placement;

#define YK_MAX_MICRO_BATCHES 1024

/* The strings are name filters (see parameters.h), and are copied. While a term matches nothing,
 * every step that trains fails. */
typedef struct yk_placement_options {
    size_t size;
    yk_placement kind;
    /* Runs each batch in this many parts, one after the other, with one update. Training refuses
     * more than one with batch norm over the whole batch; give that a group size. Default: 1, but 4
     * for each device in a pipeline. */
    int32_t micro_batches;
    /* For a pipeline, the parameters of each stage, with bars between: "encoder|decoder,head".
     * There must be a stage for each device, and further ones share devices. A parameter that none
     * picks stays with the one before it. Default: consecutive layers, balanced by their work. */
    const char *stages;
    /* Outside a pipeline, parameters that must be split, and those that must not. Default: none. */
    const char *split;
    const char *replicate;
    /* Scopes whose inner values backward computes again, instead of keeping them. Each outermost
     * scope that matches is one region: "layer*" gives one for each. Default: none. */
    const char *recompute;
} yk_placement_options;

/* For use between steps, at any time. Parameters move, with their optimizers' state, when a step
 * next uses them. A refused call changes nothing. */
YK_API yk_status yk_set_placement(yk_context *yk, const yk_placement_options *options);

#endif
