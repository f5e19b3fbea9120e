/* The state of lowering. Only this folder sees it. */
#ifndef YOKE_PLAN_LOWER_LOWERER_H
#define YOKE_PLAN_LOWER_LOWERER_H

#include "plan/launches.h"
#include "plan/lower/lower.h"
#include "plan/lower/samples.h"
#include "plan/piece.h"

typedef struct value {
    LIST(piece) made;       /* as it was computed or stored */
    LIST(piece) copies;     /* complete pieces that were moved or merged since */
    LIST(piece) reordered;  /* copies in the orders that kernels need */
    LIST(piece) begun;      /* of a concatenation, into which its parts are computed */
    LIST(piece) host_parts; /* see merge_by_hosts */
    merging merging;
} value;

/* Of two parts on one device. */
typedef struct addition {
    piece terms[2];
    piece sum;
} addition;

/* What wrote a storage, for later work that may join that kernel. */
typedef struct writer {
    struct sign_source *signs; /* the kernel that wrote it, if that can store its signs; or NULL */
    struct chain *chain;       /* that writes it, or NULL */
    const struct open_product *product; /* that wrote it, while nothing else has used it; or NULL */
    const addition *addition;           /* whose sum it holds, or NULL */
    int action;                         /* the last that does */
} writer;

typedef struct lowerer {
    const rewritten_program *rewritten;
    const machine *machine; /* these two are the rewritten program's */
    const program *program;
    const int *only_users; /* see joins.h */
    workspace *space;
    arena *scratch; /* the workspace's */

    lowered_program result;
    launch_pool launches;
    sample_count samples;

    /* Where things are so far. */
    value *values;              /* for each node */
    LIST(index_list) downloads; /* for each storage, the actions that copy it to an outbox */
    LIST(writer) writers;       /* for each storage */
    int *scalar_pages;          /* for each page and device, its storage or NONE */
    uint64_t early_bytes[YK_MAX_DEVICES]; /* of the inputs that arrive early */
    piece *parts;                         /* room for one from each device */

    /* Each action that is emitted is labelled with these. */
    int current_job;
    role current_role;
    cause cause;
} lowerer;

#endif
