/* Optimizers on given gradients: formulas, groups, schedules, filters, freezing and clipping. */
#include "base/numbers.h"
#include "base/text.h"
#include "support/references.h"
#include "support/training.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* As in tests/reference/make_optimizer_references.py. */
enum { STEPS = 8, ROWS = 5, WIDTH = 6, TENSORS = 4 };
static const char *const names[TENSORS] = {"body.weight", "body.bias", "head.weight", "head.bias"};

typedef struct optimizer_case {
    const char *name;
    yk_optimizer_options options;
    yk_optimizer_group_options groups[2];
} optimizer_case;

static const optimizer_case cases[] = {
    {"nesterov",
     {.kind = YK_SGD,
      .learning_rate = 0.1,
      .momentum = 0.8,
      .nesterov = true,
      .weight_decay = 0.05,
      .schedule = YK_SCHEDULE_STEP,
      .decay_updates = 3}},
    {"clipped_sgd",
     {.kind = YK_SGD,
      .learning_rate = 0.1,
      .momentum = 0.9,
      .clip_norm = 6,
      .warmup_updates = 3,
      .schedule = YK_SCHEDULE_STEP,
      .decay_updates = 2,
      .decay_factor = 0.5},
     {{.parameters = "head", .momentum = YK_ZERO}}},
    {"adam",
     {.kind = YK_ADAM, .learning_rate = 0.05, .weight_decay = 0.3},
     {{.parameters = "!body", .beta1 = 0.5, .beta2 = 0.9, .epsilon = 0.1}}},
    {"grouped_adamw",
     {.learning_rate = 0.05,
      .weight_decay = 0.5,
      .epsilon = 0.1,
      .clip_norm = 1,
      .warmup_updates = 3,
      .schedule = YK_SCHEDULE_COSINE,
      .decay_updates = 5},
     {{.parameters = "*.bias", .weight_decay = YK_ZERO},
      {.parameters = "head", .learning_rate = 0.2}}},
};

static void read_reference(const optimizer_case *c, const char *part, float *values, size_t count) {
    safetensors_file file;
    reference_open("optimizers", &file);
    const safetensors_entry *entry =
        safetensors_find(&file, phrase_format("%s.%s", c->name, part).text);
    assert_non_null(entry);
    assert_int_equal(safetensors_read(&file, entry, 0, count, YK_F32, values, NULL), YK_OK);
    safetensors_close(&file);
}

static yk_tensor reference_loss(yk_context *yk, uint32_t step) {
    yk_tensor loss = yk_scalar(yk, 0);
    for (uint32_t i = 0; i < TENSORS; i++) {
        float start[WIDTH];
        float rows[ROWS * WIDTH];
        for (size_t at = 0; at < COUNT_OF(rows); at++) {
            start[at % WIDTH] = noise(i + 1, at % WIDTH);
            rows[at] = noise(100 + 10 * step + i, at);
        }
        yk_tensor w = yk_parameter(
            yk, names[i], YK_SHAPE(WIDTH),
            YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_DATA, .data = start));
        loss = yk_add(loss, rows_loss(w, rows, ROWS));
    }
    return loss;
}

static void run_case(const optimizer_case *c, int devices, bool scaled,
                     const yk_placement_options *placement) {
    float weights[STEPS * TENSORS * WIDTH];
    float rates[STEPS];
    float norms[STEPS];
    read_reference(c, "weights", weights, COUNT_OF(weights));
    read_reference(c, "rates", rates, STEPS);
    read_reference(c, "norms", norms, STEPS);
    yk_context *yk = open_devices(devices, NULL);
    assert_ok(yk, yk_set_placement(yk, placement));
    assert_ok(yk, yk_set_loss_scaling(
                      yk, YK_OPTIONS(yk_loss_scaling_options, .growth_steps = 3, .off = !scaled)));
    yk_optimizer *optimizer = create_optimizer(yk, &c->options);
    for (size_t i = 0; i < COUNT_OF(c->groups) && c->groups[i].parameters; i++) {
        assert_ok(yk, yk_optimizer_add_group(optimizer, &c->groups[i]));
    }
    const float *expected = weights;
    for (uint32_t step = 0; step < STEPS; step++) {
        assert_close("rate", &(float){(float)yk_optimizer_learning_rate(optimizer)}, &rates[step],
                     1, 1e-6);
        float norm;
        yk_step_begin(yk);
        yk_minimize(optimizer, reference_loss(yk, step));
        yk_fetch(yk_gradient_norm(optimizer), &norm, sizeof norm);
        assert_ok(yk, yk_step_end(yk));
        assert_close("norm", &norm, &norms[step], 1, 1e-6);
        for (int i = 0; i < TENSORS; i++, expected += WIDTH) {
            assert_values(yk, names[i], expected, WIDTH);
        }
    }
    assert_ok(yk, yk_replicas_check(yk));
    yk_close(yk);
}

