/* Placement, which decides where the work and the parameters go, and trades time for memory. These
 * options change a result only by rounding. docs/large-models.md describes the techniques. */
#ifndef YOKE_PLACEMENT_H
#define YOKE_PLACEMENT_H

#include <yoke/types.h>

typedef enum yk_placement {
    /* Data parallelism, in which the devices divide the batch. Yoke splits a trained parameter by
     * rows among the devices (tensor parallelism) if that saves traffic, or if the parameter would
     * not fit otherwise. For example, it splits a large classifier by its classes. Every device has
     * a full copy of each other parameter, frozen weights included. If a step does not fit like
     * this, Yoke may make a pipeline instead, and a notice says so. */
    YK_PLACE_DATA = 0,
    /* Pipeline parallelism, in which each device holds some of the layers, and micro-batches flow
     * from one device to the next. Each device that reads a frozen weight holds it. */
    YK_PLACE_PIPELINE = 1,
    /* Yoke times the first training step in each placement that fits, without changing any state,
     * and reports the times in a notice. It keeps the fastest placement, and stores that choice in
     * the user's profile. */
    YK_PLACE_AUTO = 2,
    /* As YK_PLACE_DATA, but Yoke never makes a pipeline. It splits frozen weights that do not fit.
     */
    YK_PLACE_DATA_ONLY = 3,
} yk_placement;

/* The largest value of yk_placement_options.micro_batches. */
#define YK_MAX_MICRO_BATCHES 1024

/* The options of yk_set_placement. The strings are filters (see parameters.h), and Yoke copies
 * them. If a term of a filter matches nothing, every training step fails until you correct it.
 *
 * If a step does not fit in the devices' total memory, or in yk_options.max_memory_bytes, Yoke
 * chooses a pipeline, micro-batches and recomputing as far as needed. It changes only options that
 * you have left at their defaults. A notice says what it chose, and checkpoints keep the choice. */
typedef struct yk_placement_options {
    size_t size;
    yk_placement kind; /* default: YK_PLACE_DATA */
    /* Gradient accumulation. Yoke runs each batch in this many parts, one after the other, and then
     * makes one update. A training step with several micro-batches refuses batch norm over the
     * whole batch, so give batch norm a group size. The default is 1. In a pipeline the default is
     * 4 for each device, unless the model has batch norm over the whole batch. Yoke raises the
     * default if memory is short. */
    int32_t micro_batches;
    /* For a pipeline, a filter for the parameters of each stage, with "|" between the stages, as in
     * "encoder|decoder,head". There must be at least as many stages as devices. If there are more,
     * some stages share a device. A parameter that no filter selects goes on the same stage as the
     * parameter before it. By default, each stage gets consecutive layers with about the same
     * amount of work. */
    const char *stages;
    /* `split` selects parameters that must be split among the devices, and `replicate` selects
     * parameters that must not be split. Neither can be combined with a pipeline. By default, Yoke
     * decides for every parameter. */
    const char *split;
    const char *replicate;
    /* Activation checkpointing. Yoke discards the activations inside the scopes that this filter
     * selects, and computes them again in the backward pass. Each outermost scope that matches is
     * recomputed as one region, so "layer*" makes a region of each of a ResNet's layers. Default:
     * none, or the model's repeated blocks if memory is short. */
    const char *recompute;
} yk_placement_options;

/* Sets the placement for later steps. You can call it between any two steps. Each parameter moves,
 * together with its optimizer state, when a step next uses it. A call that is refused changes
 * nothing. */
YK_API yk_status yk_set_placement(yk_context *yk, const yk_placement_options *options);

#endif
