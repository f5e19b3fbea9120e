/* Matmul and convolution with cooperative matrices, against the double-precision references. */
#include "base/numbers.h"
#include "base/text.h"
#include "support/products.h"

#define HALVES .types = {YK_F16, YK_F16}
#define MATMUL(m, n, k, ...) {.matmul = {m, n, k}, .transposed = {__VA_ARGS__}}, HALVES

/* Between them, each operand lies both ways and is loaded by ones, fours and eights. */
static const product_case matmuls[] = {
    {"odd sizes at odd addresses", MATMUL(61, 59, 45, 0), .offset = 3, .gap = 2},
    {"parts add up, an empty one too", MATMUL(61, 59, 45, 0), .offset = 3, .gap = 2, .parts = 4},
    {"one element", MATMUL(1, 1, 1, 0), .offset = 3, .gap = 2},
    {"a sum of 200,000 terms", MATMUL(3, 5, 200000, 0), .offset = 3, .gap = 2},
    {"both transposed, at odd addresses", MATMUL(29, 61, 19, true, true), .offset = 1, .gap = 1},
    {"eights in several ragged blocks", MATMUL(184, 120, 72, 0), .offset = 8, .gap = 8},
    {"both transposed, by eights, in the largest block", MATMUL(56, 248, 200, true, true),
     .matrix_setting = "8x16/8"},
    {"a linear layer by fours, with bias and ReLU", MATMUL(61, 124, 52, false, true),
     .epilogue = true},
    {"a weight gradient by fours, within the least limits", MATMUL(60, 124, 27, true), .gap = 4,
     .least_limits = true, .matrix_setting = "8x8/4"},
    {"both turned, in several ragged blocks", MATMUL(184, 120, 75, true), .family = FAMILY_AMD},
    {"turned in a small block, at odd addresses", MATMUL(13, 9, 45, true), .offset = 1,
     .family = FAMILY_INTEL},
    {"both turned, in deep slices", MATMUL(72, 88, 150, true), .family = FAMILY_AMD,
     .shape = "matrix-2x2-2x2-deep"},
    {"a bf16 weight is rounded and turned, in deep slices",
     {.matmul = {136, 72, 152, .roundable = 2}},
     .types = {YK_F16, YK_BF16},
     .family = FAMILY_AMD,
     .shape = "matrix-4x2-2x2-deep"},
    {"a bf16 weight of odd depth is rounded, in aligned rows",
     {.matmul = {20, 24, 45, .roundable = 2}, .transposed = {false, true}},
     .types = {YK_F16, YK_BF16},
     .gap = 3},
    {"odd sizes in aligned rows", MATMUL(61, 59, 45, false, true), .gap = 3},
    {"an odd width in aligned rows", MATMUL(37, 61, 32, 0), .gap = 3},
    {"a narrow result is split for many units", MATMUL(12, 8, 4104, false, true), .units = 64},
    {"stacks in parts, one broadcast",
     {.matmul = {20, 36, 40, 2, {2, 3}}, .transposed = {false, true}},
     HALVES,
     .broadcast = true,
     .parts = 2},
};

/* In every direction. */
static const product_case convolutions[] = {
    {"3x3 with bias and ReLU",
     {.convolution = {0, 3, 8, 20, {{6, 12}, .size = {3, 3}, .padding = {1, 1}}}},
     HALVES,
     .epilogue = true,
     .parts = 1},
    {"groups with uneven stride, padding and dilation, at odd addresses, in parts",
     {.convolution =
          {0,
           2,
           5,
           7,
           {{12, 13}, .size = {3, 2}, .stride = {2, 3}, .padding = {3, 1}, .dilation = {1, 2}},
           .groups = 2}},
     HALVES,
     .offset = 3,
     .gap = 1,
     .parts = 3},
    {"1x1 by eights, with gaps",
     {.convolution = {0, 3, 24, 40, {{4, 6}, .size = {1, 1}}}},
     HALVES,
     .offset = 8,
     .gap = 8},
    {"whole slices of channels, with a stride, turned",
     {.convolution = {0, 2, 32, 48, {{7, 8}, .size = {3, 3}, .stride = {2, 2}, .padding = {1, 1}}}},
     HALVES,
     .family = FAMILY_AMD},
    {"fewer channels than a deep slice, turned",
     {.convolution = {0, 2, 24, 16, {{7, 8}, .size = {3, 3}, .padding = {1, 1}}}},
     HALVES,
     .family = FAMILY_AMD,
     .shape = "matrix-2x2-2x2-deep"},
    {"three channels in rows of four",
     {.convolution =
          {0, 2, 3, 16, {{13, 12}, .size = {5, 5}, .stride = {2, 2}, .padding = {2, 2}}}},
     HALVES,
     .gap = 1},
};

int main(void) {
    static const char *const directions[] = {"forward", "input gradient", "weight gradient"};
    enum { DIRECTED = COUNT_OF(convolutions) * COUNT_OF(directions) };
    product_case cases[DIRECTED + COUNT_OF(matmuls)];
    phrase names[DIRECTED];
    for (size_t i = 0; i < DIRECTED; i++) {
        cases[i] = convolutions[i / COUNT_OF(directions)];
        convolution_problem problem = cases[i].work.convolution;
        problem.direction = (convolution_direction)(i % COUNT_OF(directions));
        names[i] = phrase_format("%s, %s", directions[problem.direction], cases[i].name);
        cases[i].name = names[i].text;
        cases[i].work = workload_of_convolution(problem);
    }
    for (size_t i = 0; i < COUNT_OF(matmuls); i++) {
        cases[DIRECTED + i] = matmuls[i];
    }
    return run_matrix_cases(cases, COUNT_OF(cases));
}
