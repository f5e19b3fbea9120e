/* A plain double-precision reference for one head of attention, which shares no code with the
 * kernels. All matrices are row-major. */
#ifndef YOKE_TOOLS_CHECK_ATTENTION_H
#define YOKE_TOOLS_CHECK_ATTENTION_H

#include <stdbool.h>
#include <stddef.h>

typedef struct attention_head {
    size_t queries; /* T */
    size_t keys;    /* S */
    size_t key_width;
    size_t value_width;
    bool causal;
    double scale;
    const float *q;
    const float *k;
    const float *v;
    const float *d;    /* the result's gradient */
    const float *mask; /* [T, S], or NULL */
    const float *keep; /* [T, S]: the dropout's factors, or NULL */
} attention_head;

typedef struct attention_outputs {
    double *result;
    double *dq;
    double *dk;
    double *dv;
    double *dmask; /* may be NULL */
} attention_outputs;

/* Adds to the outputs. */
void reference_attention(const attention_head *head, const attention_outputs *outputs);

#endif
