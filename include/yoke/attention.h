/* Scaled dot-product attention. */
#ifndef YOKE_ATTENTION_H
#define YOKE_ATTENTION_H

#include <yoke/tensor.h>

typedef struct yk_attention_options {
    size_t size;
    bool causal; /* query t sees the keys up to t */
    /* Added to the scores [B, H, T, S], against which it must broadcast. Minus infinity hides a
     * key. It may go with `causal`. Default: none. */
    yk_tensor mask;
    double scale; /* of the scores, before the mask. Default: 1 / sqrt(D) */
    /* While training, the probabilities go through yk_dropout with this probability and name. */
    double dropout;
    const char *name;
} yk_attention_options;

/* softmax(scale q k^T + mask) v, for q [B, H, T, D], k [B, G, S, D] and v [B, G, S, E], which gives
 * [B, H, T, E]. G is H, or for grouped queries a divisor of H: head h then uses the keys and values
 * of head h / (H / G), which are not copied. A B, an H or a G of 1 is broadcast. A query that sees
 * no key gives zeros. The scores are never stored, though their gradient is if the mask needs one.
 *
 * D and E are at most 16,384. One head's keys must fit a buffer, and so must its queries for the
 * gradients. With grouped queries, all the keys of one sample must. */
YK_API yk_tensor yk_attention(yk_tensor q, yk_tensor k, yk_tensor v,
                              const yk_attention_options *options);

#endif
