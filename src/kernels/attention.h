/* Attention of q [B, H, T, D] over k [B, H, S, D] and v [B, H, S, E], without a matrix of scores.
 * shaders/attention/attention.kernel has the formulas.
 *
 * A query's statistics are a peak, which none of its scores exceeds, and the inverse of the total
 * of its exponentials relative to that. Together they are its log-sum-exp. They are kept apart
 * because a mask of -1e9 would leave nothing of the total's logarithm in their sum. */
#ifndef YOKE_KERNELS_ATTENTION_H
#define YOKE_KERNELS_ATTENTION_H

#include "kernels/fused.h"

/* Of D and E. One invocation walks them, within any loop limit. */
#define ATTENTION_MAX_WIDTH 16384

/* What a kernel gives, after [B, H]. */
typedef enum attention_mode {
    ATTENTION_ONLINE, /* [T, E] in one pass; its by-product is the statistics, [T, 2] */
    /* [T, 2 P]: the peaks of `statistics_parts` parts of the keys, then their inverse totals */
    ATTENTION_STATISTICS,
    ATTENTION_SUMS,             /* [T, E], from the statistics */
    ATTENTION_QUERIES_GRADIENT, /* [T, D] */
    ATTENTION_KEYS_GRADIENT,    /* [S, D]; its by-product is the values' gradient */
    ATTENTION_MASK_GRADIENT,    /* [T, S] */
    ATTENTION_VALUES_GRADIENT,  /* [S, E] */
    ATTENTION_MODES,
} attention_mode;

/* A mode reads those that it needs. All but the key's words have four axes, with any strides. */
typedef enum attention_operand {
    ATTENTION_Q,
    ATTENTION_K,
    ATTENTION_V,
    ATTENTION_MASK,    /* [B, H, T, S] */
    ATTENTION_KEY_LOW, /* of the dropout's random stream: one i32 each */
    ATTENTION_KEY_HIGH,
    ATTENTION_SAVED,  /* [B, H, T, 2]: the statistics */
    ATTENTION_D,      /* the result's gradient */
    ATTENTION_DELTAS, /* [B, H, T, 1]: d.result */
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
    /* If above 1, so many heads of queries share a head of k and v, whose views then start at their
     * first head. Their gradients still have a head for each head of queries. */
    uint32_t head_group;
    uint32_t statistics_parts; /* 0 means 1 */
} attention_problem;

bool attention_is_backward(attention_mode mode);

/* Whether a workgroup owns keys and walks over the queries, rather than the reverse. */
bool attention_owns_keys(attention_mode mode);

/* As knob_setting, for KNOB_ATTENTION. */
const char *attention_setting(uint32_t number);

/* Into how many parts the keys must be split for any forward kernel to stay within a loop limit.
 * ATTENTION_ONLINE serves only if this is 1. */
int64_t attention_forward_parts(uint32_t max_loop_trips, int64_t keys, int64_t key_width);

/* Multiply-adds, as if no key were hidden. */
double attention_work(const attention_problem *problem);

/* As matmul_parts. */
uint32_t attention_parts(const kernel_target *target, const attention_problem *problem);

/* `result` has a part axis, then the four of its tensor. `by_product` has only those four. It may
 * be NULL, and must be if there are several parts. False for lack of memory. */
bool attention_launch(const kernel_target *target, const attention_problem *problem,
                      const view *operands, const fused *result, const view *by_product,
                      launch *built);

#endif
