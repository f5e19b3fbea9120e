/* The benchmarks of work that memory bounds, as steps run it, in turn with a plain copy. A rate
 * counts each operand and each result once, however often the kernels pass over them. */
#include "base/numbers.h"
#include "base/random.h"
#include "tools/bench/plain_copy.h"
#include "tools/bench/trainer.h"

#include <yoke/yoke.h>

#include <float.h>
#include <math.h>
#include <stdlib.h>

#define CHANNELS 64 /* these two are of a ResNet's first stage */
#define SIDE 56
#define PLANE ((size_t)SIDE * SIDE)
#define WIDTH 768 /* GPT-2's */
#define CHECKED_ELEMENTS 32
#define TOLERANCE 2e-5
#define NORM_EPSILON 1e-5
#define LEARNING_RATE 1e-3
#define MOMENTUM 0.9

/* Two tensors of one shape. A norm's weight is the start of `second`, and its bias follows that. */
typedef struct operands {
    const float *first;
    const float *second;
    yk_shape shape;
    size_t count;
} operands;

typedef struct config {
    const char *name;
    int tensors;   /* that it must read, and that it must write */
    bool pictures; /* its operands are [B, CHANNELS, SIDE, SIDE], and else [rows, WIDTH] */
    /* One element of the result, after so many steps. */
    double (*reference)(const operands *o, size_t index, uint64_t steps);
    /* NULL for an optimizer, whose weight is the first operand and whose gradient the second. */
    yk_tensor (*compute)(yk_tensor x, const operands *o);
    yk_optimizer_options optimizer;
} config;

static yk_tensor kept(yk_context *yk, const char *name) {
    return yk_kept(yk, name, YK_NO_TENSOR);
}

static yk_tensor parameter_of(yk_context *yk, const char *name, yk_shape shape, const float *data) {
    return yk_parameter(
        yk, name, shape,
        YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_DATA, .data = data));
}

static yk_tensor add_relu(yk_tensor x, const operands *o) {
    (void)o;
    return yk_relu(yk_add(x, kept(yk_tensor_context(x), "second")));
}

static double add_relu_reference(const operands *o, size_t index, uint64_t steps) {
    (void)steps;
    return fmax((double)o->first[index] + o->second[index], 0);
}

static yk_tensor channel_bias(yk_tensor x, const operands *o) {
    return yk_add(x,
                  parameter_of(yk_tensor_context(x), "bias", YK_SHAPE(CHANNELS, 1, 1), o->second));
}

static double channel_bias_reference(const operands *o, size_t index, uint64_t steps) {
    (void)steps;
    return (double)o->first[index] + o->second[index / PLANE % CHANNELS];
}

static yk_tensor gelu(yk_tensor x, const operands *o) {
    (void)o;
    return yk_gelu_tanh(x);
}

