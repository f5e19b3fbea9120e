/* Explaining, verifying and tracing a step, and the notices about slow ones. */
#include "base/numbers.h"
#include "runtime/execute.h"
#include "runtime/parts.h"
#include "support/contexts.h"
#include "support/json_fields.h"
#include "support/scratch.h"
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The first weight is large enough for a transfer queue, and for a shard on each of four owners. */
enum { ROWS = 64, FEATURES = 256, HIDDEN = 512, OUTPUTS = 3 };

typedef struct notices {
    int count;
    char last[2048];
} notices;

static void hear(void *user, const char *message) {
    notices *heard = user;
    heard->count++;
    strncpy(heard->last, message, sizeof heard->last - 1);
}

static yk_tensor random_input(yk_context *yk, yk_shape shape) {
    float *values = random_floats((size_t)(shape.dims[0] * shape.dims[1]), 1);
    yk_tensor x = yk_input(yk, values, YK_F32, shape);
    free(values);
    return x;
}

/* The gradient of the bias before the batch norm is zero, but for rounding. */
static yk_tensor begin_step(yk_context *yk, bool reads) {
    yk_step_begin(yk);
    yk_tensor x = yk_linear(random_input(yk, YK_SHAPE(ROWS, FEATURES)), "body", HIDDEN);
    x = yk_dropout(yk_batch_norm(x, "norm", NULL), "drop", 0.1F);
    yk_tensor loss = yk_mean(yk_logsumexp(yk_linear(x, "head \"1\"", OUTPUTS), 1), 0);
    if (reads) {
        assert_ok(yk, yk_read(loss, &(float){0}, sizeof(float)));
    }
    return loss;
}

static json_t *explain(yk_context *yk) {
    const char *explanation = NULL;
    assert_ok(yk, yk_explain(yk, YK_OPTIONS(yk_explain_options, .json = true), &explanation));
    json_t *facts = json_loads(explanation, 0, NULL);
    assert_non_null(facts);
    return facts;
}

static void an_explanation_tells_where_values_live_and_how_they_are_reduced(void **state) {
    (void)state;
    yk_context *yk = open_devices(4, NULL);
    yk_minimize(create_adamw(yk), begin_step(yk, false));
    json_t *facts = explain(yk);
    const json_t *values = json_object_get(facts, "values");
    const json_t *logits = find_by_field(values, "scope", "head \"1\"");
    assert_field(logits, "shape", "[64,3]");
    assert_field(logits, "placement", "\"split\"");
    assert_field(logits, "rows", "[16,16,16,16]");
    assert_field(find_by_field(values, "op", "input"), "rows", "[16,16,16,16]");
    assert_field(find_by_field(values, "op", "moments"), "placement", "\"partial\"");
    const json_t *weight =
        find_by_field(json_object_get(facts, "parameters"), "name", "body.weight");
    assert_field(weight, "placement", "\"replicated\"");
    assert_field(weight, "owned", "[32768,32768,32768,32768]");

    json_t *tree = json_loads("[[0,3],[2,1],[3,1]]", 0, NULL);
    double bytes = 0;
    const json_t *trees = json_object_get(facts, "reductions");
    for (size_t i = 0; i < json_array_size(trees); i++) {
        const json_t *found = json_array_get(trees, i);
        bytes += json_equal(json_object_get(found, "edges"), tree) ? number(found, "bytes") : 0;
    }
    assert_in_range(bytes, 3 * 4 * 32768, 3 * 4 * (32768 + 4 * HIDDEN));
    assert_int_equal(yk_device_usage_at(yk, 0)->allocations, 0);
    json_decref(tree);
    json_decref(facts);
    yk_close(yk);
}

