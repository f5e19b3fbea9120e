/* The ResNets against torchvision's, on three pictures of 7 x 33. */
#include "support/contexts.h"
#include "support/networks.h"
#include "support/testing.h"

#include "base/numbers.h"

enum { CLASSES = 7 };

typedef yk_tensor network(yk_tensor x, const yk_model_options *options);

static void train_and_evaluate(run *r, yk_context *yk, network *resnet) {
    const yk_model_options *options = YK_OPTIONS(yk_model_options, .classes = CLASSES);
    yk_optimizer *sgd = create_sgd(yk, 0.002);
    for (size_t step = 0; step < run_recorded_losses(r); step++) {
        yk_step_begin(yk);
        yk_tensor logits = resnet(run_input(r, yk, "inputs"), options);
        run_minimize(r, sgd, yk_cross_entropy(logits, run_input(r, yk, "labels"), NULL));
    }
    yk_set_training(yk, false);
    yk_step_begin(yk);
    yk_tensor x = run_input(r, yk, "inputs");
    assert_output_matches(r, "logits", resnet(x, options));
    assert_output_matches(r, "features", resnet(x, YK_OPTIONS(yk_model_options, .no_head = true)));
    assert_ok(yk, yk_step_end(yk));
}

static void resnet18(run *r, yk_context *yk) {
    train_and_evaluate(r, yk, yk_resnet18);
}

static void resnet50(run *r, yk_context *yk) {
    train_and_evaluate(r, yk, yk_resnet50);
}

static void resnet18_matches_torchvision_on_one_and_two_devices(void **state) {
    assert_program_matches("resnet18", *state, resnet18, (run_setup[]){{2}, {0}});
}

static void resnet50_matches_torchvision(void **state) {
    assert_program_matches("resnet50", *state, resnet50, (run_setup[]){{0}});
}

/* The two share the code that draws weights. */
static void resnet18_starts_as_torchvision_does(void **state) {
    run r = run_open("resnet18", *state);
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_resnet18(run_input(&r, yk, "inputs"), YK_OPTIONS(yk_model_options, .classes = CLASSES));
    assert_ok(yk, yk_step_end(yk));
    assert_initialized_as_pytorch(&r, yk);
    yk_close(yk);
    run_close(&r);
}

/* The first group of a batch must come out as it does alone, where the head is written out. */
static void the_options_reach_every_batch_norm_and_the_head(void **state) {
    enum { GROUP = 3 };
    float grouped[GROUP * CLASSES];
    float alone[GROUP * CLASSES];
    run r = run_open("resnet18", *state);
    yk_context *yk = open_devices(1, NULL);
    yk_step_begin(yk);
    yk_tensor x = run_input(&r, yk, "inputs");
    yk_tensor logits = yk_resnet18(
        yk_concat((yk_tensor[]){x, yk_shift(x, 1)}, 2, 0),
        YK_OPTIONS(yk_model_options, .classes = CLASSES, .dropout = 0.5F, .norm_group = GROUP));
    assert_ok(yk, yk_read(yk_slice(logits, 0, 0, GROUP), grouped, sizeof grouped));

    yk_step_begin(yk); /* abandons that step, so the mask repeats */
    x = yk_resnet18(run_input(&r, yk, "inputs"), YK_OPTIONS(yk_model_options, .no_head = true));
    logits = yk_linear(yk_dropout(x, "dropout", 0.5F), "fc", CLASSES);
    assert_ok(yk, yk_read(logits, alone, sizeof alone));
    assert_close("logits", grouped, alone, COUNT_OF(alone), 1e-4);
    yk_close(yk);
    run_close(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(resnet18_matches_torchvision_on_one_and_two_devices),
        SCRATCH_TEST(resnet50_matches_torchvision),
        SCRATCH_TEST(resnet18_starts_as_torchvision_does),
        SCRATCH_TEST(the_options_reach_every_batch_norm_and_the_head),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
