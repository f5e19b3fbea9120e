/* A run that is saved and resumed goes on as if it had never stopped. */
#include "base/numbers.h"
#include "base/shape.h"
#include "runtime/autotune/shares.h"
#include "support/scratch.h"
#include "support/training.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The first weight is large enough to be sharded over four owners. */
enum { BATCH = 13, FEATURES = 128, HIDDEN = 256, CLASSES = 4, HALF = 5, STEPS = 10 };

typedef struct run {
    yk_context *yk;
    yk_optimizer *body;
    yk_optimizer *head;
    float losses[STEPS];
} run;

static run start(int devices, yk_options options) {
    run r = {open_devices(devices, &options)};
    /* The large epsilon keeps Adam from magnifying the rounding of gradients near zero. */
    r.body = create_optimizer(r.yk, YK_OPTIONS(yk_optimizer_options, .parameters = "!head",
                                               .learning_rate = 0.01, .epsilon = 1e-3,
                                               .clip_norm = 1, .warmup_updates = 3,
                                               .schedule = YK_SCHEDULE_COSINE, .decay_updates = 8));
    r.head = create_optimizer(r.yk,
                              YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .parameters = "head",
                                         .learning_rate = 0.02, .momentum = 0.9));
    assert_ok(r.yk,
              yk_set_loss_scaling(r.yk, YK_OPTIONS(yk_loss_scaling_options, .growth_steps = 3)));
    return r;
}

/* The head is updated every other step, so the middle of the run has a gathered gradient. */
static void take_step(run *r, int step) {
    yk_context *yk = r->yk;
    float *inputs = random_floats((size_t)BATCH * FEATURES, (uint64_t)step);
    int32_t labels[BATCH];
    for (int i = 0; i < BATCH; i++) {
        labels[i] = (i * i + step) % CLASSES;
    }
    assert_ok(yk, step == 2 ? yk_optimizer_set_learning_rate(r->head, 0.01) : YK_OK);
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, inputs, YK_F32, YK_SHAPE(BATCH, FEATURES));
    x = yk_add(x, yk_kept(yk, "memory", x));
    yk_keep(yk_multiply(x, yk_scalar(yk, 0.5F)), "memory");
    x = yk_dropout(yk_batch_norm(yk_linear(x, "fc", HIDDEN), "bn", NULL), "drop", 0.3F);
    yk_tensor loss = yk_cross_entropy(yk_linear(x, "head", CLASSES),
                                      yk_input(yk, labels, YK_I32, YK_SHAPE(BATCH)), NULL);
    yk_backward(loss);
    yk_update(r->body);
    if (step % 2) {
        yk_update(r->head);
    }
    yk_fetch(loss, &r->losses[step], sizeof(float));
    assert_ok(yk, yk_step_end(yk));
    free(inputs);
}

static void train(run *r, int first, int end) {
    for (int step = first; step < end; step++) {
        take_step(r, step);
    }
    assert_ok(r->yk, yk_replicas_check(r->yk));
}

static scratch_name save(const run *r, const char *folder, const char *name) {
    scratch_name file = scratch_file(folder, name);
    assert_ok(r->yk, yk_checkpoint_save(r->yk, file.path, NULL, 0));
    return file;
}

static float *read_values(const run *r, const yk_parameter_info *info) {
    size_t bytes = (size_t)shape_elements(info->shape) * sizeof(float);
    float *values = malloc(bytes);
    assert_ok(r->yk, yk_parameter_read(r->yk, info->name, values, bytes));
    return values;
}

/* Within 1e-3 of how far training moved the tensor from `origin`, plus f32 rounding. */
static void assert_tensor_matches(const run *r, const run *expected, const run *origin,
                                  const yk_parameter_info *info) {
    float *values[] = {read_values(r, info), read_values(expected, info),
                       read_values(origin, info)};
    double error = 0;
    double moved = 0;
    double size = 0;
    for (int64_t i = 0; i < shape_elements(info->shape); i++) {
        error += pow(values[0][i] - values[1][i], 2);
        moved += pow(values[2][i] - values[1][i], 2);
        size += pow(values[1][i], 2);
    }
    if (info->type == YK_I32) {
        assert_memory_equal(values[0], values[1], sizeof(int32_t));
    } else if (!(sqrt(error) <= 1e-3 * sqrt(moved) + 1e-6 * sqrt(size))) {
        fail_msg("%s is off by %g after moving %g", info->name, sqrt(error), sqrt(moved));
    }
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        free(values[i]);
    }
}

static void assert_matches(const run *r, const run *expected, const run *origin) {
    for (int step = HALF; step < STEPS; step++) {
        assert_close("loss", &r->losses[step], &expected->losses[step], 1, 1e-4);
    }
    assert_int_equal(yk_parameter_count(r->yk), yk_parameter_count(expected->yk));
    for (size_t i = 0; i < yk_parameter_count(r->yk); i++) {
        assert_tensor_matches(r, expected, origin, yk_parameter_at(r->yk, i));
    }
}

