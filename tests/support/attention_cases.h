/* Checks attention and its gradients against the double-precision reference. */
#ifndef YOKE_TESTS_ATTENTION_CASES_H
#define YOKE_TESTS_ATTENTION_CASES_H

#include <yoke/yoke.h>

typedef struct attention_case {
    int64_t samples, heads, queries, keys, key_width, value_width;
    bool causal;
    bool masked;       /* and with dropout */
    int64_t key_heads; /* of the keys and the values; 0 means `heads` */
    double scale;      /* 0 means a usual one */
    int devices;
    yk_options options;
    double tolerance;
    int least_matrix_kernels;
} attention_case;

void check_attention(attention_case c);

#endif
