/* The state that the passes share while a plan is built. A pass that cannot go on jumps back to
 * plan_build, so none returns an error. */
#ifndef YOKE_PLAN_PLANNER_H
#define YOKE_PLAN_PLANNER_H

#include "graph/axes.h"
#include "kernels/bundle.h"
#include "plan/plan.h"

/* The nodes that feed an expression's operands. */
typedef struct recipe {
    expression expression;
    int operands[EXPRESSION_MAX_OPERANDS];
} recipe;

/* What the passes learn of a node. Axes and loops are -1 where there is none. */
typedef struct note {
    int source; /* the node of the given program that it is, or repeats */

    int class_axis; /* if it is transient; see classes.c */
    int class_loop; /* if it is transient, or reads what is */
    int pass;
    int split_axis; /* see split.h */
    int split_loop;
    const layout *owners; /* of the value whose update it serves, or NULL */
    int by_product;       /* the node whose result its kernel stores as well, or 0 */
    bool is_by_product;
} note;

/* How a task's loops are shared out. The first of owners, stage, split loop and batch loop that it
 * has decides the devices; without any, each device does all of it. */
typedef struct cuts {
    int batch_loop;
    int64_t batch_rows;
    int split_loop;
    int class_loop;
    int stage; /* the device, or -1 */
    const layout *owners;
} cuts;

/* A micro-batch, and a tile of the classes. Zeros mean the whole. */
typedef struct slab {
    int64_t units; /* equal parts of the batch, which are never cut */
    int batch;
    int batches;
    bool in_shares; /* it has a part of each device's share, instead of consecutive units */
    int class_tile;
    int class_tiles;
} slab;

/* A reduction or a kernel, with the element-wise work that is fused before and after it; or such
 * work alone. */
typedef struct task {
    int node;      /* that it computes */
    int anchor;    /* the reduction or the kernel, or -1 */
    recipe source; /* a reduction's terms */
    recipe result;
    cuts cuts;
} task;

typedef struct job {
    const task *task;
    slab slab;
} job;

/* Some of a value, and where it lies. */
typedef struct piece {
    block block;
    view view; /* a stride for each axis of the tensor */
} piece;

typedef struct value {
    LIST(piece) made;       /* as it was computed or stored */
    LIST(piece) copies;     /* complete pieces that were moved or merged since */
    LIST(piece) reordered;  /* copies in the orders that kernels need */
    LIST(piece) begun;      /* of a concatenation, into which its parts are computed */
    LIST(piece) host_parts; /* see merge_by_hosts */
    merging merging;
} value;

typedef enum role {
    ROLE_SUPPORT, /* moves, merges or updates: runs as early as it can */
    ROLE_TASK,    /* keeps the program's order, if batch work or a fetch waits for it */
    ROLE_BATCH,   /* a device's share of the batch */
    ROLE_FETCH,
    ROLE_EARLY, /* uploads an input before all phases */
} role;

/* A command, with what the scheduler knows of it. */
typedef struct action {
    command command;
    int device;
    role role;
    int task;
    double seconds;
    LIST(int) after; /* the actions that it depends on */
    bool urgent;     /* batch work or a fetch waits for it */
    bool bulk;       /* a download that is worth a transfer queue */
    queue_kind queue;
    const bundle_member *small; /* its work, if it could share a kernel; or NULL */
    int wave;                   /* see waves.c */
    int phase;
    int due; /* the first phase that may depend on it, on its own device */
    int segment;
} action;

typedef LIST(int) index_list;

/* Of two parts on one device. */
typedef struct addition {
    piece terms[2];
    piece sum;
} addition;

/* What chain.c, epilogues.c and signs.c know of a storage. */
typedef struct writer {
    struct sign_source *signs; /* the kernel that wrote it, if that can store its signs; or NULL */
    struct chain *chain;       /* that writes it, or NULL */
    const struct open_product *product; /* that wrote it, while nothing else has used it; or NULL */
    int action;                         /* the last that does */
} writer;

typedef struct planner {
    const machine *machine;
    const program *program;   /* the given one, until repeat_nodes replaces it */
    int given_count;          /* of the given one's nodes */
    note *notes;              /* for each of its nodes */
    const axis_order *orders; /* likewise; see planner_order */
    const int *only_users;    /* see joins.h */
    plan *plan;
    arena scratch;
    jmp_buf escape;
    yk_failure failure;

    LIST(task) tasks;
    LIST(job) jobs;             /* all but the updates */
    value *values;              /* for each node */
    LIST(action) actions;       /* in an order that is right if run one by one */
    LIST(index_list) downloads; /* for each storage, the actions that copy it to an outbox */
    LIST(writer) writers;       /* for each storage */
    LIST(command) sources;      /* one kernel for each distinct source */
    addition latest_addition;
    piece *parts;          /* room for one from each device */
    int *scalar_pages;     /* for each page and device, the storage plus one */
    char *unshared_source; /* on the heap, while it is copied into the plan */
    index_list results;    /* the storages that the plan is run for */
    int counted_node;      /* these two are for count_samples */
    int64_t counted_rows;
    int current_task; /* counts the pieces of work in the order of their lowering */
    cause cause;      /* of the commands that are emitted */
    role current_role;
    uint64_t early_bytes[YK_MAX_DEVICES]; /* of inputs */
    index_list order[YK_MAX_DEVICES];     /* each device's actions, once they are scheduled */
} planner;

_Noreturn void planner_fail(planner *p, yk_status status, const char *format, ...) PRINTF_LIKE(3);
const node *planner_node(const planner *p, int id);

/* The node behind any views. */
int planner_base(const planner *p, int id);

/* A copy that lasts as long as the planner; NULL for NULL. */
const void *planner_keep(planner *p, const void *given, size_t size);

/* A -1 for each node. */
int *planner_new_marks(planner *p);

/* The order in which a device holds the complete pieces that it makes of a node. */
axis_order planner_order(const planner *p, int id, int device);

int planner_micro_batches(const planner *p);

/* Whether a node reads this input of its own a tile of classes at a time. */
bool classes_walks_with(const planner *p, int id, int input);

/* For a transient node, on each device. */
int classes_count_tiles(const planner *p, int id);

/* Counts the compute, the downloads and the uploads of each phase. */
int action_stage(const action *a);

/* The passes, in their order. */
void find_class_passes(planner *p);
void repeat_nodes(planner *p);
void assign_nodes(planner *p);
void fuse_tasks(planner *p);
void order_tasks(planner *p);
void lower_tasks(planner *p);
void link_actions(planner *p);
void schedule_actions(planner *p);
void order_waves(planner *p);
void bundle_small_kernels(planner *p);
void allocate_storages(planner *p);
void build_segments(planner *p);

/* The bytes that a command reads or writes. A kernel counts as touching all that it binds. */
typedef struct access {
    span span;
    bool written;
} access;

int command_accesses(const plan *p, const command *c, access list[KERNEL_MAX_BINDINGS]);
bool accesses_conflict(const access *a, const access *b);

#endif
