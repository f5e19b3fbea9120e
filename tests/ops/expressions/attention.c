/* Attention. */
#include "expressions.h"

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

/* The second query sees no key. */
static yk_tensor boolean_mask(const yk_tensor *x) {
    static const bool seen[3][4] = {{true, false, true, true}, {false}, {false, true, true, false}};
    yk_tensor mask = yk_constant(yk_tensor_context(x[0]), seen, YK_BOOL, YK_SHAPE(3, 4));
    return yk_attention(x[0], x[1], x[2], YK_OPTIONS(yk_attention_options, .mask = mask));
}

static const expression_row rows[] = {
    {NAMED(causal),
     "F.scaled_dot_product_attention(a, b, c, is_causal=True)",
     {NOISE(3, 2, 5, 4), NOISE(3, 2, 5, 4), NOISE(3, 2, 5, 4)},
     .batches = 3},
    {NAMED(masked),
     "hidden = torch.tensor([[0, 1, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0]]).bool(); "
     "mask = d + torch.zeros(3, 4).masked_fill(hidden, -torch.inf); "
     "F.scaled_dot_product_attention(a, b, c, mask, scale=2)",
     {NOISE(4, 2, 3, 5), NOISE(4, 1, 4, 5), NOISE(4, 1, 4, 3), NOISE(2, 1, 4)},
     .batches = 3},
    {NAMED(boolean_mask),
     "seen = torch.tensor([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 1, 0]]).bool(); "
     "F.scaled_dot_product_attention(a, b, c, seen)",
     {NOISE(4, 2, 3, 5), NOISE(4, 1, 4, 5), NOISE(4, 1, 4, 3)},
     .batches = 3},
};

EXPRESSIONS(attention, rows);
