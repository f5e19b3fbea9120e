/* The graph of the step that is being recorded.
 *
 * The first error sticks, and every node made after it is NO_NODE. That is a real node, a scalar,
 * so code that builds on the result of another call needs no check. */
#ifndef YOKE_GRAPH_GRAPH_H
#define YOKE_GRAPH_GRAPH_H

#include "base/arena.h"
#include "base/name_rules.h"
#include "base/text.h"
#include "graph/node.h"

#define NO_NODE 0
#define GRAPH_PAGE_NODES 256
#define GRAPH_MAX_NAME 512 /* bytes of a name with its scopes, and the terminator */
#define GRAPH_MAX_SCOPES 64

/* Where an f32 node takes its precision from in a mixed-precision run. Ops only state this, and
 * plan/rewrite/precision.h decides. Views and products need no rule. */
typedef enum precision_rule {
    PRECISION_FULL,        /* it stays f32, as the values inside an op do */
    PRECISION_TRUTH,       /* it stays f32, but holds only 0 and 1, and so widens nothing */
    PRECISION_OF_OPERANDS, /* the widest of its inputs' */
    PRECISION_LIKE,        /* that of the node `like` */
    PRECISION_AT_MOST,     /* the narrower of its input's and that of the node `like` */
} precision_rule;

/* A node, with what only recording needs to know. */
typedef struct record {
    node node;
    bool needs_gradient;
    bool has_handle; /* the caller may still use it */
    bool updated;    /* a parameter that the step has updated, which may not be used again */
    bool in_f32_scope;
    yk_dtype held; /* the narrower type in which an f32 parameter is stored, or YK_F32 */
    precision_rule precision;
    int like;       /* see precision_rule */
    int retained;   /* after a read computed it: which stored value, plus one */
    int origin;     /* the node whose gradient it helps to compute, or NO_NODE */
    int scope;      /* see graph_scope */
    uint32_t visit; /* these two are for walks over the graph */
    int renumbered;
} record;

typedef struct host_input {
    void *data;
    size_t capacity;
} host_input;

/* A step runs only if these labels are below `classes`, or ignored. */
typedef struct label_check {
    int node;
    int64_t classes;
    const char *call; /* for indices, of which none is ignored; NULL for cross-entropy */
    bool is_required; /* by yk_require, whose whole message `call` is */
} label_check;

/* What a scalar node is if the verdict on the step before has any of these bits. */
typedef struct scalar_alternative {
    int node;
    uint32_t verdict_bits;
    uint32_t word;
} scalar_alternative;

typedef struct record_page {
    record *records; /* GRAPH_PAGE_NODES of them, which never move */
} record_page;

struct graph {
    bool open;
    uint32_t step; /* the generation of its handles */
    yk_failure failure;
    yk_failure *latest; /* gets a copy of it, for yk_error */
    const char *call;   /* the public function that is running */

    int count;
    LIST(record_page) pages;
    LIST(uint32_t) scalars;
    LIST(scalar_alternative) alternatives;
    LIST(host_input) inputs; /* their memory is reused from step to step */
    int input_count;
    LIST(label_check) label_checks;
    int whole_batch_norm; /* a batch norm without groups, which micro-batches cannot cut; or NO_NODE
                           */

    char scope[GRAPH_MAX_NAME];            /* "outer.inner.", or empty */
    int open_scopes[GRAPH_MAX_SCOPES + 1]; /* places in scope_names, the step's own first */
    LIST(char) scope_names;
    int scope_depth;
    int origin; /* of the nodes that are added */

    bool training; /* ask graph_is_training, which knows the scopes */
    name_rules evaluating;
    name_rules f32_scopes;   /* those that opt out of mixed precision */
    bool autocast_off;       /* in every scope */
    bool in_f32_scope;       /* what those two say of the current scope */
    yk_dtype precision;      /* of activations: f32, or f16 or bf16 for mixed precision */
    LIST(void *) custom_ops; /* one allocation each */
    LIST(char *) messages;   /* of yk_require */
    uint64_t seed;
    bool has_next_key; /* see yk_set_random_key */
    uint64_t next_key;
    uint64_t training_steps;
    LIST(uint64_t) random_streams; /* one entry for each use in this step */
};

/* A context starts with its graph, so that ops need not know the rest of it. */
graph *graph_of(yk_context *yk);

void graph_begin(graph *g);
void graph_free(graph *g);
bool graph_failed(const graph *g);

/* Fails the step, naming the running call and the scope. Both give NO_NODE. */
int graph_refuse(graph *g, const char *format, ...) PRINTF_LIKE(2);
int graph_fail(graph *g, const yk_failure *failure);
int graph_fail_memory(graph *g);

record *graph_record(const graph *g, int id);
const node *graph_node(const graph *g, int id);
yk_shape graph_shape(const graph *g, int id);

/* The node whose elements a chain of views addresses. For any other node, that node. */
const record *graph_behind_views(const graph *g, int id);

/* The scope in which a node, or the one whose gradient it serves, was made: "outer.inner", or
 * empty. Valid until another scope begins. */
const char *graph_scope(const graph *g, int id);

/* `full` has the outer scopes before it. */
void graph_enter_scope(graph *g, const char *full);
void graph_leave_scope(graph *g);

typedef struct node_spec {
    const op *op;
    yk_dtype type;
    yk_shape shape;
    int inputs[NODE_MAX_INPUTS]; /* up to the first NO_NODE */
    node_attributes attributes;
    precision_rule precision;
    int like;
} node_spec;

/* Checks a kernel's operands against its declared axes. */
int graph_add(graph *g, node_spec spec);

/* A leaf whose data the caller writes to *data, unless the result is NO_NODE. */
int graph_input(graph *g, yk_dtype type, yk_shape shape, void **data);
int graph_scalar(graph *g, double value);
int graph_word(graph *g, uint32_t bits);

/* A scalar that is `usual`, unless the verdict on the step before has any of these bits. */
int graph_scalar_unless(graph *g, double usual, uint32_t verdict_bits, double otherwise);

/* Gives those scalars their values, once the verdict is known. */
void graph_decide_scalars(graph *g, uint32_t verdict);

/* Puts the scope before a name. False, and the step fails, if it is missing or too long. */
bool graph_full_name(graph *g, const char *name, char full[GRAPH_MAX_NAME]);

/* The key of the random stream for this use of a name. */
uint64_t graph_random_key(graph *g, const char *name);

#endif