static void optimizers_groups_schedules_and_clipping_match_pytorch(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        run_case(&cases[i], 1, false, NULL);
        run_case(&cases[i], 3, false, NULL);
    }
}

static void loss_scaling_changes_no_result_in_any_placement(void **state) {
    (void)state;
    run_case(&cases[1], 3, true,
             YK_OPTIONS(yk_placement_options, .micro_batches = 2, .split = "head"));
    run_case(&cases[3], 2, true, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE));
}

static void a_schedule_counts_only_updates_that_happened(void **state) {
    yk_context *yk = *state;
    yk_optimizer *optimizer = create_optimizer(
        yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 0.1,
                       .schedule = YK_SCHEDULE_COSINE, .decay_updates = 2, .decay_factor = 0.2));
    const double rates[] = {0.1, 0.06, 0.02, 0.02};
    double w = 1;
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        yk_step_begin(yk);
        yk_minimize(optimizer, linear_loss(unit_weight(yk, "w"), 1));
        yk_refuse(yk, "on purpose");
        assert_refused(yk, "on purpose");
        yk_update(optimizer);
        assert_ok(yk, yk_step_end(yk));
        assert_int_equal(yk_optimizer_update_count(optimizer), i);
        yk_step_begin(yk);
        yk_minimize(optimizer, linear_loss(unit_weight(yk, "w"), 1));
        assert_ok(yk, yk_step_end(yk));
        w -= rates[i];
        assert_value(yk, "w", w);
    }
}

static void clipping_sees_the_whole_batch_and_not_each_device(void **state) {
    yk_context *yk = *state;
    yk_optimizer *optimizer = create_optimizer(
        yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 1, .clip_norm = 1));
    yk_step_begin(yk);
    yk_tensor sum = rows_loss(yk_parameter(yk, "w", YK_SHAPE(2), NULL), (float[]){10, 0, -9, 1}, 2);
    yk_minimize(optimizer, yk_multiply(sum, yk_scalar(yk, 0.5F)));
    assert_ok(yk, yk_step_end(yk));
    assert_values(yk, "w", (float[]){-0.5F, -0.5F}, 2);
}

static void clipping_covers_shards_and_tiles(void **state) {
    (void)state;
    enum { DEVICES = 3, COUNT = 300 * 100 };
    float *rows = random_floats((size_t)DEVICES * COUNT, 5);
    float *expected = calloc(COUNT, sizeof *expected);
    double squares = 0;
    for (int i = 0; i < COUNT; i++) {
        expected[i] = rows[i] + rows[COUNT + i] + rows[2 * COUNT + i];
        squares += (double)expected[i] * expected[i];
    }
    for (int i = 0; i < COUNT; i++) {
        expected[i] *= (float)(-2 / sqrt(squares));
    }
    yk_context *yk = open_devices(DEVICES, YK_OPTIONS(yk_options, .max_buffer_bytes = 16384));
    yk_optimizer *optimizer = create_optimizer(
        yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 1, .clip_norm = 2));
    yk_step_begin(yk);
    yk_minimize(optimizer,
                rows_loss(yk_parameter(yk, "w", YK_SHAPE(300, 100), NULL), rows, DEVICES));
    assert_ok(yk, yk_step_end(yk));
    assert_values(yk, "w", expected, COUNT);
    assert_ok(yk, yk_replicas_check(yk));
    yk_close(yk);
    free(rows);
    free(expected);
}

static uint64_t bytes_sent(yk_context *yk) {
    assert_ok(yk, yk_wait(yk));
    uint64_t sent = 0;
    for (size_t d = 0; d < yk_device_count(yk); d++) {
        sent += yk_device_usage_at(yk, d)->sent_bytes;
    }
    return sent;
}

