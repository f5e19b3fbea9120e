/* A model with several entry points, none of them special: each runs on all devices, alone or
 * nested in another. After training, it calls them one by one and shows who did the work. */
#include "example.h"

enum { WIDTH = 32, TRIPS = 3 };

/* samples [B, ...] to a summary [B, WIDTH] */
static yk_tensor encode(yk_tensor x) {
    return yk_tanh(yk_linear(yk_flatten(x), "encode", WIDTH));
}

/* Improves a state [B, WIDTH]. Every call shares the same weights. */
static yk_tensor refine(yk_tensor state, yk_tensor summary) {
    yk_tensor change = yk_tanh(yk_add(yk_linear(state, "refine.fc", WIDTH), summary));
    return yk_layer_norm(yk_add(state, change), "refine.norm", NULL);
}

static yk_tensor classify(yk_tensor state, int64_t classes) {
    return yk_linear(state, "classify", classes);
}

typedef struct outputs {
    yk_tensor state; /* an intermediate value, for whoever wants it */
    yk_tensor logits;
} outputs;

/* Calls one entry point once and, if a flag says so, loops on another. */
static outputs predict(yk_tensor x, int64_t classes, bool thorough) {
    yk_tensor summary = encode(x);
    yk_tensor state = summary;
    for (int trip = 0; thorough && trip < TRIPS; trip++) {
        state = refine(state, summary);
    }
    return (outputs){state, classify(state, classes)};
}

static void train(yk_context *yk, yk_dataset *data, int64_t classes, int steps) {
    yk_optimizer *sgd = example_sgd(yk, 0.02, 0.9);
    for (int step = 1; step <= steps; step++) {
        yk_step_begin(yk);
        yk_batch batch = yk_dataset_next(data, yk, BATCH);
        outputs out = predict(batch.inputs, classes, step % 2 == 1);
        yk_tensor penalty = yk_scale(yk_mean(yk_square(out.state), YK_ALL_AXES), 0.1);
        yk_tensor loss = yk_add(yk_cross_entropy(out.logits, batch.labels, NULL), penalty);
        yk_minimize(sgd, loss);
        example_end_step(loss, step);
    }
    example_print_usage(yk, "predict");
}

/* Here each call is a step of its own. Kept values stay on the devices, each with its own rows. */
static void call_one_by_one(yk_context *yk, yk_dataset *data, int64_t classes) {
    yk_step_begin(yk);
    yk_batch batch = yk_dataset_next(data, yk, BATCH);
    yk_keep(encode(batch.inputs), "summary");
    yk_keep(batch.labels, "labels");
    example_check(yk, yk_step_end(yk));
    example_print_usage(yk, "encode");

    for (int trip = 0; trip < TRIPS; trip++) {
        yk_step_begin(yk);
        yk_tensor summary = yk_kept(yk, "summary", YK_NO_TENSOR);
        yk_keep(refine(yk_kept(yk, "state", summary), summary), "state");
        example_check(yk, yk_step_end(yk));
        example_print_usage(yk, "refine");
    }

    yk_step_begin(yk);
    yk_tensor logits = classify(yk_kept(yk, "state", YK_NO_TENSOR), classes);
    example_end_evaluation(yk_cross_entropy(logits, yk_kept(yk, "labels", YK_NO_TENSOR), NULL));
}

int main(int argc, char **argv) {
    example_check_arguments(argc, 2, "entry_points DATA STEPS");
    int steps = example_parse_count(argv[2]);
    yk_dataset *data = example_open_data(argv[1], YK_PART_TRAINING);
    int64_t classes = yk_dataset_describe(data)->classes;

    yk_context *yk = example_open();
    train(yk, data, classes, steps);
    call_one_by_one(yk, data, classes);
    example_finish(yk, argv[3]);
    yk_dataset_close(data);
    return 0;
}