static void the_explained_work_and_traffic_are_what_the_step_then_takes(void **state) {
    (void)state;
    yk_context *yk = open_devices(2, YK_OPTIONS(yk_options, .shares = "3,1"));
    yk_minimize(create_adamw(yk), begin_step(yk, false));
    json_t *facts = explain(yk);
    assert_ok(yk, yk_step_end(yk));
    assert_ok(yk, yk_wait(yk));
    const json_t *devices = json_object_get(facts, "devices");
    for (size_t d = 0; d < 2; d++) {
        const json_t *device = json_array_get(devices, d);
        const json_t *memory = json_object_get(device, "memory");
        const yk_device_usage *usage = yk_device_usage_at(yk, d);
        double rows = d ? 16 : 48;
        assert_true(number(device, "samples") == rows && (double)usage->samples == rows);
        assert_true(number(device, "work") >= 2 * rows * FEATURES * HIDDEN);
        assert_true(fabs(number(device, "work") / (double)usage->work - 1) < 1e-4);
        assert_int_equal(number(json_object_get(device, "traffic"), "sent"), usage->sent_bytes);
        assert_int_equal(number(memory, "parameters"),
                         4 * ((FEATURES + 5 + OUTPUTS) * HIDDEN + OUTPUTS + 1));
        double needed =
            number(memory, "parameters") + number(memory, "state") + number(memory, "scratch");
        assert_in_range(usage->peak_bytes, needed, 2 * needed);
    }
    json_decref(facts);
    yk_close(yk);
}

static void an_explanation_names_each_parameters_optimizer_or_why_it_has_none(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    yk_optimizer *sgd = NULL;
    assert_ok(
        yk, yk_optimizer_create(
                yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .parameters = "norm"), &sgd));
    assert_ok(yk, yk_parameter_write(yk, "spare", &(float){0}, YK_F32, YK_SHAPE(1)));
    assert_ok(yk, yk_freeze(yk, "body.weight", true));
    yk_backward(begin_step(yk, false));
    yk_update(sgd);
    json_t *facts = explain(yk);
    const json_t *parameters = json_object_get(facts, "parameters");
    static const char *const roles[][2] = {{"norm.bias", "trained"},
                                           {"norm.running_var", "buffer"},
                                           {"body.weight", "frozen"},
                                           {"body.bias", "gathering"},
                                           {"spare", "unused"}};
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        assert_string_equal(string(find_by_field(parameters, "name", roles[i][0]), "role"),
                            roles[i][1]);
    }
    assert_contains(string(find_by_field(parameters, "name", "norm.bias"), "optimizer"), "sgd");
    json_decref(facts);
    yk_close(yk);
}

static int count_lines(yk_context *yk, int layers, bool everything) {
    yk_step_begin(yk);
    yk_tensor x = random_input(yk, YK_SHAPE(ROWS, 8));
    for (int i = 0; i < layers; i++) {
        x = yk_linear(x, phrase_format("layer%d", i).text, 8);
    }
    yk_minimize(create_adamw(yk), yk_mean(x, YK_ALL_AXES));
    const char *words = NULL;
    assert_ok(yk, yk_explain(yk, YK_OPTIONS(yk_explain_options, .everything = everything), &words));
    int lines = 0;
    for (; *words; words++) {
        lines += *words == '\n';
    }
    return lines;
}

static void the_summary_of_a_deep_model_is_short(void **state) {
    (void)state;
    yk_context *yk = open_devices(2, NULL);
    assert_in_range(count_lines(yk, 50, false), 20, 40);
    assert_in_range(count_lines(yk, 50, true), 300, 1000);
    yk_close(yk);
}

static void train_and_save(const char *folder, const char *name, bool inspecting) {
    yk_context *yk = open_devices(3, NULL);
    yk_optimizer *adamw = create_adamw(yk);
    assert_ok(yk, inspecting ? yk_trace_begin(yk, NULL) : YK_OK);
    for (int step = 0; step < 3; step++) {
        float loss = -1;
        yk_tensor mean = begin_step(yk, step == 2);
        yk_fetch(mean, &loss, sizeof loss);
        yk_backward(mean);
        if (step != 0) {
            yk_update(adamw);
        }
        if (inspecting) {
            json_decref(explain(yk));
            assert_ok(yk, yk_verify(yk, NULL));
            assert_true(loss == -1);
            assert_non_null(yk_difference_at(yk, 9)); /* 6 gradients, 3 buffers and the loss */
            assert_null(yk_difference_at(yk, 10));
        }
        assert_ok(yk, yk_step_end(yk));
    }
    assert_int_equal(yk_device_usage_at(yk, 0)->samples, 3 * 21);
    assert_ok(yk, yk_checkpoint_save(yk, scratch_file(folder, name).path, NULL, 0));
    yk_close(yk);
}

static void inspecting_passes_a_right_step_and_changes_no_state(void **state) {
    train_and_save(*state, "plain", false);
    train_and_save(*state, "inspected", true);
    assert_true(
        same_bytes(scratch_file(*state, "plain").path, scratch_file(*state, "inspected").path));
}