static uint64_t bytes_sent_in_training(bool guarded) {
    yk_context *yk = open_devices(3, NULL);
    assert_ok(yk, yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .off = !guarded)));
    yk_optimizer *optimizer = create_optimizer(
        yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .clip_norm = guarded));
    static const float rows[3 * 300];
    for (int step = 0; step < 3; step++) {
        yk_step_begin(yk);
        yk_tensor x = yk_input(yk, rows, YK_F32, YK_SHAPE(3, 300));
        yk_backward(yk_sum(yk_linear(yk_linear(x, "wide", 200), "narrow", 10), YK_ALL_AXES));
        if (step != 1) {
            yk_update(optimizer);
        }
        assert_ok(yk, yk_step_end(yk));
    }
    uint64_t sent = bytes_sent(yk);
    yk_close(yk);
    return sent;
}

/* Reducing the smallest weight's gradient again would add 16,000 bytes. */
static void clipping_and_loss_scaling_reduce_each_gradient_once(void **state) {
    (void)state;
    uint64_t plain = bytes_sent_in_training(false);
    assert_in_range(bytes_sent_in_training(true), plain + 1, plain + 512);
}

static void an_idle_head_keeps_its_weights_and_its_count(void **state) {
    yk_context *yk = *state;
    yk_optimizer *adamw = create_adamw(yk);
    const char *heads[] = {"left", "right"};
    double expected[] = {1, 1};
    for (int step = 0; step < 10; step++) {
        float idle[2] = {1, 1};
        const char *idle_name = heads[!(step % 2)];
        assert_ok(yk, step ? yk_parameter_read(yk, idle_name, &idle[0], sizeof(float)) : YK_OK);
        yk_step_begin(yk);
        yk_minimize(adamw, linear_loss(unit_weight(yk, heads[step % 2]), 4));
        assert_ok(yk, yk_step_end(yk));
        /* With its own count, Adam moves a weight whose gradient is steady by the learning rate. */
        expected[step % 2] = expected[step % 2] * (1 - 0.001 * 0.01) - 0.001;
        assert_value(yk, heads[step % 2], expected[step % 2]);
        assert_ok(yk, step ? yk_parameter_read(yk, idle_name, &idle[1], sizeof(float)) : YK_OK);
        assert_memory_equal(&idle[0], &idle[1], sizeof(float));
    }
}

static void each_optimizer_of_a_step_follows_its_own_loss_alone(void **state) {
    yk_context *yk = *state;
    yk_optimizer *critic = sgd(yk, 0.1, "critic");
    yk_optimizer *maker = sgd(yk, 0.01, "!critic");
    double c = 1;
    double m = 1;
    for (int step = 0; step < 3; step++) {
        yk_step_begin(yk);
        yk_tensor score = yk_multiply(unit_weight(yk, "critic.w"), unit_weight(yk, "critics"));
        yk_minimize(critic, linear_loss(score, 2));
        yk_minimize(maker, linear_loss(score, -4));
        assert_ok(yk, yk_step_end(yk));
        double earlier = c;
        c -= 0.1 * 2 * m;
        m += 0.01 * 4 * earlier;
        assert_value(yk, "critic.w", c);
        assert_value(yk, "critics", m);
    }
}

static yk_tensor both_losses(yk_context *yk) {
    yk_tensor body = linear_loss(unit_weight(yk, "body.w"), 2);
    return yk_add(body, linear_loss(unit_weight(yk, "head.w"), 4));
}

