#include "support/attention_cases.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "support/contexts.h"
#include "support/doubles.h"
#include "support/matrices.h"
#include "support/testing.h"
#include "tools/check/attention.h"

#include <math.h>
#include <stdlib.h>

#define DROPOUT 0.3F
#define SCALE 0.75

enum { Q, K, V, D, TENSORS };

static yk_shape shape_of(const attention_case *c, int tensor) {
    bool of_keys = tensor == K || tensor == V;
    return YK_SHAPE(c->samples, of_keys ? c->key_heads : c->heads, of_keys ? c->keys : c->queries,
                    tensor <= K ? c->key_width : c->value_width);
}

/* Hides a third of the keys, all of them from query 1, and the first 70 from the last query. */
static float *make_mask(const attention_case *c) {
    float *mask = random_floats((size_t)(c->queries * c->keys), TENSORS + 1);
    for (int64_t i = 0; i < c->queries * c->keys; i++) {
        int64_t t = i / c->keys;
        bool hidden = mask[i] < -0.33F || t == 1 || (t == c->queries - 1 && i % c->keys < 70);
        mask[i] = hidden ? -INFINITY : mask[i];
    }
    return mask;
}

/* What yk_dropout multiplies the probabilities by, in a context's first step. */
static float *find_factors(const attention_case *c) {
    yk_shape scores = YK_SHAPE(c->samples, c->heads, c->queries, c->keys);
    size_t count = (size_t)shape_elements(scores);
    float *factors = random_floats(count, 0);
    for (size_t i = 0; i < count; i++) {
        factors[i] = 1;
    }
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_tensor ones = yk_input(yk, factors, YK_F32, scores);
    yk_fetch(yk_dropout(ones, "drop", DROPOUT), factors, count * sizeof *factors);
    assert_ok(yk, yk_step_end(yk));
    yk_close(yk);
    return factors;
}

static void add_references(const attention_case *c, float *const *data, const float *mask,
                           const float *factors, expectation *e) {
    for (int64_t head = 0; head < c->samples * c->heads; head++) {
        int64_t at[TENSORS];
        for (int i = 0; i < TENSORS; i++) {
            yk_shape shape = shape_of(c, i);
            at[i] = head / (c->heads / shape.dims[1]) * shape_span(shape, 2, 4);
        }
        reference_attention(
            &(attention_head){(size_t)c->queries, (size_t)c->keys, (size_t)c->key_width,
                              (size_t)c->value_width, c->causal, SCALE, data[Q] + at[Q],
                              data[K] + at[K], data[V] + at[V], data[D] + at[D], mask,
                              factors ? factors + head * c->queries * c->keys : NULL},
            &(attention_outputs){e[D].expected + at[D], e[Q].expected + at[Q],
                                 e[K].expected + at[K], e[V].expected + at[V]});
    }
}

/* Joins q, k and v, multiplies them by the identity, and replaces them with slices of that. */
static yk_tensor pack(const attention_case *c, yk_tensor *x) {
    yk_context *yk = yk_tensor_context(x[Q]);
    size_t side = 3 * (size_t)c->key_width;
    float *identity = random_floats(side * side, 0);
    for (size_t i = 0; i < side * side; i++) {
        identity[i] = i / side == i % side ? 1 : 0;
    }
    yk_tensor weight = yk_constant(yk, identity, YK_F32, YK_SHAPE((int64_t)side, (int64_t)side));
    free(identity);
    yk_tensor packed = yk_matmul(yk_concat(x, 3, -1), weight);
    for (int i = Q; i <= V; i++) {
        x[i] = yk_slice(packed, -1, i * c->key_width, c->key_width);
    }
    return packed;
}

void check_attention(attention_case c) {
    static const char *const names[] = {"dq", "dk", "dv", "the result"};
    c.key_heads = c.key_heads ? c.key_heads : c.heads;
    float *mask = c.masked ? make_mask(&c) : NULL;
    float *factors = c.masked ? find_factors(&c) : NULL;
    yk_context *yk = open_devices(MAX(c.devices, 1), &c.options);
    yk_step_begin(yk);
    float *data[TENSORS];
    yk_tensor x[TENSORS];
    for (int i = 0; i < TENSORS; i++) {
        data[i] = random_floats((size_t)shape_elements(shape_of(&c, i)), (uint64_t)i + 1);
        x[i] = yk_input(yk, data[i], YK_F32, shape_of(&c, i));
    }
    yk_attention_options options = {sizeof options, .causal = c.causal, .scale = SCALE};
    if (c.masked) {
        options.mask = yk_constant(yk, mask, YK_F32, YK_SHAPE(c.queries, c.keys));
        options.dropout = DROPOUT;
        options.name = "drop";
    }
    yk_tensor packed = c.packed ? pack(&c, x) : YK_NO_TENSOR;
    yk_tensor result = yk_attention(x[Q], x[K], x[V], &options);
    yk_tensor loss = yk_sum(yk_multiply(result, x[D]), YK_ALL_AXES);
    if (c.reads_first) {
        float number;
        assert_ok(yk, yk_read(loss, &number, sizeof number));
    }
    yk_tensor all = c.packed ? yk_differentiate(loss, packed) : YK_NO_TENSOR;
    expectation e[TENSORS];
    for (int i = Q; i <= V; i++) {
        e[i] = expectation_of(c.packed ? yk_slice(all, -1, i * c.key_width, c.key_width)
                                       : yk_differentiate(loss, x[i]));
    }
    e[D] = expectation_of(result);
    assert_true(count_matrix_kernels(yk) >= c.least_matrix_kernels);
    assert_ok(yk, yk_step_end(yk));
    yk_close(yk);
    add_references(&c, data, mask, factors, e);
    for (int i = D; i >= 0; i--) {
        expectation_check(&e[i], names[i], c.tolerance > 0 ? c.tolerance : 2e-5);
        free(data[i]);
    }
    free(factors);
    free(mask);
}