/* Device 1 evaluates its half of the batch with a wrong bias. */
static void verify_finds_a_damaged_replica_and_the_step_goes_on(void **state) {
    (void)state;
    yk_context *yk = open_devices(2, NULL);
    float loss;
    yk_fetch(begin_step(yk, false), &loss, sizeof loss);
    assert_ok(yk, yk_step_end(yk));
    const stored *bias = &parameter_find(context_parameters(yk), "head \"1\".bias")->value;
    assert_int_equal(manager_write(context_manager(yk), 1, &bias->ranges[1], &(float){5}, 4, NULL),
                     YK_OK);
    yk_fetch(begin_step(yk, true), &loss, sizeof loss);
    assert_int_equal(yk_verify(yk, NULL), YK_ERROR_DEVICE);
    assert_contains(yk_error(yk), "the worst, fetch 1");
    assert_true(yk_difference_at(yk, 0)->difference > 0.1);
    assert_int_equal(yk_verify(yk, YK_OPTIONS(yk_verify_options, .value_tolerance = YK_ZERO)),
                     YK_ERROR_DEVICE);
    assert_true(yk_difference_at(yk, 0)->tolerance == 0);
    assert_int_equal(yk_verify(yk, YK_OPTIONS(yk_verify_options, .value_tolerance = 100)),
                     YK_ERROR_DEVICE);
    assert_contains(yk_error(yk), "head \"1\".bias");
    assert_ok(yk, yk_step_end(yk));
    yk_close(yk);
}

static void wrong_calls_are_refused_by_name(void **state) {
    yk_context *yk = open_devices(1, NULL);
    const char *words = NULL;
    assert_int_equal(yk_explain(yk, NULL, &words), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "yk_explain");
    assert_string_equal(words, "");
    assert_int_equal(yk_trace_end(yk, scratch_file(*state, "t").path), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "yk_trace_begin");
    yk_step_begin(yk);
    assert_int_equal(yk_explain(yk, NULL, &words), YK_ERROR_ARGUMENT);
    assert_int_equal(yk_verify(yk, NULL), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "just before yk_step_end");
    assert_int_equal(yk_verify(yk, YK_OPTIONS(yk_verify_options, .value_tolerance = NAN)),
                     YK_ERROR_ARGUMENT);
    yk_refuse(yk, "an earlier fault");
    assert_int_equal(yk_verify(yk, NULL), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "an earlier fault");
    assert_int_equal(yk_verify(NULL, NULL), YK_ERROR_ARGUMENT);
    yk_close(yk);
}

static json_t *end_trace(yk_context *yk, const char *folder) {
    assert_ok(yk, yk_trace_end(yk, scratch_file(folder, "trace").path));
    json_t *trace = json_load_file(scratch_file(folder, "trace").path, 0, NULL);
    json_t *slices = json_array();
    const json_t *events = json_object_get(trace, "traceEvents");
    for (size_t i = 0; i < json_array_size(events); i++) {
        if (strcmp(string(json_array_get(events, i), "ph"), "X") == 0) {
            json_array_append(slices, json_array_get(events, i));
        }
    }
    json_decref(trace);
    return slices;
}

static double run_of(const json_t *slice) {
    return number(json_object_get(slice, "args"), "run");
}

static const json_t *find_slice(const json_t *slices, int device, int run, const char *name) {
    for (size_t i = 0; i < json_array_size(slices); i++) {
        const json_t *slice = json_array_get(slices, i);
        if (number(slice, "pid") == 100 * (device + 1) && run_of(slice) == run &&
            strcmp(string(slice, "name"), name) == 0) {
            return slice;
        }
    }
    fail_msg("device %d has no slice \"%s\"", device, name);
    return NULL;
}

static void assert_all_kernels_are_timed(const json_t *slices, int device, double kernels,
                                         double busy_seconds) {
    double microseconds = 0;
    double reached[2] = {0};
    for (size_t i = 0; i < json_array_size(slices); i++) {
        const json_t *slice = json_array_get(slices, i);
        if (number(slice, "pid") == 100 * (device + 1)) {
            int queue = (int)number(slice, "tid") % 100 - 1;
            assert_true(number(slice, "ts") >= reached[queue] - 1e-3);
            reached[queue] = number(slice, "ts") + number(slice, "dur");
            kernels -= strcmp(string(slice, "cat"), "kernel") == 0;
            microseconds += queue == 0 ? number(slice, "dur") : 0;
        }
    }
    assert_true(kernels == 0);
    /* Both come from the device's clock, and its busy time includes the gaps in a submission. */
    assert_true(microseconds > 0 && microseconds <= 1.001e6 * busy_seconds);
}