static void wrong_filters_and_double_updates_are_refused(void **state) {
    yk_context *yk = *state;
    yk_step_begin(yk);
    yk_minimize(sgd(yk, 1, "body,haed"), both_losses(yk));
    assert_refused(yk, "yk_minimize: \"haed\" in the filter \"body,haed\" matches no parameter");
    yk_minimize(sgd(yk, 1, "!*.bias"), both_losses(yk));
    assert_refused(yk, "\"*.bias\" in the filter");

    yk_optimizer *grouped = sgd(yk, 1, "body");
    assert_ok(yk, yk_optimizer_add_group(
                      grouped, YK_OPTIONS(yk_optimizer_group_options, .parameters = "head")));
    yk_minimize(grouped, both_losses(yk));
    assert_refused(yk, "matches no parameter of the optimizer");

    yk_optimizer *head = sgd(yk, 0.125, "head");
    yk_minimize(head, both_losses(yk));
    yk_update(sgd(yk, 1, NULL));
    assert_refused(yk,
                   "\"head.w\" was updated in this step by the optimizer \"sgd 4\"; give the two");
    yk_minimize(head, both_losses(yk));
    yk_update(head);
    assert_refused(yk, "begin another to update it again");
    yk_minimize(head, yk_add(yk_detach(both_losses(yk)), unit_weight(yk, "body.w")));
    assert_refused(yk, "the loss depends on no parameter of the optimizer");

    yk_minimize(head, both_losses(yk));
    assert_ok(yk, yk_step_end(yk));
    assert_value(yk, "head.w", 0.5);
    assert_value(yk, "body.w", 1);
}

static void wrong_options_are_refused_by_name(void **state) {
    yk_context *yk = *state;
    static const struct {
        yk_optimizer_options options;
        const char *words;
    } wrong[] = {
        {{.kind = (yk_optimizer_kind)7}, "7 is not a kind"},
        {{.kind = YK_SGD, .nesterov = true}, "nesterov needs"},
        {{.momentum = 0.9}, "SGD alone"},
        {{.beta2 = 1}, "beta2 is 1"},
        {{.clip_norm = NAN}, "clipping norm"},
        {{.parameters = "a,,b"}, "empty term"},
        {{.warmup_updates = -1}, "warmup_updates"},
        {{.schedule = (yk_schedule)3}, "not a yk_schedule"},
        {{.schedule = YK_SCHEDULE_COSINE}, "needs decay_updates"},
        {{.decay_updates = 5}, "need a cosine or a step schedule"},
        {{.schedule = YK_SCHEDULE_STEP, .decay_updates = 1, .decay_factor = 2}, "decay_factor"},
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        yk_optimizer *optimizer;
        assert_int_equal(yk_optimizer_create(yk, &wrong[i].options, &optimizer), YK_ERROR_ARGUMENT);
        assert_contains(yk_error(yk), wrong[i].words);
        assert_null(optimizer);
    }
    assert_int_equal(yk_optimizer_add_group(create_adamw(yk), YK_OPTIONS(yk_optimizer_group_options,
                                                                         .learning_rate = -1)),
                     YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "yk_optimizer_add_group: the learning rate is -1");
}

static void count_idle_notices(void *user, const char *message) {
    *(int *)user += strstr(message, "has a gradient") != NULL;
}

static void an_update_without_gradients_says_so_once(void **state) {
    (void)state;
    int notices = 0;
    yk_context *yk =
        open_devices(1, YK_OPTIONS(yk_options, .on_notice = count_idle_notices, .user = &notices));
    yk_optimizer *adamw = create_adamw(yk);
    for (int step = 0; step < 2; step++) {
        yk_step_begin(yk);
        unit_weight(yk, "w");
        yk_update(adamw);
        assert_ok(yk, yk_step_end(yk));
        assert_int_equal(notices, 1);
    }
    assert_value(yk, "w", 1);
    yk_close(yk);
}

static void frozen_parameters_gather_nothing_and_stay(void **state) {
    yk_context *yk = *state;
    yk_optimizer *optimizer = sgd(yk, 0.125, NULL);
    assert_ok(yk, yk_freeze(yk, NULL, true));
    yk_step_begin(yk);
    yk_backward(both_losses(yk));
    assert_refused(yk, "depends on no parameter that is not frozen");
    assert_ok(yk, yk_freeze(yk, "head", false));
    yk_backward(both_losses(yk));
    yk_gradient(unit_weight(yk, "body.w"));
    assert_refused(yk, "it is frozen");
    yk_backward(both_losses(yk));
    yk_update(optimizer);
    assert_ok(yk, yk_step_end(yk));
    assert_value(yk, "body.w", 1);
    assert_value(yk, "head.w", 0.5);

    assert_ok(yk, yk_freeze(yk, "bdy", false));
    yk_step_begin(yk);
    yk_minimize(optimizer, both_losses(yk));
    assert_refused(yk, "yk_freeze: \"bdy\" in the filter \"bdy\" matches nothing");
    assert_ok(yk, yk_freeze(yk, "body", false));
    yk_minimize(optimizer, both_losses(yk));
    assert_ok(yk, yk_step_end(yk));
    assert_value(yk, "body.w", 0.75);
}

