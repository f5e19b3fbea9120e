#include "kernels/depthwise.h"

#include "base/numbers.h"

#define GROUP_SIZE 128
#define STRIP 8
#define MAX_WINDOW 7
#define MAX_LINES 24

/* A shorter part would spend too much of its time on joining its invocations' sums. */
#define MIN_PART_STRIPS (4 * GROUP_SIZE)
#define GROUPS_PER_UNIT 16

/* Of one strip, if a driver unrolls nothing. */
#define STRIP_TRIPS 128

static bool gives_weight(const convolution_problem *problem) {
    return problem->direction == CONVOLUTION_WEIGHT_GRADIENT;
}

static const uint32_t *grid_of(const convolution_problem *problem) {
    const window *w = &problem->window;
    return problem->direction == CONVOLUTION_INPUT_GRADIENT ? w->input : w->output;
}

static uint32_t plane_strips(const convolution_problem *problem) {
    return DIVIDE_UP(grid_of(problem)[0], STRIP) * grid_of(problem)[1];
}

bool depthwise_suits(const kernel_target *target, const convolution_problem *problem) {
    const window *w = &problem->window;
    uint32_t lines = (STRIP - 1) * w->stride[0] + (w->size[0] - 1) * w->dilation[0] + 1;
    return target->style == KERNEL_SHARED && problem->groups > 1 && problem->in_channels == 1 &&
           problem->out_channels == 1 && MAX(w->size[0], w->size[1]) <= MAX_WINDOW &&
           STRIP % w->stride[0] == 0 && lines <= MAX_LINES;
}

uint32_t depthwise_parts(const kernel_target *target, const convolution_problem *problem) {
    if (!gives_weight(problem)) {
        return 1;
    }
    uint32_t strips = problem->batch * plane_strips(problem);
    uint32_t groups = problem->groups * problem->window.size[1];
    uint32_t useful =
        MIN(target->compute_units * GROUPS_PER_UNIT / groups, strips / MIN_PART_STRIPS);
    uint32_t needed =
        DIVIDE_UP(DIVIDE_UP(strips, GROUP_SIZE), target->max_loop_trips / 2 / STRIP_TRIPS);
    return MAX(useful, needed);
}

static void add_grid(builder *b, const convolution_problem *problem) {
    const window *w = &problem->window;
    const uint32_t *grid = grid_of(problem);
    const uint32_t *image = grid == w->input ? w->output : w->input;
    builder_constant(b, "STRIP", STRIP);
    builder_divisor(b, "PLANE_STRIPS", plane_strips(problem));
    builder_divisor(b, "CHANNELS", problem->groups);
    builder_argument(b, "GRID_HEIGHT", grid[0]);
    builder_divisor(b, "GRID_WIDTH", grid[1]);
    builder_argument(b, "IMAGE_HEIGHT", image[0]);
    builder_argument(b, "IMAGE_WIDTH", image[1]);
}

/* As in shaders/convolution.kernel, B is the image, and A the weight or dy. */
static void add_operands(builder *b, const convolution_problem *problem, const view *image,
                         const view *a) {
    builder_input(b, "a", a, false);
    builder_input(b, "b", image, false);
    builder_argument(b, "A_CHANNEL_STRIDE", a->stride[gives_weight(problem)]);
    if (gives_weight(problem)) {
        builder_argument(b, "A_SAMPLE_STRIDE", a->stride[0]);
    }
    builder_argument(b, "B_SAMPLE_STRIDE", image->stride[0]);
    builder_argument(b, "B_CHANNEL_STRIDE", image->stride[1]);
}

bool depthwise_end(builder *b, const convolution_problem *problem, const view *first,
                   const view *second, uint32_t parts, launch *built) {
    bool weight = gives_weight(problem);
    uint32_t strips = problem->batch * plane_strips(problem) * (weight ? 1 : problem->groups);
    builder_argument(b, "STRIPS", strips);
    builder_argument(b, "PART_STRIPS", DIVIDE_UP(strips, parts));
    add_grid(b, problem);
    add_operands(b, problem, first, second);
    uint32_t groups =
        weight ? parts * problem->groups * problem->window.size[1] : DIVIDE_UP(strips, GROUP_SIZE);
    bool done = builder_end(b, "depthwise", GROUP_SIZE, groups, built);
    built->name = "convolution";
    return done;
}
