/* The nodes of a recorded graph, and what an op declares about itself. */
#ifndef YOKE_GRAPH_NODE_H
#define YOKE_GRAPH_NODE_H

#include <yoke/types.h>

#define NODE_MAX_INPUTS 10
#define NODE_MAX_ATTRIBUTES 6

typedef struct graph graph;
typedef struct node node;

typedef enum op_kind {
    OP_INPUT,       /* host data */
    OP_STORED,      /* a value that is on the devices already */
    OP_SCALAR,      /* a word that may change from step to step */
    OP_INDEX,       /* each element's row-major position, modulo 2^32 */
    OP_ELEMENTWISE, /* a formula of its inputs, broadcast to the node's shape */
    OP_RESHAPE,
    OP_PERMUTE,
    OP_SLICE,
    OP_CONCAT, /* an input that is a scalar fills its extent */
    OP_REDUCE, /* The reduced axes keep an extent of 1, but the first of them holds the components
                  of a result that has several. */
    OP_KERNEL, /* has a kernel of its own */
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
    /* OP_KERNEL: a bit for each input that it reads in any storage, at no further cost in memory.
     */
    uint8_t reads_stored;
} op;

/* What a node needs beside its inputs and its shape. Its op decides which member holds. Plans are
 * keyed on all the bytes, and C leaves the rest of a union open when a short member initialises it.
 * So start from {0} and assign, or use the functions below. */
typedef union node_attributes {
    int32_t words[NODE_MAX_ATTRIBUTES]; /* OP_KERNEL: the op's own file names their places */
    struct {
        int32_t index;         /* among the inputs, the stored values or the scalars */
        int32_t has_own_rows;  /* OP_INPUT: each rank has read only its own rows */
        int32_t is_stale_copy; /* OP_STORED: the program first fills it from the leaf before it */
    } leaf;
    int32_t order[YK_MAX_RANK]; /* OP_PERMUTE: for each axis, the input's axis that it is */
    struct {
        int32_t axis;
        int32_t start;
    } slice;
    struct {
        int32_t axis;
        int32_t extents[NODE_MAX_ATTRIBUTES - 1]; /* of each input along that axis */
    } concat;
    int32_t reduced_axes; /* a bit for each: of OP_REDUCE, and of the formulas that finish one */
    struct {
        int32_t transposed[2]; /* a matmul: whether each operand is stored transposed */
        /* A bit for each operand that a 16-bit run reads in another narrow type than its own.
         * Matrix units may round it to theirs. */
        int32_t roundable;
    };
    int32_t groups;        /* batch norm in groups of samples: their number */
    int32_t rounds_factor; /* a cast: it only rounds the operand of a product */
} node_attributes;

node_attributes attributes_of_leaf(int index);
node_attributes attributes_of_reduction(int32_t reduced_axes);

enum { STAGE_NONE, STAGE_FIRST }; /* for a node's `stage` */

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
    node_attributes attributes;

    /* These too affect speed and memory alone. */
    int32_t region;  /* if not 0, backward computes the node again, with the rest of this region */
    int16_t stage;   /* in a pipeline, STAGE_FIRST plus its device; else STAGE_NONE */
    bool backward;   /* a gradient rule made it */
    bool classifies; /* an earlier read found that it gives logits; see plan/rewrite/classes.c */
};

yk_shape node_shape(const node *n);
uint64_t node_bytes(const node *n);
bool node_is_view(const node *n);

/* The axis of a reduction's result that holds its components, or -1 if it has one. */
int node_component_axis(const node *n);

extern const op op_input, op_stored, op_scalar, op_update;

/* The stored word by which the devices choose the scalars' alternatives; see runtime/verdict.h. */
extern const op op_verdict;

#endif