static void the_option_frozen_holds_for_one_step(void **state) {
    yk_context *yk = *state;
    yk_optimizer *optimizer = sgd(yk, 0.125, NULL);
    assert_ok(yk, yk_freeze(yk, "body", false));
    for (int step = 0; step < 2; step++) {
        yk_step_begin(yk);
        yk_parameter(yk, "body.w", yk_tensor_shape(unit_weight(yk, "body.w")),
                     YK_OPTIONS(yk_parameter_options, .frozen = step == 0));
        yk_minimize(optimizer, both_losses(yk));
        assert_ok(yk, yk_step_end(yk));
        assert_value(yk, "body.w", step == 0 ? 1 : 0.75);
    }
}

/* The frozen weight's gradient alone would be 400 times what the devices exchange. */
static void a_frozen_parameter_costs_no_gradient(void **state) {
    yk_context *yk = *state;
    enum { COUNT = 25600 };
    static const float rows[2 * COUNT];
    assert_ok(yk, yk_freeze(yk, "body", true));
    yk_step_begin(yk);
    yk_tensor body = rows_loss(yk_parameter(yk, "body", YK_SHAPE(COUNT), NULL), rows, 2);
    yk_backward(yk_multiply(body, unit_weight(yk, "head")));
    yk_update(sgd(yk, 1, NULL));
    assert_ok(yk, yk_step_end(yk));
    assert_in_range(bytes_sent(yk), 1, 256);
}

static void gradients_can_be_read_replaced_and_discarded(void **state) {
    yk_context *yk = *state;
    yk_optimizer *optimizer = sgd(yk, 0.01, NULL);
    for (int scaled = 0; scaled < 2; scaled++) {
        assert_ok(yk, yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .off = !scaled)));
        yk_step_begin(yk);
        yk_backward(both_losses(yk));
        assert_ok(yk, yk_step_end(yk));

        float read[2];
        yk_step_begin(yk);
        yk_backward(linear_loss(unit_weight(yk, "body.w"), 1));
        assert_ok(yk, yk_read(yk_gradient_norm(optimizer), &read[0], sizeof(float)));
        yk_tensor body = unit_weight(yk, "body.w");
        yk_set_gradient(body, yk_multiply(yk_gradient(body), yk_gradient(body)));
        yk_set_gradient(unit_weight(yk, "head.w"), YK_NO_TENSOR);
        yk_backward(linear_loss(body, 1));
        yk_fetch(yk_gradient(body), &read[1], sizeof(float));
        assert_ok(yk, yk_step_end(yk));
        assert_close("norm and gradient", read, (float[]){5, 10}, 2, 1e-6);

        yk_step_begin(yk);
        yk_set_gradient(unit_weight(yk, "body.w"), yk_scalar(yk, 0));
        assert_refused(yk, "the gradient [] does not have the shape [1] of \"body.w\"");
        yk_update(optimizer);
        assert_ok(yk, yk_step_end(yk));
        assert_value(yk, "body.w", 0.9 - 0.1 * scaled);
        assert_value(yk, "head.w", 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(optimizers_groups_schedules_and_clipping_match_pytorch),
        cmocka_unit_test(loss_scaling_changes_no_result_in_any_placement),
        ON_TWO(a_schedule_counts_only_updates_that_happened),
        ON_TWO(clipping_sees_the_whole_batch_and_not_each_device),
        cmocka_unit_test(clipping_covers_shards_and_tiles),
        cmocka_unit_test(clipping_and_loss_scaling_reduce_each_gradient_once),
        ON_TWO(an_idle_head_keeps_its_weights_and_its_count),
        ON_TWO(each_optimizer_of_a_step_follows_its_own_loss_alone),
        ON_TWO(wrong_filters_and_double_updates_are_refused),
        ON_TWO(wrong_options_are_refused_by_name),
        cmocka_unit_test(an_update_without_gradients_says_so_once),
        ON_TWO(frozen_parameters_gather_nothing_and_stay),
        ON_TWO(the_option_frozen_holds_for_one_step),
        ON_TWO(a_frozen_parameter_costs_no_gradient),
        ON_TWO(gradients_can_be_read_replaced_and_discarded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
