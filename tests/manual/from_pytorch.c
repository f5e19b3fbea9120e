#include "surroundings.h"

enum { size = 4 };
static const int32_t label_values[size] = {0, 3, 6, 9};

static void a_step(yk_context *yk) {
    static const float pixels[size * 784];
    const int32_t *labels = label_values;
    yk_optimizer *adamw = create_optimizer(yk, NULL);
    float value = 0;
#include "from_pytorch/1.inc"
    EXPECT(value > 0);
}

static yk_tensor backbone(yk_tensor pictures) {
    return yk_linear(pictures, "backbone", 4);
}

static yk_tensor classifier(yk_tensor features, int64_t classes) {
    return yk_linear(features, "classifier", classes);
}

static void a_backbone_and_a_classifier(yk_context *yk) {
    const int64_t classes = 10;
    yk_optimizer *sgd;
    yk_optimizer_create(yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD), &sgd);
    yk_tensor pictures = begin_step(yk);
    yk_tensor labels = yk_input(yk, label_values, YK_I32, YK_SHAPE(size));
#include "from_pytorch/2.inc"
    end_step_with(loss);
}

static void two_models(yk_context *yk, const char *path) {
#include "from_pytorch/3.inc"
#include "from_pytorch/4.inc"
    EXPECT(yk_parameter_find(yk, "first.fc1.weight") != NULL);
}

int main(void) {
    yk_context *yk = open_context();
    a_step(yk);
    yk_weights_save(yk, "mlp.safetensors", NULL);
    a_backbone_and_a_classifier(yk);
    two_models(yk, "mlp.safetensors");
    close_context(yk);
    return 0;
}
