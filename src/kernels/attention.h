/* Attention of q [B, H, T, D] over k [B, H, S, D] and v [B, H, S, E], without a matrix of scores.
 * shaders/attention.kernel has the formulas.
 *
 * A query's peak is its highest score, and its total the sum of its exponentials relative to that.
 * Together they are its log-sum-exp. They are kept apart because a mask of -1e9 would leave nothing
 * of the total's logarithm in their sum. */
#ifndef YOKE_KERNELS_ATTENTION_H
#define YOKE_KERNELS_ATTENTION_H

#include "kernels/fused.h"

/* Of D and E. One invocation walks them, within any loop limit. */
#define ATTENTION_MAX_WIDTH 16384

/* What a kernel gives, after [B, H]. */
typedef enum attention_mode {
    ATTENTION_ONLINE,           /* [T, E + 2]: the sums, the total and the peak, in one pass */
    ATTENTION_PEAKS,            /* [T, 1]; parts merge by their maximum */
    ATTENTION_SUMS,             /* [T, E + 1]: the sums and the total, from the peaks */
    ATTENTION_QUERIES_GRADIENT, /* [T, D] */
    ATTENTION_KEYS_GRADIENT,    /* [S, D + E]: dk, then dv */
    ATTENTION_MASK_GRADIENT,    /* [T, S] */
} attention_mode;

/* A mode reads those that it needs. All but the key's words have four axes, with any strides. */
typedef enum attention_operand {
    ATTENTION_Q,
    ATTENTION_K,
    ATTENTION_V,
    ATTENTION_MASK,    /* [B, H, T, S] */
    ATTENTION_KEY_LOW, /* of the dropout's random stream: one i32 each */
    ATTENTION_KEY_HIGH,
    ATTENTION_STATISTICS, /* [B, H, T, 3]: the peak; for gradients, 1 / total and d.result too */
    ATTENTION_D,          /* the result's gradient */
    ATTENTION_OPERANDS,
} attention_operand;

enum { ATTENTION_SAMPLES, ATTENTION_HEADS, ATTENTION_QUERIES, ATTENTION_KEYS, ATTENTION_AXES };

typedef struct attention_problem {
    attention_mode mode;
    uint32_t extent[ATTENTION_AXES];
    uint32_t key_width;   /* D */
    uint32_t value_width; /* E */
    bool causal;
    bool masked;
    float scale;
    float dropout;
    /* The work is a box of the whole attention, which the causal mask and the dropout refer to. */
    uint32_t start[ATTENTION_AXES];
    uint32_t all_queries;
    uint32_t all_keys;
} attention_problem;

bool attention_is_backward(attention_mode mode);

/* As knob_setting, for KNOB_ATTENTION. */
const char *attention_setting(uint32_t row);

/* Whether ATTENTION_ONLINE, which has no parts, stays within the loop limit of any device. */
bool attention_fits_one_pass(int64_t keys, int64_t key_width);

/* Multiply-adds, as if no key were hidden. */
double attention_work(const attention_problem *problem);

/* As matmul_parts. */
uint32_t attention_parts(const kernel_target *target, const attention_problem *problem);

/* `result` has a part axis, then the four of its tensor. Both give false for lack of memory. */
bool attention_launch(const kernel_target *target, const attention_problem *problem,
                      const view *operands, const fused *result, launch *built);

/* Divides what ATTENTION_ONLINE or ATTENTION_SUMS gave by its totals, into [B, H, T, E]. */
bool attention_quotient_launch(const kernel_target *target, const view *sums, const fused *result,
                               launch *built);

#endif