static double gelu_reference(const operands *o, size_t index, uint64_t steps) {
    (void)steps;
    double x = o->first[index];
    return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

/* `value` by the mean and the variance of `runs` runs of `length` elements, `stride` apart. */
static double standardized(double value, const float *start, size_t runs, size_t stride,
                           size_t length) {
    double sum = 0;
    double squares = 0;
    for (size_t run = 0; run < runs; run++) {
        for (size_t i = 0; i < length; i++) {
            double x = start[run * stride + i];
            sum += x;
            squares += x * x;
        }
    }
    double count = (double)(runs * length);
    double mean = sum / count;
    return (value - mean) / sqrt(squares / count - mean * mean + NORM_EPSILON);
}

static yk_tensor batch_norm(yk_tensor x, const operands *o) {
    yk_context *yk = yk_tensor_context(x);
    yk_tensor weight = parameter_of(yk, "weight", YK_SHAPE(CHANNELS), o->second);
    yk_tensor bias = parameter_of(yk, "bias", YK_SHAPE(CHANNELS), o->second + CHANNELS);
    return yk_normalize_batch(x, 0, weight, bias, NORM_EPSILON, NULL, NULL);
}

static double batch_norm_reference(const operands *o, size_t index, uint64_t steps) {
    (void)steps;
    size_t channel = index / PLANE % CHANNELS;
    double x = standardized(o->first[index], o->first + channel * PLANE, (size_t)o->shape.dims[0],
                            CHANNELS * PLANE, PLANE);
    return x * o->second[channel] + o->second[CHANNELS + channel];
}

static yk_tensor layer_norm(yk_tensor x, const operands *o) {
    yk_context *yk = yk_tensor_context(x);
    yk_tensor weight = parameter_of(yk, "weight", YK_SHAPE(WIDTH), o->second);
    yk_tensor bias = parameter_of(yk, "bias", YK_SHAPE(WIDTH), o->second + WIDTH);
    return yk_normalize_layer(x, 1, weight, bias, NORM_EPSILON);
}

static double layer_norm_reference(const operands *o, size_t index, uint64_t steps) {
    (void)steps;
    size_t column = index % WIDTH;
    double x = standardized(o->first[index], o->first + index - column, 1, 0, WIDTH);
    return x * o->second[column] + o->second[WIDTH + column];
}

static yk_tensor softmax(yk_tensor x, const operands *o) {
    (void)o;
    return yk_softmax(x, -1);
}

static double softmax_reference(const operands *o, size_t index, uint64_t steps) {
    (void)steps;
    const float *row = o->first + index / WIDTH * WIDTH;
    double total = 0;
    for (size_t i = 0; i < WIDTH; i++) {
        total += exp((double)row[i]);
    }
    return exp((double)o->first[index]) / total;
}

static double momentum_reference(const operands *o, size_t index, uint64_t steps) {
    double weight = o->first[index];
    double velocity = 0;
    for (uint64_t step = 0; step < steps; step++) {
        velocity = MOMENTUM * velocity + o->second[index];
        weight -= LEARNING_RATE * velocity;
    }
    return weight;
}

/* Under a constant gradient, the corrected moments are the gradient and its square. */
static double adamw_reference(const operands *o, size_t index, uint64_t steps) {
    double weight = o->first[index];
    double gradient = o->second[index];
    for (uint64_t step = 0; step < steps; step++) {
        weight -= LEARNING_RATE * (0.01 * weight + gradient / (fabs(gradient) + 1e-8));
    }
    return weight;
}

typedef struct measurement {
    const config *config;
    operands operands;
} measurement;

static void record_operands(trainer *t) {
    const measurement *k = t->data;
    const operands *o = &k->operands;
    if (k->config->compute) {
        yk_keep(yk_input(t->yk, o->first, YK_F32, o->shape), "first");
    }
    yk_keep((k->config->compute ? yk_input : yk_constant)(t->yk, o->second, YK_F32, o->shape),
            "second");
}

static void record_work(trainer *t) {
    const measurement *k = t->data;
    const operands *o = &k->operands;
    if (k->config->compute) {
        yk_keep(k->config->compute(kept(t->yk, "first"), o), "result");
    } else {
        yk_set_gradient(parameter_of(t->yk, "result", o->shape, o->first), kept(t->yk, "second"));
        yk_update(t->optimizer);
    }
}

static yk_status read_result(const trainer *t, float *result, size_t bytes) {
    if (!((const measurement *)t->data)->config->compute) {
        return yk_parameter_read(t->yk, "result", result, bytes);
    }
    yk_step_begin(t->yk);
    yk_fetch(kept(t->yk, "result"), result, bytes);
    return yk_step_end(t->yk);
}

/* An error counts against the largest of the sampled elements. An optimizer rounds in each step. */
static yk_status compare(const session *s, const trainer *t, const float *result) {
    const measurement *k = t->data;
    size_t count = k->operands.count;
    double largest = 0;
    double worst = 0;
    for (uint64_t sample = 0; sample < CHECKED_ELEMENTS; sample++) {
        size_t i = sample == 0 ? count - 1 : random_bits(0, sample) % count;
        double expected = k->config->reference(&k->operands, i, t->steps);
        largest = fmax(largest, fabs(expected));
        worst = isfinite(result[i]) ? fmax(worst, fabs(result[i] - expected)) : INFINITY;
    }
    double rounding = k->config->compute ? 0 : (double)t->steps * FLT_EPSILON;
    if (worst > (TOLERANCE + rounding) * largest) {
        return FAIL(s->failure, YK_ERROR_DEVICE,
                    "%s: a result is off by %.3g, among values to %.3g", k->config->name, worst,
                    largest);
    }
    return YK_OK;
}

static yk_status check(const session *s, const trainer *t) {
    size_t bytes = ((const measurement *)t->data)->operands.count * sizeof(float);
    float *result = malloc(bytes);
    if (!result) {
        return FAIL_HOST_MEMORY(s->failure);
    }
    yk_status status = trainer_status(s, t, read_result(t, result, bytes));
    status = status == YK_OK ? compare(s, t, result) : status;
    free(result);
    return status;
}

static yk_status measure(const session *s, trainer *t, sequence *copy) {
    const measurement *k = t->data;
    bench_options alone = {s->devices, .kernels = s->options->kernels};
    TRY(trainer_open(s, t, &alone, &k->config->optimizer));
    double seconds;
    TRY(trainer_run(s, t, 1, &seconds));
    t->record = record_work;
    t->steps = 0;
    TRY(trainer_run(s, t, 1, &seconds)); /* the next step finds a result, so it has another plan */
    contender contenders[] = {{trainer_run, t}, {session_run_sequence, copy}};
    TRY(session_measure(s, contenders, COUNT_OF(contenders), KERNEL_SAMPLE_SECONDS));
    TRY(check(s, t));

    double bytes = (double)k->config->tensors * (double)(k->operands.count * sizeof(float));
    samples rate = samples_rate(bytes / 1e9, &contenders[0].seconds);
    samples copied = samples_rate(2 * (double)plain_copy_bytes(s) / 1e9, &contenders[1].seconds);
    session_report(s, k->config->name, "", "GB/s", rate);
    session_report(s, k->config->name, "/copy", "GB/s", copied);
    session_report(s, k->config->name, "/of-copy", "x", samples_ratio(&rate, &copied));
    return YK_OK;
}

/* What the benchmarks share, once one of them is wanted. */
typedef struct supplies {
    sequence copy;
    float *values; /* of both operands */
} supplies;

static yk_status run_config(const session *s, const config *k, supplies *shared) {
    size_t room = plain_copy_bytes(s) / sizeof(float);
    if (!shared->values) {
        TRY(plain_copy_choose(s, plain_copy_bytes(s), &shared->copy));
        shared->values = bench_random(2 * room, 0);
        TRY(shared->values ? YK_OK : FAIL_HOST_MEMORY(s->failure));
    }
    size_t row = k->pictures ? CHANNELS * PLANE : WIDTH;
    int64_t rows = (int64_t)(room / row);
    yk_shape shape = k->pictures ? YK_SHAPE(rows, CHANNELS, SIDE, SIDE) : YK_SHAPE(rows, WIDTH);
    measurement work = {k, {shared->values, shared->values + room, shape, (size_t)rows * row}};
    trainer t = {record_operands, &work};
    yk_status status = measure(s, &t, &shared->copy);
    yk_close(t.yk);
    return status;
}

yk_status bench_bandwidth(const session *s) {
    static const config configs[] = {
        {"bandwidth/add-relu", 3, true, add_relu_reference, add_relu},
        {"bandwidth/channel-bias", 2, true, channel_bias_reference, channel_bias},
        {"bandwidth/gelu", 2, false, gelu_reference, gelu},
        {"bandwidth/batch-norm", 2, true, batch_norm_reference, batch_norm},
        {"bandwidth/layer-norm", 2, false, layer_norm_reference, layer_norm},
        {"bandwidth/softmax", 2, false, softmax_reference, softmax},
        {"bandwidth/momentum", 5, false, momentum_reference,
         .optimizer = {.kind = YK_SGD, .learning_rate = LEARNING_RATE, .momentum = MOMENTUM}},
        {"bandwidth/adamw", 7, false, adamw_reference,
         .optimizer = {.kind = YK_ADAMW, .learning_rate = LEARNING_RATE}},
    };
    supplies shared = {0};
    yk_status status = YK_OK;
    for (size_t i = 0; status == YK_OK && i < COUNT_OF(configs); i++) {
        if (session_wants(s, configs[i].name, false)) {
            status = run_config(s, &configs[i], &shared);
        }
    }
    sequence_free(&shared.copy);
    free(shared.values);
    return status;
}