static void a_trace_has_every_kernel_and_no_effect_before_its_cause(void **state) {
    enum { STEPS = 3 };
    yk_context *yk = open_devices(2, NULL);
    yk_optimizer *adamw = create_adamw(yk);
    json_t *facts = NULL;
    for (int step = 0; step <= STEPS; step++) {
        assert_ok(yk, step == 1 ? yk_trace_begin(yk, NULL) : YK_OK);
        yk_minimize(adamw, begin_step(yk, false));
        facts = facts ? facts : explain(yk);
        assert_ok(yk, yk_step_end(yk));
    }
    assert_int_equal(yk_trace_end(yk, scratch_file(*state, "absent/t").path), YK_ERROR_OUTPUT);
    json_t *slices = end_trace(yk, *state);
    for (int d = 0; d < 2; d++) {
        double kernels =
            number(json_array_get(json_object_get(facts, "devices"), (size_t)d), "kernels");
        assert_all_kernels_are_timed(slices, d, STEPS * kernels,
                                     yk_device_usage_at(yk, (size_t)d)->busy_seconds);
        for (int run = 1; run <= STEPS; run++) {
            const json_t *sent =
                find_slice(slices, d, run, "send: publish stored value in body.weight");
            const json_t *received = find_slice(
                slices, 1 - d, run,
                phrase_format("from device %d: publish stored value in body.weight", d).text);
            assert_true(number(sent, "ts") + number(sent, "dur") <= number(received, "ts"));
            assert_int_equal((int)number(sent, "tid") % 100,
                             1 + context_machine(yk)->devices[d].transfer_queue);
        }
    }
    json_decref(facts);
    json_decref(slices);
    yk_close(yk);
}

/* How many runs had their first slice submitted before the run before them had ended. */
static int count_queued_runs(const json_t *slices) {
    int queued = 0;
    for (size_t i = 1; i < json_array_size(slices); i++) {
        const json_t *before = json_array_get(slices, i - 1);
        const json_t *slice = json_array_get(slices, i);
        queued +=
            run_of(slice) > run_of(before) && number(json_object_get(slice, "args"), "submitted") <
                                                  number(before, "ts") + number(before, "dur");
    }
    return queued;
}

/* Whether the caller is in time depends on the threads, so this goes on until it once was. */
static void a_trace_shows_a_deferred_step_queued_behind_the_last(void **state) {
    yk_context *yk = open_devices(1, NULL);
    yk_optimizer *adamw = create_adamw(yk);
    int queued = 0;
    for (int round = 0; round < 100 && queued == 0; round++) {
        assert_ok(yk, yk_trace_begin(yk, NULL));
        for (int step = 0; step < 8; step++) {
            yk_minimize(adamw, begin_step(yk, false));
            assert_ok(yk, yk_step_end_deferred(yk));
        }
        json_t *slices = end_trace(yk, *state);
        queued = count_queued_runs(slices);
        json_decref(slices);
    }
    assert_true(queued > 0);
    yk_close(yk);
}

static void a_trace_stops_at_its_limit_with_a_notice(void **state) {
    notices heard = {0};
    yk_context *yk = open_devices(1, YK_OPTIONS(yk_options, .on_notice = hear, .user = &heard));
    assert_ok(yk, yk_trace_begin(yk, YK_OPTIONS(yk_trace_options, .max_events = 7)));
    for (int step = 0; step < 5; step++) {
        float sums[2];
        yk_step_begin(yk);
        yk_fetch(yk_sum(random_input(yk, YK_SHAPE(2, 2)), 1), sums, sizeof sums);
        assert_ok(yk, yk_step_end(yk));
    }
    json_t *slices = end_trace(yk, *state);
    assert_int_equal(json_array_size(slices), 6); /* twice an upload, a kernel and a download */
    assert_contains(heard.last, "ends after 2 steps");
    json_decref(slices);
    yk_close(yk);
}

