#include "base/numbers.h"
#include "support/products.h"

#define MATMUL(m, n, k, ...)                               \
    {                                                      \
        .matmul = {m, n, k}, .transposed = { __VA_ARGS__ } \
    }

/* Cases that differ in their sizes alone share a kernel, which keeps compiling short. */
static const product_case cases[] = {
    {"odd sizes at odd addresses", MATMUL(37, 29, 45, 0), .offset = 3, .gap = 2},
    {"one element", MATMUL(1, 1, 1, 0), .offset = 3, .gap = 2},
    {"parts add up, an empty one too", MATMUL(37, 29, 45, 0), .offset = 3, .gap = 2, .parts = 4},
    {"a sum of 200,000 terms", MATMUL(3, 5, 200000, 0), .offset = 3, .gap = 2},
    {"a broadcast operand", MATMUL(37, 29, 45, 0), .offset = 3, .gap = 2, .broadcast = true},
    {"both transposed, at odd addresses", MATMUL(125, 123, 19, true, true), .offset = 1, .gap = 1},
    {"vectors in several blocks", MATMUL(380, 252, 276, 0), .offset = 8, .gap = 4},
    {"a linear layer with bias and ReLU", MATMUL(61, 124, 52, false, true), .epilogue = true},
    {"a weight gradient within the least limits", MATMUL(124, 252, 27, true), .gap = 4,
     .least_limits = true},
    {"a narrow result is split for many units", MATMUL(12, 8, 4100, false, true), .units = 64},
    {"more rows of blocks than a band, in lean tiles", MATMUL(1150, 124, 12, 0), .offset = 8,
     .gap = 4, .setting = 2},
    {"deep slices", MATMUL(61, 124, 52, false, true), .epilogue = true, .setting = 1},
    {"narrow blocks", MATMUL(37, 29, 45, 0), .offset = 3, .gap = 2, .setting = 3},
    {"a tall result", MATMUL(250, 28, 36, 0), .offset = 4},
    {"bf16 as vectors and at odd addresses", MATMUL(40, 35, 48, 0), {YK_BF16, YK_BF16}},
    {"stacks of vectors in parts, one broadcast",
     {.matmul = {20, 36, 44, 2, {2, 3}}, .transposed = {false, true}},
     .gap = 4,
     .broadcast = true,
     .parts = 2},
};

int main(void) {
    return run_product_cases(cases, COUNT_OF(cases));
}
