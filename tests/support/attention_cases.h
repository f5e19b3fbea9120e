/* Checks attention and its gradients against the double-precision reference. */
#ifndef YOKE_TESTS_ATTENTION_CASES_H
#define YOKE_TESTS_ATTENTION_CASES_H

#include <yoke/yoke.h>

typedef struct attention_case {
    int64_t samples, heads, queries, keys, key_width, value_width;
    bool causal;
    bool masked;       /* and with dropout */
    int64_t key_heads; /* of the keys and the values; 0 means `heads` */
    /* q, k and v are slices of one product's result, and must have one shape. */
    bool packed;
    bool reads_first; /* the result is read before the gradients are recorded */
    int devices;
    yk_options options;
    double tolerance;
    int least_matrix_kernels;
} attention_case;

void check_attention(attention_case c);

#endif
