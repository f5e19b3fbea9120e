/* One run of one check: its seeded operands, what it fetches, and the comparison with what a
 * reference expects. A call that fails ends the trial by a jump, so families check nothing. */
#ifndef YOKE_TOOLS_CHECK_TRIAL_H
#define YOKE_TOOLS_CHECK_TRIAL_H

#include "tools/check/catalog.h"

#include <yoke/yoke.h>

#define TRIAL_MAX_OPERANDS 6
#define TRIAL_MAX_OUTCOMES 12

/* Values are uniform from `low` to `high`, or from -1 to 1 if both are 0. */
typedef struct operand_spec {
    int64_t dims[YK_MAX_RANK]; /* up to the first 0 */
    double low;
    double high;
    double step;   /* if not 0, they are multiples of this, so that their sums are exact */
    bool integers; /* i32, with both ends included */
    bool constant; /* it gets no gradient */
    bool scalar;   /* it has no extents */
} operand_spec;

/* A step for operands whose sums f32 holds exactly. */
#define COARSE 0x1p-4

/* What the devices gave, beside what they should have. Both arrays start as zeros. */
typedef struct outcome {
    phrase name;
    yk_dtype type;
    yk_shape shape;
    size_t count;
    void *found;
    double *expected;
    double *allowed; /* the greatest error, beside that of rounding to a 16-bit type */
} outcome;

typedef struct operand {
    yk_dtype type;
    yk_shape shape;
    size_t count;
    float *floats;
    double *values; /* the same, for differences to move */
    bool constant;
    yk_tensor tensor;
    outcome *gradient; /* NULL if it has none */
} operand;

struct trial {
    const check *check;
    yk_context *yk;
    yk_failure failure;
    double worst; /* the greatest error, as a part of what was allowed */

    jmp_buf escape;
    arena memory;
    uint64_t draws;
    int operand_count;
    operand operands[TRIAL_MAX_OPERANDS];
    operand flowing_back; /* the result's gradient */
    int outcome_count;
    outcome outcomes[TRIAL_MAX_OUTCOMES];
};

/* `t` has its check and a context with an open step, and is otherwise zero. The first leaves the
 * last step open, and the second runs it. Both give the status of `t->failure`. */
yk_status trial_record(trial *t);
yk_status trial_finish(trial *t);

/* After trial_finish: false, with the words in `t->failure`, if a value is wrong. */
bool trial_judge(trial *t);
void trial_free(trial *t);

/* The rest is for families. */

const void *trial_row(const trial *t);

/* Ends the trial unless the status, of a call on its context, is YK_OK. */
void trial_require(trial *t, yk_status status);

/* A copy of the words that lasts as long as the trial. */
const char *trial_keep(trial *t, phrase words);

/* Runs the open step, and begins another. */
void trial_next_step(trial *t);

/* Values that this type holds exactly. They depend on the row's name and on the draws before. */
operand trial_draw(trial *t, const operand_spec *spec, yk_dtype type);

/* Changes one, before trial_upload. */
void operand_set(operand *x, size_t index, double value);

yk_tensor trial_upload(trial *t, const operand *x);

/* Draws the next operand, in the check's type. */
operand *trial_add_operand(trial *t, const operand_spec *spec);

/* Draws up to TRIAL_MAX_OPERANDS, and stops at the first that has no extents and is no scalar. */
void trial_add_operands(trial *t, const operand_spec *specs);

/* Uploads them all, and writes their tensors. */
void trial_upload_operands(trial *t, yk_tensor *tensors);

outcome *trial_fetch(trial *t, const char *name, yk_tensor x);

/* Draws and uploads the operands of an op's row, and calls the op. Fetches the result, and the
 * operands' gradients for a result's gradient of multiples of `step`. */
outcome *trial_call_op(trial *t, double step);

/* Allows each element so many units in the last place of the greatest expected f32. */
void outcome_allow(outcome *o, double units);

/* What an op with one exponential of an argument up to 16 (35 units), a logarithm, a root, two
 * divisions and a dozen roundings may lose on Vulkan. Each term of a sum adds one unit, since a
 * device may round towards zero. */
#define CHAIN_UNITS 64

/* Half a unit in the last place of 1. */
double type_rounding(yk_dtype type);

/* To nearest even. The value must be in the type's normal range. */
double round_to_type(double value, yk_dtype type);

#endif
