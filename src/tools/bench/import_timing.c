/* Imports save a copy of each byte that is sent, and may cost for each page in every submission. So
 * on GPUs the timed model has about as many weights as a ResNet-50, and about as many batch norms,
 * whose exchanges cut its step into many submissions. It has little arithmetic to hide either. */
#include "tools/bench/import_timing.h"

#include "executor/device.h"
#include "runtime/parts.h"
#include "tools/bench/trainer.h"

#include <yoke/yoke.h>

#include <stdlib.h>

#define ROWS_PER_DEVICE 8
#define COMPARED_STEPS 3
#define LEAST_GAIN 1.04

enum { COPYING, IMPORTING, WAYS };

typedef struct stack {
    int layers;
    int64_t width;
    int64_t rows;
    float *inputs; /* [rows, width] */
} stack;

static void record_step(trainer *t) {
    const stack *model = t->data;
    yk_tensor input = yk_input(t->yk, model->inputs, YK_F32, YK_SHAPE(model->rows, model->width));
    yk_tensor x = input;
    for (int i = 0; i < model->layers; i++) {
        yk_tensor mixed = yk_linear(x, phrase_format("linear%d", i).text, model->width);
        x = yk_add(x, yk_batch_norm(mixed, phrase_format("norm%d", i).text, NULL));
    }
    yk_tensor loss = yk_mean(yk_square(yk_subtract(x, input)), YK_ALL_AXES);
    yk_minimize(t->optimizer, loss);
    yk_fetch(loss, &t->loss, sizeof t->loss);
}

static yk_status open_way(session s, const char *host_import, trainer *t) {
    bench_options options = *s.options;
    options.host_import = host_import;
    s.options = &options;
    return trainer_open(&s, t, &options,
                        YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 1e-3));
}

static bool runs_on_gpus(const yk_context *yk) {
    bool gpus = true;
    for (size_t i = 0; i < yk_device_count(yk); i++) {
        gpus &= yk_device_at(yk, i)->type != YK_DEVICE_CPU;
    }
    return gpus;
}

static yk_status find_fault(const session *s, trainer *ways, phrase *fault) {
    for (int way = 0; way < WAYS; way++) {
        double seconds;
        TRY(trainer_run(s, &ways[way], COMPARED_STEPS, &seconds));
    }
    TRY(trainer_status(s, &ways[COPYING], yk_replicas_check(ways[COPYING].yk)));
    if (!context_manager(ways[IMPORTING].yk)->shared_outboxes) {
        *fault = phrase_format("a driver refused to import");
    } else if (ways[IMPORTING].loss != ways[COPYING].loss) {
        *fault = phrase_format("the loss is %.9g, but %.9g with copies",
                               (double)ways[IMPORTING].loss, (double)ways[COPYING].loss);
    } else if (yk_replicas_check(ways[IMPORTING].yk) != YK_OK) {
        *fault = phrase_format("%s", yk_error(ways[IMPORTING].yk));
    }
    return YK_OK;
}

static yk_status measure(const session *s, stack *model, trainer *ways, import_timing *timing) {
    TRY(open_way(*s, "off", &ways[COPYING]));
    TRY(open_way(*s, "on", &ways[IMPORTING]));
    bool gpus = runs_on_gpus(ways[COPYING].yk);
    *model = gpus ? (stack){48, 736} : (stack){4, 256};
    model->rows = ROWS_PER_DEVICE * (int64_t)yk_device_count(ways[COPYING].yk);
    model->inputs = bench_random((size_t)(model->rows * model->width), 0);
    TRY(model->inputs ? YK_OK : FAIL_HOST_MEMORY(s->failure));
    TRY(find_fault(s, ways, &timing->fault));
    if (*timing->fault.text) {
        return YK_OK;
    }
    contender steps[WAYS] = {{trainer_run, &ways[COPYING]}, {trainer_run, &ways[IMPORTING]}};
    TRY(session_measure(s, steps, WAYS, gpus ? STEP_SAMPLE_SECONDS : KERNEL_SAMPLE_SECONDS));
    timing->speed =
        samples_median(samples_ratio(&steps[COPYING].seconds, &steps[IMPORTING].seconds));
    return YK_OK;
}

yk_status import_timing_measure(const char *devices, double timeout_seconds, import_timing *timing,
                                yk_failure *failure) {
    *timing = (import_timing){0};
    session s = {&(bench_options){devices, .timeout_seconds = timeout_seconds}, failure};
    stack model = {0};
    trainer ways[WAYS] = {{record_step, &model}, {record_step, &model}};
    yk_status status = measure(&s, &model, ways, timing);
    for (int way = 0; way < WAYS; way++) {
        yk_close(ways[way].yk);
    }
    free(model.inputs);
    return status;
}

bool import_timing_decide(const import_timing *timing, bool usual) {
    return usual ? timing->speed * LEAST_GAIN > 1 : timing->speed >= LEAST_GAIN;
}