static void heavy_work_that_every_device_repeats_gets_one_notice(void **state) {
    (void)state;
    notices heard = {0};
    yk_context *yk = open_devices(2, YK_OPTIONS(yk_options, .on_notice = hear, .user = &heard));
    yk_minimize(create_adamw(yk), begin_step(yk, false));
    assert_ok(yk, yk_step_end(yk));
    assert_int_equal(heard.count, 0);
    for (int64_t rows = 2; rows <= 4; rows += 2) {
        yk_step_begin(yk);
        yk_scope_begin(yk, "table");
        yk_tensor w = yk_parameter(yk, "w", YK_SHAPE(FEATURES, FEATURES), NULL);
        yk_tensor square = yk_matmul(w, w);
        yk_scope_end(yk);
        float sum;
        yk_tensor y = yk_matmul(random_input(yk, YK_SHAPE(rows, FEATURES)), square);
        yk_fetch(yk_sum(y, YK_ALL_AXES), &sum, sizeof sum);
        assert_ok(yk, yk_step_end(yk));
    }
    assert_int_equal(heard.count, 1);
    assert_contains(heard.last, "matmul [256, 256] in \"table\"");
    yk_close(yk);
}

static void plans_that_keep_missing_the_cache_get_one_notice(void **state) {
    (void)state;
    notices heard = {0};
    yk_context *yk = open_devices(1, YK_OPTIONS(yk_options, .on_notice = hear, .user = &heard));
    for (int step = 0; step < 4 * CACHED_PLANS; step++) {
        int64_t rows = 1 + (step < 2 * CACHED_PLANS ? step % CACHED_PLANS : step);
        float copy[4 * CACHED_PLANS];
        yk_step_begin(yk);
        yk_fetch(random_input(yk, YK_SHAPE(rows, 1)), copy, (size_t)rows * sizeof *copy);
        assert_ok(yk, yk_step_end(yk));
        assert_true(heard.count == 0 || step > 2 * CACHED_PLANS);
    }
    assert_int_equal(heard.count, 1);
    assert_contains(heard.last, "keep missing the cache");
    yk_close(yk);
}

static void a_pipeline_tells_of_its_batch_norm_and_of_work_across_the_batch(void **state) {
    (void)state;
    notices heard = {0};
    yk_context *yk = open_devices(2, YK_OPTIONS(yk_options, .on_notice = hear, .user = &heard));
    yk_optimizer *adamw = create_adamw(yk);
    assert_ok(yk,
              yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE)));
    yk_minimize(adamw, begin_step(yk, false));
    json_decref(explain(yk));
    assert_contains(heard.last, "so the pipeline has no micro-batches");
    yk_step_begin(yk);
    yk_tensor x = yk_linear(yk_linear(random_input(yk, YK_SHAPE(8, 4)), "a", 4), "b", 4);
    yk_minimize(adamw, yk_mean(yk_square(yk_subtract(x, yk_mean(x, 0))), YK_ALL_AXES));
    assert_ok(yk, yk_step_end(yk));
    assert_int_equal(heard.count, 2);
    assert_contains(heard.last, "work across the batch needs all of");
    yk_close(yk);
}

static void verify_says_that_one_device_leaves_nothing_to_compare(void **state) {
    (void)state;
    notices heard = {0};
    yk_context *yk = open_devices(1, YK_OPTIONS(yk_options, .on_notice = hear, .user = &heard));
    yk_backward(begin_step(yk, false));
    assert_ok(yk, yk_verify(yk, NULL));
    assert_null(yk_difference_at(yk, 0));
    assert_contains(heard.last, "compared nothing");
    assert_contains(heard.last, phrase_format("%s,%s", test_device(), test_device()).text);
    yk_close(yk);
}

/* As in a deep network, a last bit that depends on the order of a sum decides how a 16-bit value
 * rounds, and that is amplified. The second of two devices adds the terms 2^-16 to each other, so
 * they count. One device adds each to 257, where it is lost. So bf16 rounds up to 258 on two
 * devices, and to the even 256 on one. The gradient is the distance from 255. */
