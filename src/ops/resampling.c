/* Average pooling, adaptive pooling and upsampling. */
#include "base/shape.h"
#include "kernels/resample.h"
#include "ops/build.h"
#include "ops/op_kernel.h"
#include "ops/sliding.h"

#include <inttypes.h>

enum { PLANE_AXES = 1 << 2 | 1 << 3 };

static const op modes[RESAMPLE_ROUTE + 1];

static resample_problem problem_of(const op_piece *piece) {
    const node *n = piece->node;
    resample_mode mode = (resample_mode)(n->op - modes);
    return (resample_problem){(resample_footprint)n->attributes.words[SLIDE_FOOTPRINT], mode,
                              resample_goes_back(mode)
                                  ? sliding_window(n, &piece->output, &piece->inputs[0])
                                  : sliding_window(n, &piece->inputs[0], &piece->output),
                              (resample_divisor)n->attributes.words[SLIDE_DIVISOR]};
}

static double work(const op_piece *piece) {
    resample_problem problem = problem_of(piece);
    return ELEMENT_WORK * (double)box_elements(&piece->output) * (double)resample_terms(&problem);
}

static uint32_t parts(const kernel_target *target, const op_piece *piece) {
    (void)target;
    resample_problem problem = problem_of(piece);
    return resample_parts(&problem);
}

static bool build_launch(const kernel_target *target, const op_piece *piece, const view *operands,
                         const fused *result, launch *built) {
    resample_problem problem = problem_of(piece);
    return resample_launch(target, &problem, operands, result, built);
}

/* Blending and spreading are each other's transpose. */
static void transpose_gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    const op *other = &modes[n->op == &modes[RESAMPLE_BLEND] ? RESAMPLE_SPREAD : RESAMPLE_BLEND];
    results[0] = sliding_add(g, other, n, graph_shape(g, n->inputs[0]), d, NO_NODE);
}

static void maxima_gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    int x = n->inputs[0];
    int winners = sliding_add(g, &modes[RESAMPLE_WINNERS], n, node_shape(n), x, id);
    results[0] = sliding_add(g, &modes[RESAMPLE_ROUTE], n, graph_shape(g, x), d, winners);
}

static const op_kernel summing = {REDUCE_SUM, .follows_operands = true, .work = work,
                                  .parts = parts, .launch = build_launch};
static const op_kernel choosing = {REDUCE_MAX, .follows_operands = true, .work = work,
                                   .parts = parts, .launch = build_launch};

static const op modes[RESAMPLE_ROUTE + 1] = {
    [RESAMPLE_BLEND] = {"resampling", OP_KERNEL, .axes = "nc..->nc..", .kernel = &summing,
                        .gradient = transpose_gradient},
    [RESAMPLE_SPREAD] = {"resampling's gradient", OP_KERNEL, .axes = "nc..->nc..",
                         .kernel = &summing, .gradient = transpose_gradient},
    [RESAMPLE_MAXIMA] = {"adaptive_max_pool", OP_KERNEL, .axes = "nc..->nc..", .kernel = &choosing,
                         .gradient = maxima_gradient},
    [RESAMPLE_WINNERS] = {"adaptive_max_pool's winners", OP_KERNEL, .axes = "nc..,nc..->nc..",
                          .kernel = &choosing, .stops_gradient = true},
    [RESAMPLE_ROUTE] = {"adaptive_max_pool's gradient", OP_KERNEL, .axes = "nc..,nc..->nc..",
                        .kernel = &summing},
};

yk_tensor yk_average_pool(yk_tensor x, int window_size, const yk_window_options *options) {
    const int64_t sizes[] = {window_size, window_size, window_size};
    int id;
    slide s;
    graph *g = call_with(__func__, 1, &x, &id);
    if (!g || !sliding_read(g, id, SLIDE_AVERAGE, sizes, options, &s)) {
        return call_failed(x, x);
    }
    node_spec spec = {&modes[RESAMPLE_BLEND], YK_F32};
    spec.attributes.words[SLIDE_FOOTPRINT] = RESAMPLE_WINDOW;
    spec.attributes.words[SLIDE_DIVISOR] = s.exclude_padding ? RESAMPLE_BY_INPUT
                                           : s.ceil_mode     ? RESAMPLE_BY_PADDED_INPUT
                                                             : RESAMPLE_BY_WINDOW;
    return call_result(g, sliding_pool(g, spec, id, &s));
}

