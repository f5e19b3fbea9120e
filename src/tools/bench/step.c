/* The benchmarks of whole training steps, on all devices and on the first alone. */
#include "base/numbers.h"
#include "tools/bench/trainer.h"

#include <yoke/yoke.h>

#include <math.h>
#include <stdlib.h>

#define SIDE 28
#define CLASSES 10
#define DEEP_LAYERS 8
#define CHECKED_STEPS 3
#define LOSS_TOLERANCE 1e-4

typedef struct config {
    const char *name;
    yk_tensor (*model)(yk_tensor x, const yk_model_options *options);
    int64_t batch;
    bool large;
    yk_placement_options placement; /* on all devices */
    float *pixels;
    int32_t *labels;
} config;

/* Layers of equal work, as a pipeline wants them. */
static yk_tensor deep_mlp(yk_tensor x, const yk_model_options *options) {
    (void)options;
    x = yk_flatten(x);
    for (int layer = 0; layer < DEEP_LAYERS; layer++) {
        yk_tensor y = yk_linear(x, phrase_format("fc%d", layer).text, (int64_t)SIDE * SIDE);
        x = yk_add(x, yk_relu(y));
    }
    return yk_linear(yk_layer_norm(x, "norm", NULL), "head", CLASSES);
}

static void record(trainer *t) {
    const config *k = t->data;
    yk_tensor x = yk_input(t->yk, k->pixels, YK_F32, YK_SHAPE(k->batch, 1, SIDE, SIDE));
    yk_tensor labels = yk_input(t->yk, k->labels, YK_I32, YK_SHAPE(k->batch));
    yk_tensor loss = yk_cross_entropy(k->model(x, NULL), labels, NULL);
    yk_minimize(t->optimizer, loss);
    yk_fetch(loss, &t->loss, sizeof t->loss);
}

/* A single device has no other to be checked against, so its plain kernels stand in. The optimizer
 * is SGD because Adam would hide a gradient of the wrong scale from the check. */
static yk_status open_both(const session *s, trainer *all, trainer *alone) {
    const yk_optimizer_options *sgd =
        YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 0.01, .momentum = 0.9);
    TRY(trainer_open(s, all, s->options, sgd));
    TRY(trainer_status(s, all, yk_set_placement(all->yk, &((const config *)all->data)->placement)));
    bench_options first = {yk_device_at(all->yk, 0)->id,
                           .kernels = yk_device_count(all->yk) > 1 ? s->options->kernels : "plain"};
    return trainer_open(s, alone, &first, sgd);
}

/* Later steps would part by rounding, as soon as it flips a ReLU. */
static yk_status check_first_steps(const session *s, const char *name, trainer *all,
                                   trainer *alone) {
    for (int step = 1; step <= CHECKED_STEPS; step++) {
        double seconds;
        TRY(trainer_run(s, all, 1, &seconds));
        TRY(trainer_run(s, alone, 1, &seconds));
        if (!(fabsf(all->loss - alone->loss) <= LOSS_TOLERANCE * alone->loss)) {
            return FAIL(s->failure, YK_ERROR_DEVICE,
                        "%s: the loss of step %d is %.7g on %s, but %.7g in the run on %s that "
                        "checks it",
                        name, step, (double)all->loss, s->devices, (double)alone->loss,
                        yk_device_at(alone->yk, 0)->id);
        }
    }
    return YK_OK;
}

static yk_status check_last_step(const session *s, const char *name, const trainer *all,
                                 float early_loss) {
    if (!(all->loss < early_loss)) {
        return FAIL(s->failure, YK_ERROR_DEVICE,
                    "%s: training on one batch took the loss from %.7g to %.7g", name,
                    (double)early_loss, (double)all->loss);
    }
    return trainer_status(s, all, yk_replicas_check(all->yk));
}

static void report_count(const session *s, const char *name, const char *suffix, uint64_t count,
                         uint64_t steps) {
    session_report(s, name, suffix, "per step", (samples){1, {(double)count / (double)steps}});
}

static yk_status measure(const session *s, const config *k, trainer *all, trainer *alone) {
    TRY(open_both(s, all, alone));
    TRY(check_first_steps(s, k->name, all, alone));
    bool several = yk_device_count(all->yk) > 1;
    float early_loss = all->loss;
    yk_device_usage before = trainer_usage(all);
    contender contenders[] = {{trainer_run, all}, {trainer_run, alone}};
    TRY(session_measure(s, contenders, several ? 2 : 1, STEP_SAMPLE_SECONDS));
    yk_device_usage after = trainer_usage(all);
    TRY(check_last_step(s, k->name, all, early_loss));

    samples together = samples_rate((double)k->batch, &contenders[0].seconds);
    session_report(s, k->name, "", "samples/s", together);
    if (several) {
        session first = *s;
        first.devices = yk_device_at(alone->yk, 0)->id;
        samples single = samples_rate((double)k->batch, &contenders[1].seconds);
        session_report(&first, k->name, "/alone", "samples/s", single);
        session_report(s, k->name, "/speedup", "x", samples_ratio(&together, &single));
    }
    uint64_t steps = all->steps - CHECKED_STEPS;
    report_count(s, k->name, "/allocations", after.allocations - before.allocations, steps);
    report_count(s, k->name, "/compilations", after.compilations - before.compilations, steps);
    report_count(s, k->name, "/recordings", after.recordings - before.recordings, steps);
    return YK_OK;
}

static yk_status run_config(const session *s, config k) {
    k.pixels = bench_random((size_t)k.batch * SIDE * SIDE, 0);
    k.labels = malloc((size_t)k.batch * sizeof *k.labels);
    for (int64_t i = 0; k.labels && i < k.batch; i++) {
        k.labels[i] = (int32_t)(i % CLASSES);
    }
    trainer all = {record, &k};
    trainer alone = all;
    yk_status status =
        k.pixels && k.labels ? measure(s, &k, &all, &alone) : FAIL_HOST_MEMORY(s->failure);
    yk_close(alone.yk);
    yk_close(all.yk);
    free(k.labels);
    free(k.pixels);
    return status;
}

yk_status bench_step(const session *s) {
    static const config configs[] = {
        {"step/mlp/128", yk_mlp, 128},
        {"step/mlp/4096", yk_mlp, 4096, true},
        {"step/cnn/128", yk_cnn, 128},
        {"step/cnn/4096", yk_cnn, 4096, true},
        {"pipeline/mlp/512", deep_mlp, 512, true, {.kind = YK_PLACE_PIPELINE}},
        {"pipeline/mlp/2048", deep_mlp, 2048, true, {.kind = YK_PLACE_PIPELINE}},
    };
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        if (session_wants(s, configs[i].name, configs[i].large)) {
            TRY(run_config(s, configs[i]));
        }
    }
    return YK_OK;
}
