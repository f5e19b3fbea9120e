/* Programs that are more than one forward pass, against PyTorch: on one device, and with a batch of
 * 64 as 16 on each of four. */
#include "support/contexts.h"
#include "support/runs.h"
#include "support/testing.h"

#include <math.h>

enum { BATCH = 64, DEVICES = 4 };

static void assert_matches_on_one_and_four(const char *name, const char *folder,
                                           run_program *program, uint64_t batches) {
    const run_setup setups[] = {{DEVICES, .samples = batches * BATCH}, {0}};
    assert_program_matches(name, folder, program, setups);
}

static yk_tensor generate(yk_context *yk) {
    yk_tensor draws = yk_random_normal(yk, "noise", YK_SHAPE(BATCH, 4));
    return yk_linear(yk_tanh(yk_linear(draws, "generator.fc1", 8)), "generator.fc2", 6);
}

static yk_tensor judge(yk_tensor x, float truth) {
    float truths[BATCH];
    for (int row = 0; row < BATCH; row++) {
        truths[row] = truth;
    }
    yk_tensor targets = yk_input(yk_tensor_context(x), truths, YK_F32, YK_SHAPE(BATCH, 1));
    x = yk_leaky_relu(yk_linear(x, "critic.fc1", 8), 0.2);
    return yk_binary_cross_entropy_with_logits(yk_linear(x, "critic.fc2", 1), targets, NULL);
}

/* Nothing is detached: each optimizer takes its own parameters' gradients and no others. */
static yk_tensor critic_loss(const run *r, yk_tensor fake) {
    return yk_add(judge(run_input(r, yk_tensor_context(fake), "inputs"), 1), judge(fake, 0));
}

static yk_optimizer *sgd_for(yk_context *yk, const char *parameters, double rate, double momentum) {
    const yk_optimizer_options *options =
        YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = rate,
                   .momentum = momentum, .parameters = parameters);
    yk_optimizer *sgd = NULL;
    assert_ok(yk, yk_optimizer_create(yk, options, &sgd));
    return sgd;
}

static void gan_in_turns(run *r, yk_context *yk) {
    yk_optimizer *for_critic = sgd_for(yk, "critic", 0.3, 0.5);
    yk_optimizer *for_generator = sgd_for(yk, "generator", 0.5, 0);
    for (int round = 0; round < 4; round++) {
        yk_step_begin(yk);
        run_minimize(r, for_critic, critic_loss(r, generate(yk)));
        yk_step_begin(yk);
        run_minimize(r, for_generator, judge(generate(yk), 1));
    }
}

static void gan_together(run *r, yk_context *yk) {
    yk_optimizer *for_critic = sgd_for(yk, "critic", 0.3, 0.5);
    yk_optimizer *for_generator = sgd_for(yk, "generator", 0.5, 0);
    for (int round = 0; round < 4; round++) {
        yk_step_begin(yk);
        yk_tensor fake = generate(yk);
        yk_tensor loss = critic_loss(r, fake);
        yk_tensor generator_loss = judge(fake, 1);
        float value = NAN;
        yk_fetch(loss, &value, sizeof value);
        yk_minimize(for_critic, loss);
        run_minimize(r, for_generator, generator_loss);
        run_note_loss(r, value);
    }
}

static void a_gan_with_two_optimizers_matches_in_turns_and_in_one_step(void **state) {
    assert_matches_on_one_and_four("gan_in_turns", *state, gan_in_turns, 8);
    assert_matches_on_one_and_four("gan_together", *state, gan_together, 4);
}

static void contrastive(run *r, yk_context *yk) {
    yk_optimizer *sgd = create_sgd(yk, 0.05);
    for (int step = 0; step < 5; step++) {
        yk_step_begin(yk);
        yk_tensor left = yk_l2_normalize(yk_linear(run_input(r, yk, "left"), "left", 8));
        yk_tensor right = yk_l2_normalize(yk_linear(run_input(r, yk, "right"), "right", 8));
        yk_tensor similarities = yk_scale(yk_matmul(left, yk_transpose(right, 0, 1)), 10);
        yk_tensor pairs = yk_arange(yk, BATCH);
        run_minimize(r, sgd,
                     yk_add(yk_cross_entropy(similarities, pairs, NULL),
                            yk_cross_entropy(yk_transpose(similarities, 0, 1), pairs, NULL)));
    }
}

static void a_contrastive_loss_sees_the_whole_batch(void **state) {
    assert_matches_on_one_and_four("contrastive", *state, contrastive, 5);
}

static void reading_loop(run *r, yk_context *yk) {
    yk_optimizer *sgd = create_sgd(yk, 0.02);
    for (int step = 0; step < 3; step++) {
        yk_step_begin(yk);
        yk_tensor x = run_input(r, yk, "inputs");
        yk_tensor h = x;
        for (int trip = 0; trip < 50; trip++) {
            h = yk_add(h, yk_scale(yk_tanh(yk_linear(h, "cell", 6)), 0.05));
            float power = NAN;
            assert_ok(yk, yk_read(yk_mean(yk_square(h), YK_ALL_AXES), &power, sizeof power));
            h = yk_scale(h, 1 / sqrtf(power));
        }
        run_minimize(r, sgd, yk_mse_loss(h, x, NULL));
    }
}

static void a_loop_of_50_trips_that_reads_on_each_matches(void **state) {
    assert_matches_on_one_and_four("reading_loop", *state, reading_loop, 3);
}

static void train_chain(run *r, yk_context *yk, double rate) {
    yk_optimizer *sgd = create_sgd(yk, rate);
    for (int step = 0; step < 5; step++) {
        yk_step_begin(yk);
        yk_tensor y = yk_linear(yk_linear(run_input(r, yk, "inputs"), "first", 20), "second", 1);
        run_minimize(r, sgd, yk_mse_loss(y, run_input(r, yk, "targets"), NULL));
    }
}

static void smallest_chain(run *r, yk_context *yk) {
    train_chain(r, yk, 0.1);
}

static void two_linear_models_match_on_two_devices_by_rows_and_as_a_pipeline(void **state) {
    const run_setup setups[] = {
        {2}, {2, NULL, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE)}, {0}};
    assert_program_matches("smallest_chain", *state, smallest_chain, setups);
}

/* In plain SGD, that is the same as scaling the learning rate. */
static void a_gradient_scaled_by_nine_tenths_does_not_match(void **state) {
    run r = run_open("smallest_chain", *state);
    yk_context *yk = open_devices(1, NULL);
    train_chain(&r, yk, 0.09);
    assert_ok(yk, yk_weights_save(yk, r.weights.path, NULL));
    yk_close(yk);
    assert_true(run_loss_error(&r) > 10);
    assert_true(run_weight_error(&r) > 10);
    run_close(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_gan_with_two_optimizers_matches_in_turns_and_in_one_step),
        SCRATCH_TEST(a_contrastive_loss_sees_the_whole_batch),
        SCRATCH_TEST(a_loop_of_50_trips_that_reads_on_each_matches),
        SCRATCH_TEST(two_linear_models_match_on_two_devices_by_rows_and_as_a_pipeline),
        SCRATCH_TEST(a_gradient_scaled_by_nine_tenths_does_not_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
