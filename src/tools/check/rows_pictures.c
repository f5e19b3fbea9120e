/* Pooling and upsampling. */
#include "base/shape.h"
#include "tools/check/resampling.h"
#include "tools/check/trial.h"

enum { SAMPLES = 2, CHANNELS = 3, CHANNELS_IN_RUNS = 8 };

typedef struct picture_row {
    row_head head;
    resample_problem problem; /* a sliding window's output is left out */
    bool channels_last;       /* on a GPU */
} picture_row;

/* A depthwise convolution with ones changes nothing but the order in memory. */
static yk_tensor as_convolved(const trial *t, yk_tensor x) {
    yk_tensor ones = yk_full(t->yk, YK_SHAPE(CHANNELS_IN_RUNS, 1, 1, 1), 1);
    return yk_convolve(x, ones, YK_OPTIONS(yk_window_options, .groups = CHANNELS_IN_RUNS));
}

static yk_tensor build(const trial *t, const yk_tensor *x) {
    const picture_row *row = trial_row(t);
    return row->channels_last ? as_convolved(t, resample_op(as_convolved(t, x[0]), &row->problem))
                              : resample_op(x[0], &row->problem);
}

static phrase in_pytorch(const resample_problem *p) {
    static const char *const modes[] = {[RESAMPLE_BY_WINDOW] = "",
                                        [RESAMPLE_BY_PADDED_INPUT] = ", ceil_mode=True",
                                        [RESAMPLE_BY_INPUT] =
                                            ", ceil_mode=True, count_include_pad=False"};
    const window *w = &p->window;
    const char *pool = p->mode == RESAMPLE_MAXIMA ? "max" : "avg";
    phrase output = phrase_format("(%u, %u)", w->output[0], w->output[1]);
    switch (p->footprint) {
    case RESAMPLE_WINDOW:
        return phrase_format("F.%s_pool2d(a, (%u, %u), (%u, %u), (%u, %u)%s)", pool, w->size[0],
                             w->size[1], w->stride[0], w->stride[1], w->padding[0], w->padding[1],
                             modes[p->divisor]);
    case RESAMPLE_ADAPTIVE:
        return phrase_format("F.adaptive_%s_pool2d(a, %s)", pool, output.text);
    case RESAMPLE_NEAREST:
        return phrase_format("F.interpolate(a, %s)", output.text);
    default:
        return phrase_format("F.interpolate(a, %s, mode='bilinear', align_corners=%s)", output.text,
                             p->footprint == RESAMPLE_BILINEAR_ALIGNED ? "True" : "False");
    }
}

static op_call draw(trial *t) {
    const picture_row *row = trial_row(t);
    const uint32_t *input = row->problem.window.input;
    int channels = row->channels_last ? CHANNELS_IN_RUNS : CHANNELS;
    /* Coarse values tie, and the first must win. */
    trial_add_operand(t, &(operand_spec){{SAMPLES, channels, input[0], input[1]}, 0, 1, COARSE});
    return (op_call){build, trial_keep(t, in_pytorch(&row->problem))};
}

static void run(trial *t) {
    resample_problem p = ((const picture_row *)trial_row(t))->problem;
    window *w = &p.window;
    outcome *y = trial_call_op(t, COARSE);
    const operand *x = &t->operands[0];
    w->output[0] = (uint32_t)y->shape.dims[2];
    w->output[1] = (uint32_t)y->shape.dims[3];
    for (int plane = 0; plane < SAMPLES * x->shape.dims[1]; plane++) {
        int64_t from = plane * shape_span(x->shape, 2, 4);
        int64_t to = plane * shape_span(y->shape, 2, 4);
        reference_resampling(&p, x->floats + from, t->flowing_back.floats + to, y->expected + to,
                             x->gradient->expected + from);
    }
    if (p.mode == RESAMPLE_BLEND) {
        size_t terms = MAX(x->count / y->count, y->count / x->count);
        outcome_allow(y, CHAIN_UNITS + 4.0 * (double)terms);
        outcome_allow(x->gradient, CHAIN_UNITS + 4.0 * (double)terms);
    }
}

