/* How a value that outlives a plan lies on the devices. */
#ifndef YOKE_PLAN_LAYOUT_H
#define YOKE_PLAN_LAYOUT_H

#include "base/arena.h"
#include "base/box.h"
#include "kernels/axis_order.h"
#include "kernels/reduce.h"
#include "plan/device_set.h"
#include "plan/machine.h"

/* A box of a tensor on one device. */
typedef struct block {
    int64_t device;
    box box;
} block;

typedef enum completeness {
    COMPLETE,
    PARTIAL_ON_EACH,   /* each device's blocks merge into the value */
    PARTIAL_IN_SHARES, /* each device's blocks merge into its share of the value */
    PARTIAL_OVER_ALL,  /* all devices' blocks together merge into the value */
} completeness;

/* Whether blocks hold a value or parts of it, and how parts merge. */
typedef struct merging {
    completeness completeness;
    reduce_kind kind;
    int component_axis; /* or -1 */
} merging;

/* A layout that starts as zeros is not divided. */
enum { NOT_DIVIDED, DIVIDED_ALONG_FIRST_AXIS }; /* the later axes follow */

typedef struct layout {
    LIST(block) blocks; /* each dense, in a storage of its own */
    LIST(block) shards; /* of a parameter: the device that updates each part; a copy has none */
    merging merging;
    int divided;      /* see layout_divided_axis */
    axis_order order; /* of the blocks on GPUs: row-major, but for kept reads and weights' copies */
    bool owners_only; /* of a weight whose replicas exist only in its 16-bit copy */
} layout;

/* The axis along which the devices hold different parts, or -1. */
int layout_divided_axis(const layout *l);
void layout_set_divided_axis(layout *l, int axis);

bool layout_has_same_blocks(const layout *a, const layout *b);

/* How many elements of the tensor a block's storage has before the block's own. That of an NF4
 * value starts where one of its blocks of 64 does. */
uint32_t layout_lead(const box *b, yk_shape shape, yk_dtype type);

/* All of the following give false for lack of memory. Their results need layout_free in either
 * case. */

/* A parameter: on every device, in consecutive tiles that fit a binding. */
bool layout_replicated(layout *l, const machine *m, yk_shape shape, yk_dtype type);

/* A parameter whose rows are divided among the devices by their shares. Each owns its part. */
bool layout_split(layout *l, const machine *m, yk_shape shape, yk_dtype type);

/* A kept tensor whose first axis holds `rows` samples, of which each device has its share. */
bool layout_by_samples(layout *l, const machine *m, yk_shape shape, yk_dtype type, int64_t rows);

/* A parameter that one device holds and owns. The devices in `replicas` hold it too. */
bool layout_at_home(layout *l, const machine *m, int device, const device_set *replicas,
                    yk_shape shape, yk_dtype type);

/* Gives each part of a replicated parameter to the device that owns the least for its share so far,
 * and counts it in `owned`, in elements. */
bool layout_choose_owners(layout *l, const machine *m, double *owned);

/* State that only a parameter's owners need. */
bool layout_on_owners(layout *l, const layout *parameter);

/* A replicated parameter without its replicas: each shard is a block on its owner. */
bool layout_without_replicas(layout *l, const layout *replicated);

/* The reverse of that. */
bool layout_with_replicas(layout *l, const layout *on_owners, const machine *m, yk_shape shape,
                          yk_dtype type);

void layout_free(layout *l);

#endif
