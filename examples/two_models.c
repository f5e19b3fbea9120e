/* Two models in a chain that stay separate. The first starts from one layer of a pretrained mlp:
 *
 *     yoke train mlp --data DATA --save mlp.safetensors
 *     two_models DATA mlp.safetensors auto 500
 *
 * `data` gives each device its share of the batch, `pipeline` gives each a part of the chain, and
 * `auto` times both and keeps the faster. The models and the results are the same in all three. */
#include "example.h"

#include <stdio.h>
#include <string.h>

static yk_tensor first_model(yk_tensor x, int64_t pretrained_width) {
    x = yk_relu(yk_linear(yk_flatten(x), "first.fc1", pretrained_width));
    return yk_linear(x, "first.projection", 64);
}

static yk_tensor second_model(yk_tensor features, int64_t classes) {
    yk_tensor x = yk_gelu(yk_linear(features, "second.fc1", 64));
    return yk_linear(x, "second.fc2", classes);
}

/* The file's `fc1` becomes `first.fc1`, and its other layers are left out. Gives its width. */
static int64_t load_first_layer(yk_context *yk, const char *path) {
    const yk_weights_options *part =
        YK_OPTIONS(yk_weights_options, .file_scope = "fc1", .scope = "first.fc1");
    example_check(yk, yk_weights_load(yk, path, part));
    const yk_parameter_info *weight = yk_parameter_find(yk, "first.fc1.weight");
    return weight ? weight->shape.dims[0] : 1; /* the first step reports a missing weight */
}

static bool parse_placement(const char *name, yk_placement *kind) {
    *kind = strcmp(name, "auto") == 0       ? YK_PLACE_AUTO
            : strcmp(name, "pipeline") == 0 ? YK_PLACE_PIPELINE
                                            : YK_PLACE_DATA;
    return *kind != YK_PLACE_DATA || strcmp(name, "data") == 0;
}

int main(int argc, char **argv) {
    example_check_arguments(argc, 4, "two_models DATA PRETRAINED data|pipeline|auto STEPS");
    yk_placement kind;
    if (!parse_placement(argv[3], &kind)) {
        fprintf(stderr, "the placement \"%s\" is not data, pipeline or auto\n", argv[3]);
        return 1;
    }
    int steps = example_parse_count(argv[4]);
    yk_dataset *data = example_open_data(argv[1], YK_PART_TRAINING);
    int64_t classes = yk_dataset_describe(data)->classes;

    yk_context *yk = example_open();
    example_check(yk, yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .kind = kind)));
    int64_t width = load_first_layer(yk, argv[2]);
    yk_optimizer *sgd = example_sgd(yk, 0.02, 0.9);
    for (int step = 1; step <= steps; step++) {
        yk_step_begin(yk);
        yk_batch batch = yk_dataset_next(data, yk, BATCH);
        yk_tensor logits = second_model(first_model(batch.inputs, width), classes);
        yk_tensor loss = yk_cross_entropy(logits, batch.labels, NULL);
        yk_minimize(sgd, loss);
        example_end_step(loss, step);
    }
    example_finish(yk, argv[5]);
    yk_dataset_close(data);
    return 0;
}
