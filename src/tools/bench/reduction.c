/* The benchmark of a step that does little but reduce one large gradient and publish the update. */
#include "base/numbers.h"
#include "tools/bench/trainer.h"

#include <yoke/yoke.h>

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LEARNING_RATE (1.0 / 1024)

/* Sample i of the batch has the scale i + 1, so that no device's part can stand in for another's.
 * The loss is the sum of scale * pattern * weight. */
static void record(trainer *t) {
    yk_shape shape = YK_SHAPE(*(const int64_t *)t->data);
    int64_t batch = (int64_t)yk_device_count(t->yk);
    float scales[YK_MAX_LOCAL_DEVICES];
    for (int64_t i = 0; i < batch; i++) {
        scales[i] = (float)(i + 1);
    }
    yk_tensor scale = yk_input(t->yk, scales, YK_F32, YK_SHAPE(batch, 1));
    yk_tensor pattern = yk_parameter(t->yk, "pattern", shape,
                                     YK_OPTIONS(yk_parameter_options, .spread = 1, .buffer = true));
    yk_tensor weight = yk_parameter(t->yk, "weight", shape, NULL);
    yk_minimize(t->optimizer,
                yk_sum(yk_multiply(yk_multiply(scale, pattern), weight), YK_ALL_AXES));
}

static yk_status compare(const session *s, const char *name, const trainer *t, float *values,
                         size_t count) {
    float *pattern = values + count;
    TRY(trainer_status(s, t, yk_parameter_read(t->yk, "weight", values, count * sizeof *values)));
    TRY(trainer_status(s, t, yk_parameter_read(t->yk, "pattern", pattern, count * sizeof *values)));
    double devices = (double)yk_device_count(t->yk);
    double steps = (double)t->steps;
    for (size_t i = 0; i < count; i++) {
        double expected = -LEARNING_RATE * steps * devices * (devices + 1) / 2 * pattern[i];
        if (!(fabs(values[i] - expected) <= (steps + devices) * FLT_EPSILON * fabs(expected))) {
            return FAIL(s->failure, YK_ERROR_DEVICE, "%s: element %zu is %.9g, but should be %.9g",
                        name, i, (double)values[i], expected);
        }
    }
    return trainer_status(s, t, yk_replicas_check(t->yk));
}

static yk_status measure(const session *s, const char *name, trainer *t, size_t count) {
    /* Unequal shares could leave a device without a sample. */
    bench_options options = {s->devices, .kernels = s->options->kernels};
    TRY(trainer_open(
        s, t, &options,
        YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = LEARNING_RATE)));
    contender step = {trainer_run, t};
    TRY(session_measure(s, &step, 1, STEP_SAMPLE_SECONDS));

    float *values = malloc(2 * count * sizeof *values);
    yk_status status = values ? compare(s, name, t, values, count) : FAIL_HOST_MEMORY(s->failure);
    free(values);
    TRY(status);

    samples milliseconds = step.seconds;
    for (int i = 0; i < milliseconds.count; i++) {
        milliseconds.values[i] *= 1e3;
    }
    double gigabytes = (double)(count * sizeof *values) / 1e9;
    session_report(s, name, "", "GB/s", samples_rate(gigabytes, &step.seconds));
    session_report(s, name, "/time", "ms", milliseconds);
    return YK_OK;
}

yk_status bench_reduction(const session *s) {
    static const struct {
        const char *name;
        int64_t elements;
        bool large;
    } sizes[] = {{"reduction/16MiB", 4 * MIB}, {"reduction/256MiB", 64 * MIB, true}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (!session_wants(s, sizes[i].name, sizes[i].large)) {
            continue;
        }
        if (!strchr(s->devices, ',')) {
            session_notice(s, phrase_format("%s is left out: it needs two devices, such as %s,%s",
                                            sizes[i].name, s->devices, s->devices)
                                  .text);
            continue;
        }
        trainer t = {record, &sizes[i].elements};
        yk_status status = measure(s, sizes[i].name, &t, (size_t)sizes[i].elements);
        yk_close(t.yk);
        TRY(status);
    }
    return YK_OK;
}
