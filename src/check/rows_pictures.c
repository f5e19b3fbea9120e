/* Pooling and upsampling. */
#include "base/shape.h"
#include "check/differences.h"
#include "check/resampling.h"

enum { SAMPLES = 2, CHANNELS = 3 };

typedef struct picture_row {
    row_head head;
    resample_problem problem; /* a sliding window's output is left out */
} picture_row;

static void run(trial *t) {
    resample_problem p = ((const picture_row *)trial_row(t))->problem;
    window *w = &p.window;
    /* Coarse values tie, and the first must win. */
    const operand *x = trial_add_operand(
        t, &(operand_spec){{SAMPLES, CHANNELS, w->input[0], w->input[1]}, 0, 1, COARSE});
    yk_tensor input;
    trial_upload_operands(t, &input);
    outcome *y = trial_fetch_with_gradients(t, resample_op(input, &p), COARSE);
    w->output[0] = (uint32_t)y->shape.dims[2];
    w->output[1] = (uint32_t)y->shape.dims[3];
    for (int plane = 0; plane < SAMPLES * CHANNELS; plane++) {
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

static const picture_row rows[] = {
    {{"max_pool.2x2", EACH_STYLE | EACH_HALF},
     {RESAMPLE_WINDOW, RESAMPLE_MAXIMA, {{8, 16}, .size = {2, 2}, .stride = {2, 2}}}},
    {{"max_pool.overlapping"}, {RESAMPLE_WINDOW, RESAMPLE_MAXIMA, SLIDING(3, 2, 1)}},
    {{"max_pool.tall"},
     {RESAMPLE_WINDOW,
      RESAMPLE_MAXIMA,
      {{53, 41}, .size = {3, 3}, .stride = {1, 1}, .padding = {1, 1}}}},
    {{"max_pool.wide"},
     {RESAMPLE_WINDOW,
      RESAMPLE_MAXIMA,
      {{2, 6200}, .size = {4, 4}, .stride = {3, 3}, .padding = {1, 1}}}},
    {{"average_pool", EACH_STYLE}, {RESAMPLE_WINDOW, RESAMPLE_BLEND, SLIDING(3, 2, 1)}},
    {{"adaptive_average_pool"}, {RESAMPLE_ADAPTIVE, RESAMPLE_BLEND, {{9, 11}, {4, 3}}}},
    {{"adaptive_max_pool"}, {RESAMPLE_ADAPTIVE, RESAMPLE_MAXIMA, {{9, 11}, {4, 3}}}},
    {{"adaptive_max_pool.large"}, {RESAMPLE_ADAPTIVE, RESAMPLE_MAXIMA, {{91, 101}, {1, 2}}}},
    {{"upsample.nearest"}, {RESAMPLE_NEAREST, RESAMPLE_BLEND, {{5, 3}, {11, 7}}}},
    {{"upsample.bilinear"}, {RESAMPLE_BILINEAR, RESAMPLE_BLEND, {{5, 3}, {11, 7}}}},
    {{"upsample.aligned"}, {RESAMPLE_BILINEAR_ALIGNED, RESAMPLE_BLEND, {{5, 3}, {11, 7}}}},
};

const family pictures_family = {"pictures", REACH_DEVICE, run, FAMILY_ROWS(rows)};