#define SLIDING(side, by, around)                                                        \
    {                                                                                    \
        {9, 11}, .size = {side, side}, .stride = {by, by}, .padding = { around, around } \
    }

/* In ceil_mode, the last window hangs over both ends. */
#define UNEVEN                                                        \
    {                                                                 \
        {6, 9}, .size = {3, 2}, .stride = {2, 4}, .padding = { 1, 0 } \
    }

static const picture_row rows[] = {
    {{"max_pool.2x2", EACH_STYLE | EACH_HALF},
     {RESAMPLE_WINDOW, RESAMPLE_MAXIMA, {{8, 16}, .size = {2, 2}, .stride = {2, 2}}}},
    {{"max_pool.overlapping"}, {RESAMPLE_WINDOW, RESAMPLE_MAXIMA, SLIDING(3, 2, 1)}},
    {{"max_pool.channels_last"}, {RESAMPLE_WINDOW, RESAMPLE_MAXIMA, SLIDING(3, 2, 1)}, true},
    {{"max_pool.tall"},
     {RESAMPLE_WINDOW,
      RESAMPLE_MAXIMA,
      {{53, 41}, .size = {3, 3}, .stride = {1, 1}, .padding = {1, 1}}}},
    {{"max_pool.wide"},
     {RESAMPLE_WINDOW,
      RESAMPLE_MAXIMA,
      {{2, 6200}, .size = {4, 4}, .stride = {3, 3}, .padding = {1, 1}}}},
    {{"average_pool", EACH_STYLE}, {RESAMPLE_WINDOW, RESAMPLE_BLEND, SLIDING(3, 2, 1)}},
    {{"max_pool.uneven", EACH_STYLE},
     {RESAMPLE_WINDOW, RESAMPLE_MAXIMA, UNEVEN, RESAMPLE_BY_PADDED_INPUT}},
    {{"average_pool.ceil_mode"},
     {RESAMPLE_WINDOW, RESAMPLE_BLEND, UNEVEN, RESAMPLE_BY_PADDED_INPUT}},
    {{"average_pool.without_padding"},
     {RESAMPLE_WINDOW, RESAMPLE_BLEND, UNEVEN, RESAMPLE_BY_INPUT}},
    {{"adaptive_average_pool"}, {RESAMPLE_ADAPTIVE, RESAMPLE_BLEND, {{9, 11}, {4, 3}}}},
    {{"adaptive_max_pool"}, {RESAMPLE_ADAPTIVE, RESAMPLE_MAXIMA, {{9, 11}, {4, 3}}}},
    {{"adaptive_max_pool.channels_last"},
     {RESAMPLE_ADAPTIVE, RESAMPLE_MAXIMA, {{9, 11}, {4, 3}}},
     true},
    {{"adaptive_max_pool.large"}, {RESAMPLE_ADAPTIVE, RESAMPLE_MAXIMA, {{91, 101}, {1, 2}}}},
    {{"upsample.nearest"}, {RESAMPLE_NEAREST, RESAMPLE_BLEND, {{5, 3}, {11, 7}}}},
    {{"upsample.bilinear"}, {RESAMPLE_BILINEAR, RESAMPLE_BLEND, {{5, 3}, {11, 7}}}},
    {{"upsample.channels_last"}, {RESAMPLE_BILINEAR, RESAMPLE_BLEND, {{5, 3}, {11, 7}}}, true},
    {{"upsample.aligned"}, {RESAMPLE_BILINEAR_ALIGNED, RESAMPLE_BLEND, {{5, 3}, {11, 7}}}},
    {{"upsample.long_side.large"}, {RESAMPLE_BILINEAR, RESAMPLE_BLEND, {{1, 40001}, {1, 70003}}}},
};

const family pictures_family = {"pictures", REACH_DEVICE, run, FAMILY_ROWS(rows), .draw = draw};
