/* Scaled dot-product attention. */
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

#endif