static bool is_side(int64_t extent) {
    return extent >= 1 && extent <= RESAMPLE_MAX_SIDE;
}

static int build_resampling(graph *g, int x, resample_mode mode, resample_footprint footprint,
                            int64_t height, int64_t width) {
    yk_shape input = graph_shape(g, x);
    if (input.rank != 4) {
        return graph_refuse(g, "the input %s is not [B, C, H, W]", shape_phrase(input).text);
    }
    int64_t plane = shape_span(input, 2, 4);
    if (!is_side(input.dims[2]) || !is_side(input.dims[3]) || !is_side(height) || !is_side(width)) {
        return graph_refuse(g,
                            "the sides of the input %s and of the size %" PRId64 "x%" PRId64
                            " must be from 1 to %d",
                            shape_phrase(input).text, height, width, RESAMPLE_MAX_SIDE);
    }
    if (mode == RESAMPLE_MAXIMA && plane > RESAMPLE_MAX_WINNER_PLANE) {
        return graph_refuse(g, "a plane of the input %s has more than %d elements",
                            shape_phrase(input).text, RESAMPLE_MAX_WINNER_PLANE);
    }
    /* A reduction shares a plane among invocations, and its gradient is fused into the next op. */
    if (mode == RESAMPLE_BLEND && footprint == RESAMPLE_ADAPTIVE && height * width == 1) {
        int sums = build_reduce(g, &op_sum, build_cast(g, x, YK_F32), PLANE_AXES);
        return FORMULA(g, &op_divide, sums, graph_scalar(g, (double)plane));
    }
    yk_shape shape = YK_SHAPE(input.dims[0], input.dims[1], height, width);
    return graph_add(
        g,
        (node_spec){&modes[mode], YK_F32, shape, {x}, {{[SLIDE_FOOTPRINT] = (int32_t)footprint}}});
}

static yk_tensor resample(const char *call, yk_tensor x, resample_mode mode,
                          resample_footprint footprint, int64_t height, int64_t width) {
    int id;
    graph *g = call_with(call, 1, &x, &id);
    if (!g) {
        return call_failed(x, x);
    }
    int result = build_resampling(g, id, mode, footprint, height, width);
    return call_result(g, sliding_result(g, result, id));
}

yk_tensor yk_adaptive_average_pool(yk_tensor x, int64_t height, int64_t width) {
    return resample(__func__, x, RESAMPLE_BLEND, RESAMPLE_ADAPTIVE, height, width);
}

yk_tensor yk_adaptive_max_pool(yk_tensor x, int64_t height, int64_t width) {
    return resample(__func__, x, RESAMPLE_MAXIMA, RESAMPLE_ADAPTIVE, height, width);
}

yk_tensor yk_upsample(yk_tensor x, int64_t height, int64_t width, yk_upsample_mode mode) {
    static const resample_footprint footprints[] = {
        [YK_UPSAMPLE_NEAREST] = RESAMPLE_NEAREST,
        [YK_UPSAMPLE_BILINEAR] = RESAMPLE_BILINEAR,
        [YK_UPSAMPLE_BILINEAR_ALIGNED] = RESAMPLE_BILINEAR_ALIGNED,
    };
    if (mode >= YK_UPSAMPLE_NEAREST && mode <= YK_UPSAMPLE_BILINEAR_ALIGNED) {
        return resample(__func__, x, RESAMPLE_BLEND, footprints[mode], height, width);
    }
    graph *g = call_begin(x.context, __func__);
    if (g) {
        graph_refuse(g, "%d is not a mode of upsampling", (int)mode);
    }
    return call_failed(x, x);
}
