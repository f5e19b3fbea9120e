/* Attention. */
#include "table.h"

#include <math.h>

static yk_tensor causal(const yk_tensor *x) {
    return yk_attention(x[0], x[1], x[2], YK_OPTIONS(yk_attention_options, .causal = true));
}

/* A bias that is learnt, keys and values that the heads share, and a query that sees no key. */
static yk_tensor masked(const yk_tensor *x) {
    static const float hidden[3][4] = {
        {0, -INFINITY, 0, 0}, {-INFINITY, -INFINITY, -INFINITY, -INFINITY}, {-INFINITY, 0, 0, 0}};
    yk_tensor mask = yk_constant(yk_tensor_context(x[0]), hidden, YK_F32, YK_SHAPE(3, 4));
    return yk_attention(x[0], x[1], x[2],
                        YK_OPTIONS(yk_attention_options, .mask = yk_add(x[3], mask), .scale = 2));
}

static const op_row rows[] = {
    ROW(causal, .batches = 3),
    ROW(masked, .batches = 3),
};

FAMILY(attention, rows);