static void verify_takes_amplified_rounding_for_no_fault(void **state) {
    (void)state;
    yk_context *yk =
        open_devices(2, YK_OPTIONS(yk_options, .precision = YK_BF16, .kernels = "register"));
    yk_step_begin(yk);
    yk_tensor terms = yk_input(yk, (float[]){257, 0, 0x1p-16F, 0x1p-16F}, YK_F32, YK_SHAPE(4, 1));
    yk_tensor ones = yk_full(yk, YK_SHAPE(4, 1), 1);
    yk_tensor sums = yk_matmul(ones, yk_reshape(yk_sum(terms, 0), YK_SHAPE(1, 1)));
    yk_tensor excess = yk_shift(yk_cast(sums, YK_F32), -255);
    yk_backward(
        yk_mean(yk_multiply(excess, yk_parameter(yk, "w", YK_SHAPE(1), NULL)), YK_ALL_AXES));
    assert_int_equal(yk_verify(yk, YK_OPTIONS(yk_verify_options, .gradient_tolerance = 0.75)),
                     YK_ERROR_DEVICE);
    assert_ok(yk, yk_verify(yk, NULL));
    assert_string_equal(yk_difference_at(yk, 0)->name, "w");
    assert_ok(yk, yk_step_end(yk));
    yk_close(yk);
}

/* The f32 run cannot use what the read has kept in f16, and must leave the run's types as they
 * were.
 */
static void gradients_that_overflow_in_f16_are_verified_in_f32(void **state) {
    (void)state;
    notices heard = {0};
    yk_context *yk =
        open_devices(2, YK_OPTIONS(yk_options, .precision = YK_F16, .gradient_exchange = YK_BF16,
                                   .on_notice = hear, .user = &heard));
    assert_ok(yk, yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .scale = 0x1p30)));
    yk_optimizer *sgd = NULL;
    assert_ok(yk, yk_optimizer_create(yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD), &sgd));
    yk_step_begin(yk);
    yk_tensor w = yk_parameter(yk, "w", YK_SHAPE(FEATURES, 16), NULL);
    yk_tensor loss = yk_sum(yk_matmul(random_input(yk, YK_SHAPE(4, FEATURES)), w), YK_ALL_AXES);
    yk_minimize(sgd, yk_square(yk_shift(loss, 1)));
    assert_ok(yk, yk_read(loss, &(float){0}, sizeof(float)));
    json_t *before = explain(yk);
    assert_ok(yk, yk_verify(yk, NULL));
    assert_contains(heard.last, "verified only in f32");
    bool has_gradient = false;
    for (size_t i = 0; yk_difference_at(yk, i); i++) {
        has_gradient |= strcmp(yk_difference_at(yk, i)->name, "w") == 0;
    }
    assert_true(has_gradient);
    json_t *after = explain(yk);
    assert_true(
        json_equal(json_object_get(before, "reductions"), json_object_get(after, "reductions")));
    assert_ok(yk, yk_step_end(yk));
    assert_int_equal(yk_optimizer_update_count(sgd), 0);
    json_decref(before);
    json_decref(after);
    yk_close(yk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_explanation_tells_where_values_live_and_how_they_are_reduced),
        cmocka_unit_test(the_explained_work_and_traffic_are_what_the_step_then_takes),
        cmocka_unit_test(an_explanation_names_each_parameters_optimizer_or_why_it_has_none),
        cmocka_unit_test(the_summary_of_a_deep_model_is_short),
        SCRATCH_TEST(inspecting_passes_a_right_step_and_changes_no_state),
        cmocka_unit_test(verify_finds_a_damaged_replica_and_the_step_goes_on),
        SCRATCH_TEST(wrong_calls_are_refused_by_name),
        SCRATCH_TEST(a_trace_has_every_kernel_and_no_effect_before_its_cause),
        SCRATCH_TEST(a_trace_shows_a_deferred_step_queued_behind_the_last),
        SCRATCH_TEST(a_trace_stops_at_its_limit_with_a_notice),
        cmocka_unit_test(heavy_work_that_every_device_repeats_gets_one_notice),
        cmocka_unit_test(plans_that_keep_missing_the_cache_get_one_notice),
        cmocka_unit_test(a_pipeline_tells_of_its_batch_norm_and_of_work_across_the_batch),
        cmocka_unit_test(verify_says_that_one_device_leaves_nothing_to_compare),
        cmocka_unit_test(verify_takes_amplified_rounding_for_no_fault),
        cmocka_unit_test(gradients_that_overflow_in_f16_are_verified_in_f32),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
