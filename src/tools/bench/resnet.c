#include "tools/bench/resnet.h"

#include <yoke/yoke.h>

#include <stdlib.h>

#define CLASSES 1000

const yk_optimizer_options resnet_optimizer = {sizeof resnet_optimizer, .kind = YK_SGD,
                                               .learning_rate = 1e-4, .momentum = 0.9};

void resnet_minimize(trainer *t, const resnet_config *config, yk_tensor pictures,
                     yk_tensor labels) {
    yk_tensor logits = (config->depth == 18 ? yk_resnet18 : yk_resnet50)(
        pictures,
        YK_OPTIONS(yk_model_options, .classes = CLASSES, .norm_group = config->norm_group));
    yk_tensor loss = yk_cross_entropy(logits, labels, NULL);
    yk_minimize(t->optimizer, loss);
    yk_fetch(loss, &t->loss, sizeof t->loss);
}

static void record_step(trainer *t) {
    const resnet_config *k = t->data;
    yk_tensor pictures =
        yk_input(t->yk, k->pixels, YK_F32, YK_SHAPE(k->batch, 3, k->side, k->side));
    resnet_minimize(t, k, pictures, yk_input(t->yk, k->labels, YK_I32, YK_SHAPE(k->batch)));
}

yk_status resnet_open(const session *s, const bench_options *options, resnet_config *config,
                      trainer *t) {
    *t = (trainer){record_step, config};
    config->pixels = bench_random((size_t)(config->batch * 3 * config->side * config->side), 0);
    config->labels = malloc((size_t)config->batch * sizeof *config->labels);
    if (!config->pixels || !config->labels) {
        return FAIL_HOST_MEMORY(s->failure);
    }
    for (int64_t i = 0; i < config->batch; i++) {
        config->labels[i] = (int32_t)(i % CLASSES);
    }
    return trainer_open(s, t, options, &resnet_optimizer);
}

void resnet_close(resnet_config *config, trainer *t) {
    yk_close(t->yk);
    free(config->pixels);
    free(config->labels);
}
