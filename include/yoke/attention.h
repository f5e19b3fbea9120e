/* Scaled dot-product attention, and rotary positions. */
#ifndef YOKE_ATTENTION_H
#define YOKE_ATTENTION_H

#include <yoke/tensor.h>

typedef struct yk_attention_options {
    size_t size;
    bool causal; /* query t sees only the keys from 0 to t */
    /* A tensor that is added to the scores [B, H, T, S], and must broadcast to that shape. A value
     * of minus infinity hides a key. An i32 mask is boolean instead: zero hides a key, and any
     * other value lets it be seen. You can combine a mask with `causal`. Default: none. */
    yk_tensor mask;
    /* The factor by which the scores are multiplied before the mask is added. Default: 1 /
     * sqrt(D). */
    double scale;
    /* In training mode, the attention probabilities pass through yk_dropout, with the probability
     * `dropout` and the name `name`. Default: no dropout. */
    double dropout;
    const char *name;
} yk_attention_options;

/* Computes softmax(scale q k^T + mask) v, like PyTorch's scaled_dot_product_attention. The queries
 * q are [B, H, T, D], the keys k are [B, G, S, D], and the values v are [B, G, S, E]. The result is
 * [B, H, T, E]. If B, H or G is 1 in an operand, that axis is broadcast. A query that sees no key
 * gives zeros.
 *
 * Usually G equals H. For grouped-query attention, G is a divisor of H. Query head h then uses the
 * keys and values of head h / (H / G), and Yoke does not copy them.
 *
 * Yoke never stores the scores in memory. It stores their gradient only if the mask needs a
 * gradient.
 *
 * D and E are at most 16,384. The keys of one head must fit in a device buffer. To compute
 * gradients, the queries of one head must fit too. With grouped queries, all the keys of one sample
 * must fit. */
YK_API yk_tensor yk_attention(yk_tensor q, yk_tensor k, yk_tensor v,
                              const yk_attention_options *options);

/* How the frequencies of rotary positions are lowered, so that a model takes longer sequences than
 * it was first trained on. These are the values of `rope_type` in transformers. */
typedef enum yk_rotary_scaling {
    YK_ROTARY_DEFAULT = 0,
    YK_ROTARY_LINEAR = 1, /* divides every frequency by `factor` */
    YK_ROTARY_LLAMA3 = 2, /* divides only the low frequencies, as Llama 3.1 does */
    YK_ROTARY_YARN = 3,   /* does the same by YaRN's rule, and also enlarges the result */
} yk_rotary_scaling;

typedef struct yk_rotary_options {
    size_t size;
    double base; /* `rope_theta` in transformers; default: 10000 */
    yk_rotary_scaling scaling;
    double factor; /* every scaling needs it, and it is at least 1 */
    /* The length that the model was first trained on. YK_ROTARY_LLAMA3 and YK_ROTARY_YARN need
     * it. */
    int64_t original_positions;
    /* A pair that turns less than `slow_turns` times within that length is scaled fully, and a pair
     * that turns more than `fast_turns` times is not scaled. For YK_ROTARY_LLAMA3, these are
     * `low_freq_factor` and `high_freq_factor`, with the defaults 1 and 4. For YK_ROTARY_YARN, they
     * are `beta_slow` and `beta_fast`, with the defaults 1 and 32. */
    double slow_turns;
    double fast_turns;
    /* Multiplies the result. Default: 1 + 0.1 ln(factor) for YK_ROTARY_YARN, and otherwise 1. */
    double amplitude;
} yk_rotary_options;

/* Applies rotary position embeddings (RoPE) to queries or keys x [..., D], which have at most five
 * axes and an even D of at most 16,384. Elements i and i + D / 2 form a pair, as in transformers,
 * and the pair is turned by the angle position * base^(-2 i / D).
 *
 * The i32 `positions` must broadcast to the axes of x before the last. For example, they are [T]
 * for x [B, H, T, D], and [T, 1] or [B, T, 1] for x [B, T, H, D]. Consecutive calls with the same
 * tensor of positions and the same options share their sines and cosines.
 *
 * The frequencies and the angles are rounded to f32 as transformers rounds them, because published
 * models were trained with those roundings. A frequency differs in its last bit only where
 * PyTorch's power function is not correctly rounded. The sines do not use the driver's functions,
 * and are accurate at any position. */
YK_API yk_tensor yk_rotary(yk_tensor x, yk_tensor positions, const yk_rotary_options *options);

#endif
