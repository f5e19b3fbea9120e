/* Noise and dropout, against the same generator on the host. */
#include "tools/check/op_row.h"
#include "tools/check/streams.h"

#include <math.h>

#define PROBABILITY 0.3F

static size_t width(const trial *t) {
    return (size_t)t->operands[0].shape.dims[1];
}

/* Noise takes only the shape of its operand. */
static yk_tensor build_uniform(const trial *t, const yk_tensor *x) {
    return yk_random_uniform(t->yk, STREAM_NAME, yk_tensor_shape(x[0]));
}

static void reference_uniform(const trial *t, double *y) {
    uint64_t key = stream_key();
    for (size_t i = 0; i < t->operands[0].count; i++) {
        y[i] = stream_uniform(key, i, width(t));
    }
}

static yk_tensor build_normal(const trial *t, const yk_tensor *x) {
    return yk_random_normal(t->yk, STREAM_NAME, yk_tensor_shape(x[0]));
}

/* Box and Muller's method, on the streams of the key and of its complement. */
static void reference_normal(const trial *t, double *y) {
    uint64_t key = stream_key();
    for (size_t i = 0; i < t->operands[0].count; i++) {
        y[i] = sqrt(-2 * log1p(-(double)stream_uniform(key, i, width(t)))) *
               cos(2 * M_PI * stream_uniform(~key, i, width(t)));
    }
}

static yk_tensor build_dropout(const trial *t, const yk_tensor *x) {
    (void)t;
    return yk_dropout(x[0], STREAM_NAME, PROBABILITY);
}

static void reference_dropout(const trial *t, double *y) {
    uint64_t key = stream_key();
    for (size_t i = 0; i < t->operands[0].count; i++) {
        y[i] = t->operands[0].values[i] * stream_keep(key, i, width(t), PROBABILITY);
    }
}

/* PyTorch has another generator. */
#define OWN(name) build_##name, reference_##name, NULL

static const op_row rows[] = {
    {{"random_uniform"}, OWN(uniform), {{{7, 73}, .constant = true}}},
    {{"random_uniform.vectors"}, OWN(uniform), {{{5, 820}, .constant = true}}},
    {{"random_normal"}, OWN(normal), {{{7, 73}, .constant = true}}, .terms = 1},
    {{"dropout"}, OWN(dropout), {{{7, 73}}}, .terms = 1},
};

const family random_family = OP_FAMILY("random", rows);
