/* The optimizers' formulas, on given gradients. */
#include "tools/check/trial.h"

#include <math.h>

#define UPDATES 3

typedef struct optimizer_row {
    row_head head;
    int64_t count;
    yk_optimizer_options options; /* with every number that its kind reads */
    bool overflows;               /* with loss scaling, and an infinity in the second gradient */
} optimizer_row;

typedef struct moments {
    double first;
    double second;
} moments;

/* PyTorch's formulas. Updates count from 1. */
static double updated(const yk_optimizer_options *o, double weight, double gradient, moments *m,
                      int update) {
    if (o->kind == YK_ADAMW) {
        weight *= 1 - o->learning_rate * o->weight_decay;
    } else {
        gradient += o->weight_decay * weight;
    }
    if (o->kind == YK_SGD) {
        m->first = o->momentum * m->first + gradient;
        return weight -
               o->learning_rate * (o->nesterov ? gradient + o->momentum * m->first : m->first);
    }
    m->first = o->beta1 * m->first + (1 - o->beta1) * gradient;
    m->second = o->beta2 * m->second + (1 - o->beta2) * gradient * gradient;
    return weight - o->learning_rate * m->first / (1 - pow(o->beta1, update)) /
                        (sqrt(m->second / (1 - pow(o->beta2, update))) + o->epsilon);
}

static double clipping_factor(const yk_optimizer_options *o, const operand *gradient) {
    double squares = 0;
    for (size_t i = 0; i < gradient->count; i++) {
        squares += gradient->values[i] * gradient->values[i];
    }
    return o->clip_norm > 0 ? fmin(o->clip_norm / (sqrt(squares) + 1e-6), 1) : 1;
}

static yk_tensor weight_of(const trial *t, const operand *start) {
    return yk_parameter(
        t->yk, "weight", start->shape,
        YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_DATA, .data = start->floats));
}

static yk_optimizer *prepare(trial *t, const optimizer_row *row) {
    yk_optimizer *optimizer;
    trial_require(t, yk_step_end(t->yk));
    trial_require(t, row->overflows ? yk_set_loss_scaling(t->yk, NULL) : YK_OK);
    trial_require(t, yk_optimizer_create(t->yk, &row->options, &optimizer));
    yk_step_begin(t->yk);
    return optimizer;
}

static void run(trial *t) {
    const optimizer_row *row = trial_row(t);
    yk_optimizer *optimizer = prepare(t, row);
    operand weight = trial_draw(t, &(operand_spec){{row->count}}, YK_F32);
    moments *state = ARENA_NEW(&t->memory, moments, weight.count);
    for (int step = 0, updates = 0; updates < UPDATES; step++) {
        /* Coarse, so that the sum of its squares is exact. */
        operand gradient = trial_draw(t, &(operand_spec){{1, row->count}, .step = 0x1p-5}, YK_F32);
        bool skipped = row->overflows && step == 1;
        if (skipped) {
            operand_set(&gradient, gradient.count - 1, INFINITY);
        }
        yk_minimize(
            optimizer,
            yk_sum(yk_multiply(weight_of(t, &weight), trial_upload(t, &gradient)), YK_ALL_AXES));
        trial_next_step(t);
        updates += !skipped;
        double factor = clipping_factor(&row->options, &gradient);
        for (size_t i = 0; !skipped && i < weight.count; i++) {
            weight.values[i] = updated(&row->options, weight.values[i], factor * gradient.values[i],
                                       &state[i], updates);
        }
    }
    outcome *o = trial_fetch(t, "the weight", weight_of(t, &weight));
    o->expected = weight.values;
    outcome_allow(o, CHAIN_UNITS);
}

#define SGD(...) \
    { sizeof(yk_optimizer_options), YK_SGD, .learning_rate = 0.1, __VA_ARGS__ }
#define ADAM(kind)                                                                        \
    {                                                                                     \
        sizeof(yk_optimizer_options), kind, .learning_rate = 0.1, .weight_decay = 0.05,   \
                                            .beta1 = 0.9, .beta2 = 0.999, .epsilon = 0.01 \
    }

static const optimizer_row rows[] = {
    {{"sgd"}, 301, SGD(.weight_decay = 0.05)},
    {{"sgd.momentum"}, 301, SGD(.momentum = 0.9)},
    {{"sgd.nesterov"}, 301, SGD(.momentum = 0.9, .nesterov = true)},
    {{"sgd.clipping"}, 301, SGD(.clip_norm = 4)},
    {{"adam"}, 301, ADAM(YK_ADAM)},
    {{"adamw"}, 301, ADAM(YK_ADAMW)},
    {{"adamw.vectors"}, 4100, ADAM(YK_ADAMW)},
    {{"adamw.overflow"}, 301, ADAM(YK_ADAMW), .overflows = true},
};

const family optimizers_family = {"optimizers", REACH_STATE, run, FAMILY_ROWS(rows)};
