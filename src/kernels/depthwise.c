#include "kernels/depthwise.h"

#include "base/numbers.h"
#include "kernels/convolution_window.h"
#include "kernels/generate.h"

#define GROUP_SIZE 128
#define STRIP 4
#define MAX_WINDOW 7
#define MAX_LINES 16

/* In the weight gradient a workgroup has so many runs of channels, and each the rest as its lanes.
 */
#define SLOTS 8
#define LANES (GROUP_SIZE / SLOTS)

/* A shorter part would spend too much of its time on joining its lanes' sums. */
#define MIN_PART_STRIPS (8 * LANES)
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

static const uint32_t *image_of(const convolution_problem *problem) {
    const window *w = &problem->window;
    return problem->direction == CONVOLUTION_INPUT_GRADIENT ? w->output : w->input;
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
    uint32_t groups = DIVIDE_UP(problem->groups, 4 * SLOTS) * problem->window.size[1];
    uint32_t useful =
        MIN(target->compute_units * GROUPS_PER_UNIT / groups, strips / MIN_PART_STRIPS);
    uint32_t needed = DIVIDE_UP(DIVIDE_UP(strips, LANES), target->max_loop_trips / 2 / STRIP_TRIPS);
    return MAX(useful, needed);
}

/* The axes of an image are [N, G, 1, H, W], and those of a weight [G, 1, 1, KH, KW]. */
static bool has_fours(const convolution_problem *problem, const view *v, bool is_weight,
                      const uint32_t *plane) {
    uint32_t image[] = {problem->batch, problem->groups, 1, plane[0], plane[1]};
    uint32_t weight[] = {problem->groups, 1, 1, plane[0], plane[1]};
    return view_aligned_run(v, 5, is_weight ? weight : image, !is_weight) >= 4;
}

static void add_operand(builder *b, const char *name, const view *v, bool is_weight, bool fours) {
    builder_input(b, name, v, fours);
    builder_stride(b, phrase_format("SAMPLE_%s", name).text, is_weight ? 0 : v->stride[0]);
    builder_stride(b, phrase_format("CHANNEL_%s", name).text, v->stride[!is_weight]);
    builder_argument(b, phrase_format("ROW_%s", name).text, v->stride[3]);
    builder_argument(b, phrase_format("COLUMN_%s", name).text, v->stride[4]);
}

static void add_grid(builder *b, const convolution_problem *problem) {
    builder_constant(b, "STRIP", STRIP);
    builder_constant(b, "SLOTS", SLOTS);
    builder_divisor(b, "PLANE_STRIPS", plane_strips(problem));
    builder_argument(b, "GRID_HEIGHT", grid_of(problem)[0]);
    builder_divisor(b, "GRID_WIDTH", grid_of(problem)[1]);
    builder_argument(b, "IMAGE_HEIGHT", image_of(problem)[0]);
    builder_argument(b, "IMAGE_WIDTH", image_of(problem)[1]);
}

bool depthwise_launch(const kernel_target *target, const convolution_problem *problem,
                      const view *first, const view *second, const fused *result, launch *built) {
    /* The part, the pixel or the tap, and the channel. */
    static const int coordinates[2][KERNEL_MAX_AXES] = {{0, 1, 2, 2, 1, 1}, {0, 2, 2, 2, 1, 1}};
    bool weight = gives_weight(problem);
    const window *w = &problem->window;
    bool fours = has_fours(problem, first, false, image_of(problem)) &&
                 has_fours(problem, second, !weight, weight ? w->output : w->size) &&
                 generate_can_vectorize(result, coordinates[weight], 3);
    uint32_t runs = problem->groups / (fours ? 4 : 1);
    uint32_t strips = problem->batch * plane_strips(problem);
    uint32_t parts = result->extent[0];

    builder b;
    builder_begin(&b, target);
    convolution_add_window(&b, problem);
    builder_switch(&b, "VECTOR", fours);
    builder_argument(&b, "STRIPS", strips);
    builder_argument(&b, "PART_STRIPS", DIVIDE_UP(strips, parts));
    builder_divisor(&b, "RUNS", runs);
    add_grid(&b, problem);
    add_operand(&b, "image", first, false, fours);
    add_operand(&b, "other", second, !weight, fours);
    generate_finish(&b, result, coordinates[weight], 3, fours);
    uint32_t groups =
        weight ? parts * DIVIDE_UP(runs, SLOTS) * w->size[1] : DIVIDE_UP(strips * runs, GROUP_SIZE);
    bool done = builder_end(&b, "depthwise", GROUP_SIZE, groups, built);
    built->name = "convolution";
    return done;
}
