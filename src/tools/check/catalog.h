/* The checks. A family is a file rows_NAME.c with a table, and a row gives a check for each of its
 * variants, named "family.row.variant". The families of ops are also the table from which
 * tests/ops/test_ops.c compares each op with PyTorch and with finite differences. */
#ifndef YOKE_TOOLS_CHECK_CATALOG_H
#define YOKE_TOOLS_CHECK_CATALOG_H

#include "base/numbers.h"
#include "tools/check/variants.h"

#include <yoke/yoke.h>

typedef struct trial trial;

/* Every row starts with this. */
typedef struct row_head {
    const char *name;  /* an op's, without "yk_", and perhaps a case after a dot */
    unsigned variants; /* see variants.h */
    bool splits;       /* poses as a device of many compute units, for which long sums get parts */
} row_head;

/* What an op's row says apart from its reference. */
typedef struct op_call {
    yk_tensor (*build)(const trial *t, const yk_tensor *x);
    /* The same call in Python, or NULL if PyTorch cannot reproduce it. The operands are a, b, c and
     * so on. tests/reference/make_op_references.py lists the other names that it may use. */
    const char *pytorch;
    int number;          /* is `n` in that text */
    int batches;         /* the leading operands that are batches, not parameters; 0 means 1 */
    bool elementwise;    /* so a large element is no excuse for an error in another one */
    bool no_differences; /* the gradient is by design not the derivative of the result */
} op_call;

typedef enum family_reach {
    REACH_DEVICE,   /* each device, in a context that the checks share */
    REACH_STATE,    /* each device, in a context of its own: the check leaves parameters */
    REACH_ALL,      /* the devices together */
    REACH_EXCHANGE, /* likewise, and it means nothing on one */
} family_reach;

typedef struct family {
    const char *name;
    family_reach reach;
    void (*run)(trial *t); /* within an open step */
    const void *rows;
    size_t row_size;
    size_t row_count;
    /* May be NULL. Adjusts the options of a context that is the check's own. */
    void (*configure)(const void *row, yk_dtype type, yk_options *options);
    /* NULL unless the rows are ops. Adds the row's operands to the trial, and needs no context. */
    op_call (*draw)(trial *t);
} family;

#define FAMILY_ROWS(table) table, sizeof((table)[0]), COUNT_OF(table)

extern const family transfers_family, elementwise_family, reductions_family, norms_family,
    losses_family, indexing_family, scatters_family, random_family, custom_family, products_family,
    pictures_family, attention_family, rotary_family, storage_family, optimizers_family,
    exchange_family, training_family;

/* In the order in which they run. The last is NULL. */
extern const family *const check_families[];

static inline const row_head *family_row(const family *f, size_t index) {
    return (const void *)((const char *)f->rows + index * f->row_size);
}

typedef struct check {
    phrase name;
    const family *family;
    const row_head *row;
    check_variant variant;
} check;

/* The caller frees `items`. */
typedef LIST(check) catalog;

/* Lists the checks that a filter picks (see yoke/parameters.h), in the order in which they run. A
 * term that matches no check is YK_ERROR_ARGUMENT, and so is a filter that leaves none. */
yk_status catalog_select(const char *filter, catalog *chosen, yk_failure *failure);

/* As variant_force, for all that the check asks of a target. */
const char *check_aim(const check *c, const hal_info *device, kernel_target *target);

#endif
