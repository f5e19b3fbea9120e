#include "base/numbers.h"
#include "base/text.h"
#include "support/products.h"

typedef struct convolution_case {
    const char *name;
    convolution_problem problem; /* in every direction */
    product_case layout;
} convolution_case;

/* The batch, the channels in and out, then the window. */
#define CONVOLUTION(batch, in, out, ...)       \
    {                                          \
        CONVOLUTION_FORWARD, batch, in, out, { \
            __VA_ARGS__                        \
        }                                      \
    }

static const convolution_case cases[] = {
    {"3x3 with bias and ReLU",
     CONVOLUTION(3, 4, 20, {6, 14}, .size = {3, 3}, .padding = {1, 1}),
     {.epilogue = true, .parts = 1}},
    {"uneven stride, padding and dilation, at odd addresses, in parts",
     CONVOLUTION(2, 5, 7, {12, 13}, .size = {3, 2}, .stride = {2, 3}, .padding = {3, 1},
                 .dilation = {1, 2}),
     {.offset = 3, .gap = 1, .parts = 3}},
    {"1x1 as vectors of bf16, with gaps",
     CONVOLUTION(3, 36, 72, {6, 6}, .size = {1, 1}),
     {.types = {YK_BF16, YK_BF16}, .offset = 4, .gap = 4}},
    {"1x1 with a stride, and a broadcast operand",
     CONVOLUTION(2, 8, 12, {7, 7}, .size = {1, 1}, .stride = {2, 2}),
     {.broadcast = true}},
    {"no padding, within the least limits",
     CONVOLUTION(2, 3, 33, {9, 23}, .size = {5, 4}),
     {.least_limits = true}},
    {"groups, with a stride and a dilation that share a factor",
     {.batch = 2,
      5,
      6,
      {{11, 13}, .size = {3, 4}, .stride = {2, 6}, .padding = {1, 2}, .dilation = {2, 4}},
      .groups = 3},
     {.offset = 1, .gap = 2}},
    {"three channels in rows of four, with a large strided window",
     CONVOLUTION(2, 3, 16, {13, 12}, .size = {5, 5}, .stride = {2, 2}, .padding = {2, 2}),
     {.gap = 1}},
    {"whole runs of channels, with a stride",
     CONVOLUTION(2, 16, 24, {7, 8}, .size = {3, 3}, .stride = {2, 2}, .padding = {1, 1}),
     {.offset = 8}},
    {"so few pixels that a phase is a thin product, whose window meets the padding",
     CONVOLUTION(2, 8, 16, {2, 4}, .size = {3, 3}, .stride = {2, 2}, .padding = {1, 1})},
    {"twelve channels in planes, whatever the kernel prefers",
     CONVOLUTION(2, 12, 12, {5, 6}, .size = {3, 3}, .padding = {1, 1}),
     {.row_major = true}},
    {"depthwise, four channels at a time",
     {.batch = 3,
      1,
      1,
      {{9, 7}, .size = {3, 3}, .stride = {2, 2}, .padding = {1, 1}},
      .groups = 36}},
    {"depthwise, in several strips, and parts of the weight gradient",
     {.batch = 7, 1, 1, {{19, 53}, .size = {3, 3}, .padding = {1, 1}}, .groups = 2},
     {.offset = 1, .gap = 1, .units = 4}},
    {"depthwise, with uneven stride, padding and dilation",
     {.batch = 2,
      1,
      1,
      {{21, 13}, .size = {4, 3}, .stride = {2, 3}, .padding = {3, 1}, .dilation = {3, 2}},
      .groups = 3},
     {.offset = 1, .gap = 1}},
    {"depthwise, with two outputs a channel, in parts",
     {.batch = 3, 1, 2, {{10, 11}, .size = {3, 3}, .padding = {1, 1}}, .groups = 5},
     {.gap = 1, .parts = 2}},
};

int main(void) {
    static const char *const directions[] = {"forward", "input gradient", "weight gradient"};
    enum { TOTAL = COUNT_OF(cases) * COUNT_OF(directions) };
    product_case directed[TOTAL];
    phrase names[TOTAL];
    for (size_t i = 0; i < TOTAL; i++) {
        const convolution_case *c = &cases[i / COUNT_OF(directions)];
        convolution_problem problem = c->problem;
        problem.direction = (convolution_direction)(i % COUNT_OF(directions));
        names[i] = phrase_format("%s, %s", directions[problem.direction], c->name);
        directed[i] = c->layout;
        directed[i].name = names[i].text;
        directed[i].work = workload_of_convolution(problem);
    }
    return run_product_cases(directed, TOTAL);
}