static void five_steps_on_four_devices_and_five_on_three_match_ten_straight(void **state) {
    assert_int_equal(setenv("YOKE_PROFILE_DIR", *state, 1), 0);
    run straight = start(1, (yk_options){.seed = 7});
    train(&straight, 0, STEPS);
    run first = start(4, (yk_options){.seed = 7});
    train(&first, 0, HALF);
    scratch_name file = save(&first, *state, "half");

    /* Timing the shares changes the owners of state that has been loaded already. */
    const yk_options others[] = {
        {0}, {.shares = "1,0,2", .max_buffer_bytes = 65536}, {.shares = "auto"}};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        run second = start(3, others[i]);
        assert_ok(second.yk, yk_checkpoint_load(second.yk, file.path));
        train(&second, HALF, STEPS);
        assert_matches(&second, &straight, &first);
        yk_close(second.yk);
    }
    yk_close(first.yk);
    yk_close(straight.yk);
}

static void a_run_can_resume_in_another_placement(void **state) {
    run straight = start(2, (yk_options){0});
    train(&straight, 0, HALF);
    scratch_name file = save(&straight, *state, "half");
    run origin = start(1, (yk_options){0});
    assert_ok(origin.yk, yk_checkpoint_load(origin.yk, file.path));
    train(&straight, HALF, STEPS);
    const yk_placement_options others[] = {{.kind = YK_PLACE_PIPELINE}, {.split = "fc,head"}};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        run second = start(2, (yk_options){0});
        assert_ok(second.yk, yk_set_placement(second.yk, &others[i]));
        assert_ok(second.yk, yk_checkpoint_load(second.yk, file.path));
        train(&second, HALF, HALF + 2);
        scratch_name later = save(&second, *state, "later");
        run third = start(2, (yk_options){0});
        assert_ok(third.yk, yk_checkpoint_load(third.yk, later.path));
        memcpy(third.losses, second.losses, sizeof third.losses);
        train(&third, HALF + 2, STEPS);
        assert_matches(&third, &straight, &origin);
        yk_close(second.yk);
        yk_close(third.yk);
    }
    yk_close(origin.yk);
    yk_close(straight.yk);
}

static void assert_resumes_exactly(run *r, const run *straight, const char *folder,
                                   const char *from, int step) {
    assert_ok(r->yk, yk_checkpoint_load(r->yk, scratch_file(folder, from).path));
    assert_true(same_bytes(save(r, folder, "again").path, scratch_file(folder, from).path));
    train(r, step, STEPS);
    assert_memory_equal(&r->losses[step], &straight->losses[step],
                        (size_t)(STEPS - step) * sizeof(float));
    assert_true(same_bytes(save(r, folder, "again").path, scratch_file(folder, "end").path));
}

static void on_the_same_devices_a_resumed_run_is_bit_identical(void **state) {
    run straight = start(4, (yk_options){.seed = 7});
    train(&straight, 0, HALF);
    save(&straight, *state, "half");
    train(&straight, HALF, STEPS);
    save(&straight, *state, "end");
    run resumed = start(4, (yk_options){0});
    assert_resumes_exactly(&resumed, &straight, *state, "half", HALF);
    yk_close(resumed.yk);
    yk_close(straight.yk);
}

/* The head's momentum and learning rate change only after the save, and must be forgotten. */
static void a_running_context_can_go_back_to_a_checkpoint(void **state) {
    run r = start(2, (yk_options){0});
    train(&r, 0, 1);
    save(&r, *state, "early");
    train(&r, 1, STEPS);
    save(&r, *state, "end");
    run straight = r;
    assert_resumes_exactly(&r, &straight, *state, "early", 1);
    yk_close(r.yk);
}

static void shares_that_were_timed_return_without_the_profile(void **state) {
    assert_int_equal(setenv("YOKE_PROFILE_DIR", scratch_file(*state, "profile").path, 1), 0);
    run straight = start(2, (yk_options){.shares = "auto"});
    assert_int_equal(shares_restore(straight.yk, (double[]){0.3, 0.7}, NULL), YK_OK);
    train(&straight, 0, HALF);
    save(&straight, *state, "half");
    train(&straight, HALF, STEPS);
    save(&straight, *state, "end");
    run resumed = start(2, (yk_options){.shares = "auto"});
    assert_resumes_exactly(&resumed, &straight, *state, "half", HALF);
    assert_int_equal(yk_device_usage_at(resumed.yk, 0)->samples, 4 * HALF);
    yk_close(resumed.yk);
    yk_close(straight.yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(five_steps_on_four_devices_and_five_on_three_match_ten_straight),
        SCRATCH_TEST(a_run_can_resume_in_another_placement),
        SCRATCH_TEST(on_the_same_devices_a_resumed_run_is_bit_identical),
        SCRATCH_TEST(a_running_context_can_go_back_to_a_checkpoint),
        SCRATCH_TEST(shares_that_were_timed_return_without_the_profile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
