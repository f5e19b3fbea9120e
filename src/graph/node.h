/* The nodes of a recorded graph, and what an op declares about itself. */
#ifndef YOKE_GRAPH_NODE_H
#define YOKE_GRAPH_NODE_H

#include <yoke/types.h>

#define NODE_MAX_INPUTS 10
#define NODE_MAX_ATTRIBUTES 6

typedef struct graph graph;
typedef struct node node;

/* Each kind's use of a node's attributes is given here. */
typedef enum op_kind {
    OP_INPUT,       /* host data; 0: which; 1: whether each rank has only its own rows */
    OP_STORED,      /* a value that is on the devices already; 0: which */
    OP_SCALAR,      /* a word that may change from step to step; 0: which */
    OP_INDEX,       /* each element's row-major position, modulo 2^32 */
    OP_ELEMENTWISE, /* a formula of its inputs, broadcast to the node's shape */
    OP_RESHAPE,
    OP_PERMUTE,    /* for each axis, the input's that it is */
    OP_SLICE,      /* 0: the axis; 1: the start */
    OP_CONCAT,     /* 0: the axis; then each input's extent along it. A scalar fills its extent. */
    OP_REDUCE,     /* 0: a bit for each reduced axis. These keep an extent of 1, but the first of
                      them holds the components of a result that has several. */
    OP_KERNEL,     /* has a kernel of its own, and attributes to suit it */
    OP_ACCUMULATE, /* the sum of two gradients of a parameter, which stays partial if they are */
    OP_UPDATE,     /* inputs in pairs: a stored value, and what replaces it. An odd last input is a
                      16-bit copy of the first value, and is written too. */
} op_kind;

/* Appends the nodes that give each input's gradient, from the gradient `d` of node `id`. A result
 * may keep the node's shape where the input was broadcast, and is left 0 for no gradient. */
typedef void gradient_rule(graph *g, int id, int d, int *results);

typedef struct op {
    const char *name;
    op_kind kind;
    const char *formula; /* OP_ELEMENTWISE: see term_kind */
    /* OP_KERNEL: such as "mk,kn->mn". A letter is an axis that can be cut, and is summed over if
     * the result lacks it; a dot is an axis that cannot be cut. An axis with a capital letter may
     * also have an extent of 1, and be broadcast. */
    const char *axes;
    const struct op_kernel *kernel; /* OP_REDUCE and OP_KERNEL */
    gradient_rule *gradient;        /* without one, differentiating through the op is an error */
    bool stops_gradient;
    uint8_t sign_inputs; /* as in a term */
    /* For mixed precision. A product (a matmul, a convolution or attention) has a bit for each
     * input that it multiplies. A formula that needs f32's range, such as exp, gives f32. */
    uint32_t factors;
    bool needs_range;
} op;

/* Plans are keyed on the bytes of their nodes, so this has no padding. */
struct node {
    const op *op;
    int64_t dims[YK_MAX_RANK];
    /* The axis that descends from the batch, or -1, and how many samples lie along it. Work is
     * shared among devices along it. It affects speed alone. */
    int64_t batch_rows;
    int32_t batch_axis;
    int32_t rank;
    yk_dtype type;
    int32_t input_count;
    int32_t inputs[NODE_MAX_INPUTS];
    int32_t attributes[NODE_MAX_ATTRIBUTES];

    /* These too affect speed and memory alone. */
    int32_t region;  /* if not 0, backward computes the node again, with the rest of this region */
    int16_t stage;   /* in a pipeline, its device plus one */
    bool backward;   /* a gradient rule made it */
    bool classifies; /* an earlier read found that it gives logits; see plan/rewrite/classes.c */
};

yk_shape node_shape(const node *n);
uint64_t node_bytes(const node *n);
bool node_is_view(const node *n);

/* The axis of a reduction's result that holds its components, or -1 if it has one. */
int node_component_axis(const node *n);

extern const op op_input, op_stored, op_scalar, op_update;

#endif
