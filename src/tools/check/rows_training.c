/* A short training run on all devices: a linear layer, batch norm, tanh, a linear layer and
 * cross-entropy, by SGD. The reference has only the forward pass; central differences train it. */
#include "base/differences.h"
#include "base/shape.h"
#include "tools/check/summary.h"
#include "tools/check/trial.h"

#include <math.h>

enum { BATCH = 37, FEATURES = 12, HIDDEN = 32, CLASSES = 5, STEPS = 4 };

#define LEARNING_RATE 0.5
#define NORM_EPSILON 1e-5
#define NORM_MOMENTUM 0.1
#define NUDGE 1e-6

/* Of each loss, and of the furthest that an element of a tensor has moved. A gradient that is
 * scaled by 0.9 is a hundred times further off. */
#define LOSS_TOLERANCE 1e-4
#define MOVE_TOLERANCE 1e-3

/* In mixed precision, on the way from the input to a weight's gradient. */
#define HALF_ROUNDINGS 12

enum { FIRST, SCALE, SHIFT, SECOND, BIAS, TRAINED, MEAN = TRAINED, VARIANCE, TENSORS };

static const struct {
    const char *name;
    operand_spec start;
} tensors[TENSORS] = {
    {"fc1.weight", {{HIDDEN, FEATURES}, -0.5, 0.5}},
    {"norm.weight", {{HIDDEN}, 0.5, 1.5}},
    {"norm.bias", {{HIDDEN}, -0.5, 0.5}},
    {"fc2.weight", {{CLASSES, HIDDEN}, -0.5, 0.5}},
    {"fc2.bias", {{CLASSES}, -0.5, 0.5}},
    {"norm.running_mean", {{HIDDEN}}},
    {"norm.running_var", {{HIDDEN}, 2, 3}},
};

typedef struct training_row {
    row_head head;
    bool tiled; /* by the least buffers and a small grid */
} training_row;

typedef struct model {
    operand tensors[TENSORS]; /* `floats` stay at the start, and `values` are trained */
    operand inputs;
    operand labels;
    summary channels[HIDDEN]; /* of the last forward pass */
} model;

/* x [BATCH, in] by weight [out, in]. */
static void linear(const double *x, const operand *weight, const double *bias, double *y) {
    size_t out = (size_t)weight->shape.dims[0];
    size_t in = (size_t)weight->shape.dims[1];
    for (size_t i = 0; i < BATCH * out; i++) {
        y[i] = bias ? bias[i % out] : 0;
        for (size_t k = 0; k < in; k++) {
            y[i] += x[i / out * in + k] * weight->values[i % out * in + k];
        }
    }
}

static double reference_loss(model *m) {
    double hidden[BATCH * HIDDEN] = {0};
    linear(m->inputs.values, &m->tensors[FIRST], NULL, hidden);
    summarize(hidden, COUNT_OF(hidden), (grouping){BATCH, HIDDEN, 1}, m->channels);
    for (size_t i = 0; i < COUNT_OF(hidden); i++) {
        const summary *s = &m->channels[i % HIDDEN];
        double normal = (hidden[i] - s->mean) / sqrt(s->deviations / s->count + NORM_EPSILON);
        hidden[i] = tanh(normal * m->tensors[SCALE].values[i % HIDDEN] +
                         m->tensors[SHIFT].values[i % HIDDEN]);
    }
    double logits[BATCH * CLASSES] = {0};
    summary samples[BATCH];
    linear(hidden, &m->tensors[SECOND], m->tensors[BIAS].values, logits);
    summarize(logits, COUNT_OF(logits), (grouping){CLASSES, 1, 1}, samples);
    double loss = 0;
    for (size_t i = 0; i < BATCH; i++) {
        loss += samples[i].log_sum_exp - logits[i * CLASSES + (size_t)m->labels.values[i]];
    }
    return loss / (double)BATCH;
}

static void evaluate(void *m, double *loss) {
    *loss = reference_loss(m);
}

static double *reference_gradient(trial *t, model *m, const operand *x) {
    const sampled_function loss = {evaluate, m, 1, (const double[]){1}, (double[2]){0}};
    double *gradient = ARENA_NEW(&t->memory, double, x->count);
    for (size_t i = 0; i < x->count; i++) {
        gradient[i] = differences_central(&loss, &x->values[i], NUDGE);
    }
    return gradient;
}

