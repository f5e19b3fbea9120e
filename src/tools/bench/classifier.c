/* The benchmark of a linear layer with very many classes and its cross-entropy, on one device. */
#include "base/numbers.h"
#include "tools/bench/products.h"
#include "tools/bench/trainer.h"

#include <yoke/yoke.h>

#include <math.h>
#include <stdlib.h>

#define ROWS 64
#define WIDTH 512
#define PRODUCT_CLASSES 65536 /* one product's weights are then far beyond any cache */
#define SIZES 2

typedef struct config {
    int64_t classes;
    const float *features;
} config;

/* The gain stands for a backbone, which needs the features' gradient. */
static void record(trainer *t) {
    const config *k = t->data;
    int32_t labels[ROWS];
    for (int64_t row = 0; row < ROWS; row++) {
        labels[row] = (int32_t)(row * k->classes / ROWS);
    }
    yk_tensor gain =
        yk_parameter(t->yk, "gain", YK_SHAPE(WIDTH), YK_OPTIONS(yk_parameter_options, .center = 1));
    yk_tensor x = yk_multiply(yk_input(t->yk, k->features, YK_F32, YK_SHAPE(ROWS, WIDTH)), gain);
    yk_tensor loss = yk_cross_entropy(yk_linear(x, "fc", k->classes),
                                      yk_input(t->yk, labels, YK_I32, YK_SHAPE(ROWS)), NULL);
    yk_minimize(t->optimizer, loss);
    yk_fetch(loss, &t->loss, sizeof t->loss);
}

/* The seconds for each class of the forward product and of its two gradients, each by itself. */
static yk_status time_products(const session *s, const char *name, double *seconds) {
    const workload products[] = {
        {.matmul = {ROWS, PRODUCT_CLASSES, WIDTH}, .transposed = {false, true}},
        {.matmul = {ROWS, WIDTH, PRODUCT_CLASSES}},
        {.matmul = {PRODUCT_CLASSES, WIDTH, ROWS}, .transposed = {true, false}},
    };
    *seconds = 0;
    for (size_t i = 0; i < COUNT_OF(products); i++) {
        samples times;
        TRY(bench_time_product(s, name, &products[i], &times));
        *seconds += samples_median(times) / PRODUCT_CLASSES;
    }
    return YK_OK;
}

/* Random logits with the variance v give a loss of about log(classes) + v / 2, and v is 1/9. */
static yk_status begin(const session *s, const char *name, trainer *t) {
    bench_options alone = {s->devices, .kernels = s->options->kernels};
    TRY(trainer_open(s, t, &alone,
                     YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 0.1)));
    double seconds;
    TRY(trainer_run(s, t, 1, &seconds));
    double first = t->loss;
    TRY(trainer_run(s, t, 1, &seconds));
    double expected = log((double)((const config *)t->data)->classes) + 1.0 / 18;
    if (!(fabs(first - expected) < 0.2 && t->loss < first)) {
        return FAIL(s->failure, YK_ERROR_DEVICE,
                    "%s: the first losses are %.7g and %.7g, but should fall from about %.3g", name,
                    first, (double)t->loss, expected);
    }
    return YK_OK;
}

static yk_status measure(const session *s, const char *name, trainer *trainers) {
    contender contenders[SIZES];
    for (int i = 0; i < SIZES; i++) {
        TRY(begin(s, name, &trainers[i]));
        contenders[i] = (contender){trainer_run, &trainers[i]};
    }
    double products[2];
    TRY(time_products(s, name, &products[0]));
    TRY(session_measure(s, contenders, SIZES, STEP_SAMPLE_SECONDS));
    TRY(time_products(s, name, &products[1]));

    double classes = (double)((const config *)trainers[1].data)->classes;
    const samples *seconds = &contenders[1].seconds;
    double bytes = (double)yk_device_usage_at(trainers[1].yk, 0)->peak_bytes;
    double fewer_bytes = (double)yk_device_usage_at(trainers[0].yk, 0)->peak_bytes;
    session_report(s, name, "", "samples/s", samples_rate(ROWS, seconds));
    session_report(s, name, "/memory", "GB", (samples){1, {bytes / 1e9}});
    session_report(s, name, "/of-products", "x",
                   samples_rate(classes * (products[0] + products[1]) / 2, seconds));
    session_report(s, name, "/time-growth", "x", samples_ratio(seconds, &contenders[0].seconds));
    session_report(s, name, "/memory-growth", "x", (samples){1, {bytes / fewer_bytes}});
    return YK_OK;
}

static yk_status run_classes(const session *s, const char *name, int64_t classes) {
    float *features = bench_random((size_t)ROWS * WIDTH, 0);
    const config configs[SIZES] = {{classes / 10, features}, {classes, features}};
    trainer trainers[SIZES] = {{record, &configs[0]}, {record, &configs[1]}};
    yk_status status = features ? measure(s, name, trainers) : FAIL_HOST_MEMORY(s->failure);
    yk_close(trainers[0].yk);
    yk_close(trainers[1].yk);
    free(features);
    return status;
}

yk_status bench_classifier(const session *s) {
    static const int classes[] = {200000, 2000000};
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        phrase name = phrase_format("classifier/%d", classes[i]);
        /* Not every GPU has room for the second, so it always has to be named in full. */
        session named = *s;
        named.discrete &= i == 0;
        if (session_wants(&named, name.text, true)) {
            TRY(run_classes(s, name.text, classes[i]));
        }
    }
    return YK_OK;
}