/* Gives the loss before the update. */
static double reference_step(trial *t, model *m) {
    double *gradients[TRAINED];
    for (int i = 0; i < TRAINED; i++) {
        gradients[i] = reference_gradient(t, m, &m->tensors[i]);
    }
    double loss = reference_loss(m);
    for (int i = 0; i < TRAINED; i++) {
        for (size_t at = 0; at < m->tensors[i].count; at++) {
            m->tensors[i].values[at] -= LEARNING_RATE * gradients[i][at];
        }
    }
    for (size_t i = 0; i < HIDDEN; i++) {
        double *mean = &m->tensors[MEAN].values[i];
        double *variance = &m->tensors[VARIANCE].values[i];
        *mean += NORM_MOMENTUM * (m->channels[i].mean - *mean);
        *variance += NORM_MOMENTUM * (m->channels[i].deviations / (BATCH - 1) - *variance);
    }
    return loss;
}

static yk_tensor device_loss(trial *t, const model *m) {
    yk_tensor x = yk_linear_with(trial_upload(t, &m->inputs), "fc1", HIDDEN,
                                 YK_OPTIONS(yk_linear_options, .no_bias = true));
    x = yk_linear(yk_tanh(yk_batch_norm(x, "norm", NULL)), "fc2", CLASSES);
    return yk_cross_entropy(x, trial_upload(t, &m->labels), NULL);
}

static double half_error(const trial *t) {
    return dtype_is_half(t->check->variant.type)
               ? HALF_ROUNDINGS * type_rounding(t->check->variant.type)
               : 0;
}

static yk_optimizer *prepare(trial *t, model *m) {
    trial_require(t, yk_step_end(t->yk));
    for (int i = 0; i < TENSORS; i++) {
        const operand *x = &m->tensors[i];
        m->tensors[i] = trial_draw(t, &tensors[i].start, YK_F32);
        trial_require(t, yk_parameter_write(t->yk, tensors[i].name, x->floats, YK_F32, x->shape));
    }
    /* A scale at which no update overflows. */
    trial_require(t,
                  yk_set_loss_scaling(t->yk, YK_OPTIONS(yk_loss_scaling_options, .scale = 1024,
                                                        .off = t->check->variant.type != YK_F16)));
    const yk_optimizer_options options = {sizeof options, YK_SGD, .learning_rate = LEARNING_RATE};
    yk_optimizer *sgd;
    trial_require(t, yk_optimizer_create(t->yk, &options, &sgd));
    yk_step_begin(t->yk);
    return sgd;
}

static void expect_tensor(trial *t, const operand *x, int which) {
    outcome *o =
        trial_fetch(t, tensors[which].name,
                    yk_parameter(t->yk, tensors[which].name, x->shape,
                                 YK_OPTIONS(yk_parameter_options, .buffer = which >= TRAINED)));
    o->expected = x->values;
    double furthest = 0;
    for (size_t i = 0; i < x->count; i++) {
        furthest = fmax(furthest, fabs(x->values[i] - x->floats[i]));
    }
    for (size_t i = 0; i < x->count; i++) {
        o->allowed[i] = (MOVE_TOLERANCE + half_error(t)) * furthest;
    }
    outcome_allow(o, STEPS);
}

static void run(trial *t) {
    model m;
    yk_optimizer *sgd = prepare(t, &m);
    for (int step = 0; step < STEPS; step++) {
        m.inputs = trial_draw(t, &(operand_spec){{BATCH, FEATURES}}, YK_F32);
        m.labels =
            trial_draw(t, &(operand_spec){{BATCH}, 0, CLASSES - 1, .integers = true}, YK_I32);
        yk_tensor loss = device_loss(t, &m);
        yk_minimize(sgd, loss);
        outcome *o = trial_fetch(t, phrase_format("the loss of step %d", step + 1).text, loss);
        trial_next_step(t);
        *o->expected = reference_step(t, &m);
        *o->allowed = (LOSS_TOLERANCE + half_error(t)) * *o->expected;
    }
    for (int i = 0; i < TENSORS; i++) {
        expect_tensor(t, &m.tensors[i], i);
    }
}

static void configure(const void *row, yk_dtype type, yk_options *options) {
    options->precision = type;
    if (((const training_row *)row)->tiled) {
        options->max_buffer_bytes = 4096;
        options->max_groups = 2;
    }
}

static const training_row rows[] = {
    {{"mlp", EACH_HALF}},
    {{"mlp.tiled"}, .tiled = true},
};

const family training_family = {"training", REACH_ALL, run, FAMILY_ROWS(rows), configure};
