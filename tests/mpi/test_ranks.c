/* One context over the ranks that mpirun has started. Every rank runs every test, beside a context
 * of its own on one device. */
#include "base/numbers.h"
#include "base/shape.h"
#include "runtime/ranks.h"
#include "support/composed.h"
#include "support/contexts.h"
#include "support/deferred_runs.h"
#include "support/exchanges.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "support/tied.h"
#include "support/token_files.h"
#include "support/twins.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yoke/mpi.h>

static int own_rank(void) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

/* In place of MPI's, through its profiling interface. Of four ranks, only the first two share a
 * host.
 */
int MPI_Get_processor_name(char *name, int *resultlen) {
    *resultlen = snprintf(name, MPI_MAX_PROCESSOR_NAME, "host%d", own_rank() < 2 ? 0 : own_rank());
    return MPI_SUCCESS;
}

static yk_status try_to_open(MPI_Comm ranks, int devices, const yk_options *options,
                             yk_context **yk, yk_failure *failure) {
    text names = {0};
    for (int i = 0; i < devices; i++) {
        text_add(&names, "%s%s", i ? "," : "", test_device());
    }
    yk_options chosen = options ? *options : (yk_options){0};
    chosen.devices = devices > 0 ? text_string(&names) : chosen.devices;
    yk_status status = yk_mpi_open(ranks, &chosen, yk, failure);
    text_free(&names);
    return status;
}

static yk_context *open_on(MPI_Comm ranks, int devices, const yk_options *options) {
    yk_context *yk = NULL;
    yk_failure failure;
    if (try_to_open(ranks, devices, options, &yk, &failure) != YK_OK) {
        fail_msg("%s", failure.message);
    }
    return yk;
}

static yk_context *open_world(int devices, const yk_options *options) {
    return open_on(MPI_COMM_WORLD, devices, options);
}

static yk_context *open_self(int devices, const yk_options *options) {
    return open_on(MPI_COMM_SELF, devices, options);
}

enum { CNN, GPT2, SPLIT_CLASSIFIER, MODELS };
enum { SIDE = 8, TOKENS = 5, VOCABULARY = 23, WIDTH = 16, MANY_CLASSES = 100003 };

/* Rows of floats or of tokens. It counts those that it is asked for. */
typedef struct source {
    int64_t width;
    int32_t limit; /* 0 for floats */
    int64_t first;
    int64_t count;
} source;

static bool fill(void *user, int64_t first, int64_t count, void *rows) {
    source *s = user;
    s->first = first;
    s->count += count;
    for (int64_t row = first; row < first + count; row++) {
        float *noise = random_floats((size_t)s->width, (uint64_t)row + (uint64_t)s->limit);
        for (int64_t i = 0; i < s->width; i++) {
            int64_t at = (row - first) * s->width + i;
            if (s->limit) {
                ((int32_t *)rows)[at] = (int32_t)((noise[i] + 1) * 0.499F * (float)s->limit);
            } else {
                ((float *)rows)[at] = noise[i];
            }
        }
        free(noise);
    }
    return true;
}

static yk_tensor rows_of(yk_context *yk, yk_shape shape, int32_t limit) {
    source s = {shape_span(shape, 1, shape.rank), limit};
    return yk_input_rows(yk, limit ? YK_I32 : YK_F32, shape, fill, &s);
}

static yk_tensor model_loss(yk_context *yk, int model, int64_t rows) {
    if (model == CNN) {
        yk_tensor logits = yk_cnn(rows_of(yk, YK_SHAPE(rows, 1, SIDE, SIDE), 0),
                                  YK_OPTIONS(yk_model_options, .dropout = 0.25F));
        return yk_cross_entropy(logits, rows_of(yk, YK_SHAPE(rows), 10), NULL);
    }
    if (model == GPT2) {
        yk_tensor logits = yk_gpt2(rows_of(yk, YK_SHAPE(rows, TOKENS), VOCABULARY),
                                   YK_OPTIONS(yk_gpt2_options, VOCABULARY, TOKENS, 8, 1, 2));
        yk_tensor labels = rows_of(yk, YK_SHAPE(rows, TOKENS), VOCABULARY - 1);
        return yk_cross_entropy(yk_reshape(logits, YK_SHAPE(-1, VOCABULARY)),
                                yk_reshape(labels, YK_SHAPE(-1)), NULL);
    }
    yk_tensor features = yk_tanh(yk_linear(rows_of(yk, YK_SHAPE(rows, 5), 0), "fc", WIDTH));
    return yk_cross_entropy(yk_linear(features, "head", MANY_CLASSES),
                            rows_of(yk, YK_SHAPE(rows), MANY_CLASSES), NULL);
}

static void assert_models_match(context_opener *opener, int devices, const char *shares) {
    for (int model = 0; model < MODELS; model++) {
        twin tried;
        twin plain;
        twin_open_by(opener, &tried, devices, (yk_options){.shares = shares}, NULL);
        twin_open(&plain, 1, (yk_options){0}, NULL);
        twins_step(&tried, &plain, model_loss, model, 13);
        twins_step(&tried, &plain, model_loss, model, 13);
        uint64_t samples = 0;
        for (size_t d = 0; d < yk_device_count(tried.yk); d++) {
            const yk_device_usage *usage = yk_device_usage_at(tried.yk, d);
            samples += usage->samples;
            assert_true(usage->samples > 0 && usage->busy_seconds > 0);
            assert_true(model != SPLIT_CLASSIFIER || usage->sent_bytes < MANY_CLASSES);
        }
        assert_int_equal(samples, 2 * 13);
        assert_same_training(&tried, &plain, model_loss, model);
    }
}

static void one_rank_of_four_devices_matches_one_device(void **state) {
    (void)state;
    assert_models_match(open_self, 4, NULL);
}

static void two_devices_on_each_rank_match_one_device(void **state) {
    (void)state;
    assert_models_match(open_world, 2, NULL);
}

static void three_devices_and_one_match_one_device_in_unequal_shares(void **state) {
    (void)state;
    assert_models_match(open_world, own_rank() == 0 ? 3 : 1, "1,2,1,4");
}

/* A term crosses one link within its rank, and one between the two. */
static void gradients_cross_ranks_in_bf16(void **state) {
    (void)state;
    yk_context *yk = open_world(2, YK_OPTIONS(yk_options, .gradient_exchange = YK_BF16));
    assert_rounded_on_the_way(yk, 2);
    yk_close(yk);

    yk_failure failure;
    const yk_options *unlike =
        YK_OPTIONS(yk_options, .gradient_exchange = own_rank() ? YK_BF16 : YK_F32);
    assert_int_equal(try_to_open(MPI_COMM_WORLD, 1, unlike, &yk, &failure), YK_ERROR_ARGUMENT);
    assert_contains(failure.message, "the gradient exchange: rank 0 has f32, and rank 1 has bf16");
}

/* Trains a weight, and checks that its 16-bit copy gives what a cast of it gives. */
static yk_status step_beside_cast(yk_context *yk, yk_optimizer *optimizer, bool refuse) {
    static const float rows[8] = {1, -2, 3, 0.5f, 4, 1, -1, 2};
    float results[2][8];
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, rows, YK_F32, YK_SHAPE(4, 2));
    yk_tensor weight =
        yk_parameter(yk, "weight", YK_SHAPE(2, 2), YK_OPTIONS(yk_parameter_options, .spread = 1));
    yk_tensor y = yk_matmul(x, weight);
    yk_fetch(y, results[0], sizeof results[0]);
    yk_fetch(yk_matmul(x, yk_scale(weight, 1)), results[1], sizeof results[1]);
    yk_minimize(optimizer, yk_mean(y, YK_ALL_AXES));
    if (refuse) {
        yk_refuse(yk, "this rank refuses");
    }
    TRY(yk_step_end(yk));
    assert_memory_equal(results[0], results[1], sizeof results[0]);
    return YK_OK;
}

static void ranks_agree_on_the_weights_copies_after_one_refuses(void **state) {
    (void)state;
    yk_context *yk = open_world(1, YK_OPTIONS(yk_options, .precision = YK_BF16));
    yk_optimizer *sgd;
    assert_ok(
        yk, yk_optimizer_create(
                yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 0.5), &sgd));
    for (int step = 0; step < 6; step++) {
        bool fails = step == 0 || step == 3;
        assert_int_equal(step_beside_cast(yk, sgd, fails && own_rank() == 0) != YK_OK, fails);
    }
    yk_close(yk);
}

enum { OWNED_WIDTH = 256, OWNED_ROWS = 4 };

/* The weight has memory before the first step, which one rank refuses. Fetching its mean makes
 * every device hold it in f32. Gives the bytes that the first device has sent. */
static uint64_t train_owned_weight(bool measured, float *weight) {
    const yk_shape shape = YK_SHAPE(OWNED_WIDTH, OWNED_WIDTH);
    const size_t count = (size_t)shape_elements(shape);
    float rows[OWNED_ROWS * OWNED_WIDTH];
    for (size_t i = 0; i < count; i++) {
        weight[i] = rows[i % COUNT_OF(rows)] = (float)(i * i % 101) / 1000;
    }
    yk_context *yk =
        open_world(1, YK_OPTIONS(yk_options, .precision = YK_BF16, .kernels = "shared"));
    assert_ok(yk, yk_set_placement(yk, YK_OPTIONS(yk_placement_options, .replicate = "*")));
    assert_ok(yk, yk_parameter_write(yk, "weight", weight, YK_F32, shape));
    yk_optimizer *adamw = create_adamw(yk);
    float mean;
    for (int step = 0; step < 5; step++) {
        bool fails = step == 0 || step == 3;
        yk_step_begin(yk);
        yk_tensor w = yk_parameter(yk, "weight", shape, NULL);
        yk_tensor y = yk_matmul(yk_input(yk, rows, YK_F32, YK_SHAPE(OWNED_ROWS, OWNED_WIDTH)), w);
        if (measured) {
            yk_fetch(yk_mean(w, YK_ALL_AXES), &mean, sizeof mean);
        }
        yk_minimize(adamw, yk_mean(yk_multiply(y, y), YK_ALL_AXES));
        if (fails && own_rank() == 0) {
            yk_refuse(yk, "this rank refuses");
        }
        assert_int_equal(yk_step_end(yk) != YK_OK, fails);
        assert_ok(yk, yk_parameter_read(yk, "weight", weight, count * sizeof *weight));
        assert_ok(yk, yk_replicas_check(yk));
    }
    uint64_t sent = yk_device_usage_at(yk, 0)->sent_bytes;
    yk_close(yk);
    return sent;
}

static void a_master_that_the_ranks_share_out_trains_as_a_replicated_one(void **state) {
    (void)state;
    static float weights[2][OWNED_WIDTH * OWNED_WIDTH];
    uint64_t gathered = train_owned_weight(false, weights[0]);
    uint64_t published = train_owned_weight(true, weights[1]);
    assert_true(gathered < published || published == 0);
    assert_memory_equal(weights[0], weights[1], sizeof weights[0]);
}

/* Ten devices on three hosts merge statistics by host, and pass updates on. */
static void ranks_on_several_hosts_match_one_device(void **state) {
    (void)state;
    assert_models_match(open_world, own_rank() % 2 ? 2 : 3, NULL);
}

static void any_placement_matches_one_device(void **state) {
    (void)state;
    for (int round = 0; round < random_rounds(3); round++) {
        dice d = {900 + (uint64_t)round};
        twin tried;
        twin plain;
        twin_open_by(open_world, &tried, 1 + own_rank() % 2, (yk_options){0}, NULL);
        twin_open(&plain, 1, (yk_options){0}, NULL);
        for (int step = 0; step < 2; step++) {
            yk_placement_options placement = random_placement(&d, (int)yk_device_count(tried.yk));
            assert_ok(tried.yk, yk_set_placement(tried.yk, &placement));
            tried.reads = step == 1;
            twins_step(&tried, &plain, composed_loss, round % COMPOSED_MODELS, 12);
        }
        assert_same_training(&tried, &plain, composed_loss, round % COMPOSED_MODELS);
    }
}

/* Each rank has a profile of its own, and only the second's is emptied. */
static void ranks_make_the_same_choices_by_timing(void **state) {
    setenv("YOKE_PROFILE_DIR", *state, 1);
    for (int time = 0; time < 2; time++) {
        twin tried;
        twin plain;
        twin_open_by(open_world, &tried, 1, (yk_options){.shares = "auto"},
                     YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_AUTO));
        twin_open(&plain, 1, (yk_options){0}, NULL);
        twins_step(&tried, &plain, model_loss, CNN, 13);
        twins_step(&tried, &plain, model_loss, CNN, 13);
        assert_contains(text_string(&tried.notices), time ? "as measured before" : "measured now");
        assert_same_training(&tried, &plain, model_loss, CNN);
        if (own_rank() == 1) {
            setenv("YOKE_PROFILE_DIR", scratch_file(*state, "other").path, 1);
        }
    }
}

static void a_rank_is_asked_for_its_own_rows_and_can_fetch_all(void **state) {
    (void)state;
    yk_context *yk = open_world(own_rank() == 0 ? 2 : 1, YK_OPTIONS(yk_options, .shares = "2,1,7"));
    assert_int_equal(yk_rank(yk), own_rank());
    assert_int_equal(yk_rank_count(yk), 2);
    assert_int_equal(yk_device_at(yk, 2)->rank, 1);
    source asked = {3};
    float found[10][3];
    yk_step_begin(yk);
    yk_fetch(yk_input_rows(yk, YK_F32, YK_SHAPE(10, 3), fill, &asked), found, sizeof found);
    assert_ok(yk, yk_step_end(yk));
    assert_int_equal(asked.first, own_rank() == 0 ? 0 : 3);
    assert_int_equal(asked.count, own_rank() == 0 ? 3 : 7);
    float expected[10][3];
    fill(&asked, 0, 10, expected);
    assert_memory_equal(found, expected, sizeof found);
    bool flag = own_rank() == 1;
    assert_ok(yk, yk_any_rank(yk, &flag));
    assert_true(flag);
    yk_close(yk);
}

typedef enum quirk { NO_QUIRK, SHAPE, SCALAR, DATA, WEIGHT, REFUSAL, LABEL, QUIRKS } quirk;

static bool fill_labels(void *user, int64_t first, int64_t count, void *rows) {
    for (int64_t i = 0; i < count; i++) {
        ((int32_t *)rows)[i] = *(const quirk *)user == LABEL && first + i == 3 ? 9 : 1;
    }
    return true;
}

static yk_status step_with(yk_context *yk, yk_optimizer *sgd, quirk odd) {
    const float x[4][2] = {{1, 2}, {3, odd == DATA ? 5.0F : 4.0F}};
    yk_step_begin(yk);
    yk_tensor w = yk_parameter(yk, "w", YK_SHAPE(2), NULL);
    yk_tensor logits = yk_multiply(yk_input(yk, x, YK_F32, YK_SHAPE(4, 2)), w);
    logits = yk_scale(odd == SHAPE ? yk_tanh(logits) : logits, odd == SCALAR ? 2 : 3);
    if (odd == REFUSAL) {
        yk_refuse(yk, "a picture is damaged");
    }
    yk_tensor labels = yk_input_rows(yk, YK_I32, YK_SHAPE(4), fill_labels, &odd);
    yk_minimize(sgd, yk_cross_entropy(logits, labels, NULL));
    return yk_step_end(yk);
}

static void a_step_that_differs_or_fails_on_one_rank_is_refused_on_all(void **state) {
    (void)state;
    static const char *const words[QUIRKS] = {
        [SHAPE] = "unlike rank 0, rank 1 recorded another step",
        [SCALAR] = "rank 1 has other numbers",
        [DATA] = "rank 1 has other input data",
        [WEIGHT] = "rank 1 has other initial or loaded weights",
        [REFUSAL] = "rank 1: a picture is damaged",
        [LABEL] = "rank 1: yk_cross_entropy: the label 9 of sample 3",
    };
    twin r;
    twin_open_by(open_world, &r, 1, (yk_options){0}, NULL);
    for (quirk odd = SHAPE; odd < QUIRKS; odd++) {
        quirk own = own_rank() == 1 ? odd : NO_QUIRK;
        float w[2] = {1, own == WEIGHT ? 3.0F : 2.0F};
        assert_ok(r.yk, yk_parameter_write(r.yk, "w", w, YK_F32, YK_SHAPE(2)));
        assert_int_equal(step_with(r.yk, r.sgd, own), YK_ERROR_ARGUMENT);
        assert_contains(yk_error(r.yk), words[odd]);
        assert_int_equal(yk_optimizer_update_count(r.sgd), odd - SHAPE);
        assert_ok(r.yk, yk_parameter_write(r.yk, "w", (float[]){1, 2}, YK_F32, YK_SHAPE(2)));
        assert_ok(r.yk, step_with(r.yk, r.sgd, NO_QUIRK));
    }
    twin_close(&r);
}

static void ranks_that_open_differently_are_told(void **state) {
    (void)state;
    static const struct {
        yk_options second;
        const char *words;
    } cases[] = {
        {{.seed = 7}, "disagree on the seed: rank 0 has 0, and rank 1 has 7"},
        {{.precision = YK_BF16}, "disagree on the precision"},
        {{.shares = "1,1"}, "disagree on the shares"},
        {{.devices = "vulkan:99"}, "rank 1: "},
        {{.kernels = "none"}, "rank 1: there are no kernels"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        yk_context *yk = NULL;
        yk_failure failure;
        const yk_options *own = own_rank() == 1 ? &cases[i].second : NULL;
        assert_int_equal(
            try_to_open(MPI_COMM_WORLD, own && own->devices ? 0 : 1, own, &yk, &failure),
            YK_ERROR_ARGUMENT);
        assert_contains(failure.message, cases[i].words);
        assert_null(yk);
    }
}

enum { FROZEN_WIDTH = 128, FROZEN_LAYERS = 16 };

static yk_tensor frozen_loss(yk_context *yk, int variant, int64_t rows) {
    (void)variant;
    yk_tensor y = yk_linear(rows_of(yk, YK_SHAPE(rows, 5), 0), "in", FROZEN_WIDTH);
    for (int i = 0; i < FROZEN_LAYERS; i++) {
        y = yk_add(y, yk_tanh(yk_linear(y, phrase_format("base.%d", i).text, FROZEN_WIDTH)));
    }
    return yk_cross_entropy(yk_linear(y, "head", 10), rows_of(yk, YK_SHAPE(rows), 10), NULL);
}

/* Only the last rank lacks the room for replicas. */
static void all_ranks_choose_the_same_placement_for_memory(void **state) {
    (void)state;
    int ranks = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    uint64_t base = sizeof(float) * FROZEN_LAYERS * FROZEN_WIDTH * FROZEN_WIDTH;
    twin tried;
    twin plain;
    twin_open_by(open_world, &tried, ranks == 1 ? 2 : 1,
                 (yk_options){.max_memory_bytes = own_rank() == ranks - 1 ? base : 4 * base}, NULL);
    twin_open(&plain, 1, (yk_options){0}, NULL);
    assert_ok(tried.yk, yk_freeze(tried.yk, "base", true));
    assert_ok(plain.yk, yk_freeze(plain.yk, "base", true));
    twins_step(&tried, &plain, frozen_loss, 0, 4);
    twins_step(&tried, &plain, frozen_loss, 0, 4);
    assert_contains(text_string(&tried.notices), "Yoke chose a pipeline;");
    assert_same_training(&tried, &plain, frozen_loss, 0);
}

/* The middle ranks hold no replica of the table, and must read another rank's. The last step
 * updates the table, and so its replica too. */
static void a_frozen_weight_that_two_stages_read_trains_alike(void **state) {
    (void)state;
    twin tried;
    twin plain;
    twin_open_by(open_world, &tried, 1, (yk_options){0},
                 YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE, .micro_batches = 2));
    twin_open(&plain, 1, (yk_options){0}, NULL);
    for (int step = 0; step < 3; step++) {
        assert_ok(tried.yk, yk_freeze(tried.yk, "table", step == 1));
        assert_ok(plain.yk, yk_freeze(plain.yk, "table", step == 1));
        twins_step(&tried, &plain, tied_loss, TIED_PLAIN, 4);
    }
    assert_same_training(&tried, &plain, tied_loss, TIED_PLAIN);
}

/* The others move their parameters as the model grows, and meet the failed rank there. */
static void a_rank_that_cannot_load_releases_those_that_make_room(void **state) {
    (void)state;
    enum { COUNT = 12, ROWS = 256 };
    static const float values[ROWS][ROWS];
    twin r;
    twin_open_by(open_world, &r, 1,
                 (yk_options){.max_memory_bytes = COUNT * sizeof values / 2, .timeout_seconds = 30},
                 NULL);
    yk_status status = own_rank() == 1 ? yk_weights_load(r.yk, "absent.safetensors", NULL) : YK_OK;
    for (int i = 0; status == YK_OK && i < COUNT; i++) {
        status = yk_parameter_write(r.yk, phrase_format("w%d", i).text, values, YK_F32,
                                    YK_SHAPE(ROWS, ROWS));
    }
    assert_int_equal(status, YK_ERROR_INPUT);
    yk_failure failure;
    failure_set(&failure, status, "%s", yk_error(r.yk));
    assert_int_equal(ranks_regroup(r.yk, status, &failure), YK_ERROR_INPUT);
    assert_contains(failure.message, "rank 1: ");
    assert_contains(failure.message, "absent.safetensors");
    twin_close(&r);
}

static void a_rank_that_closes_early_or_lacks_memory_is_named(void **state) {
    (void)state;
    twin r;
    float loss;
    twin_open_by(open_world, &r, 1, (yk_options){.max_memory_bytes = own_rank() ? 4 * MIB : 0},
                 NULL);
    assert_int_equal(twin_step(&r, model_loss, SPLIT_CLASSIFIER, 13, &loss), YK_ERROR_MEMORY);
    assert_contains(yk_error(r.yk), "rank 1: device");
    assert_ok(r.yk, step_with(r.yk, r.sgd, NO_QUIRK));
    for (int i = 0; own_rank() == 0 && i < 2; i++) {
        assert_int_equal(step_with(r.yk, r.sgd, NO_QUIRK), YK_ERROR_ARGUMENT);
        assert_contains(yk_error(r.yk), "and rank 1 is closing its context");
    }
    twin_close(&r);
}

static void a_rank_that_closes_while_another_fails_is_not_waited_for(void **state) {
    (void)state;
    twin r;
    twin_open_by(open_world, &r, 1, (yk_options){.timeout_seconds = 30}, NULL);
    if (own_rank() == 0) {
        assert_int_equal(step_with(r.yk, r.sgd, REFUSAL), YK_ERROR_ARGUMENT);
        assert_int_equal(yk_any_rank(r.yk, &(bool){false}), YK_ERROR_ARGUMENT);
        assert_contains(yk_error(r.yk), "rank 1: it has closed its context");
    }
    twin_close(&r);
}

static yk_tensor begin_with_rows(yk_context *yk) {
    yk_step_begin(yk);
    return rows_of(yk, YK_SHAPE(2, 1), 0);
}

/* Otherwise the rows of one rank's next batch would join the other's last. */
static void a_step_that_one_rank_leaves_is_left_by_all_or_found_out(void **state) {
    (void)state;
    yk_context *yk = open_world(1, NULL);
    float found[2];
    for (int verifies = 0; verifies < 2; verifies++) {
        yk_tensor x = begin_with_rows(yk);
        yk_fetch(x, found, sizeof found);
        if (own_rank() == 1) {
            yk_refuse(yk, "a picture is damaged");
        }
        assert_int_equal(verifies ? yk_verify(yk, NULL) : yk_read(x, found, sizeof found),
                         YK_ERROR_ARGUMENT);
        assert_contains(yk_error(yk), "rank 1: a picture is damaged");
        assert_ok(yk, yk_read(begin_with_rows(yk), found, sizeof found));
    }
    if (own_rank() == 1) {
        begin_with_rows(yk);
    }
    assert_int_equal(yk_read(begin_with_rows(yk), found, sizeof found), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "at step 5, and rank 1 is running a step at step 6");
    yk_close(yk);
}

static void other_weights_are_found_out_after_they_have_moved(void **state) {
    (void)state;
    yk_context *yk = open_world(1, NULL);
    float weights[8][2] = {{0}};
    float found[2][8];
    for (int moved = 0; moved < 2; moved++) {
        weights[7][0] = (float)(moved * own_rank());
        assert_ok(yk, yk_parameter_write(yk, "fc.weight", weights, YK_F32, YK_SHAPE(8, 2)));
        assert_ok(yk, yk_set_placement(
                          yk, YK_OPTIONS(yk_placement_options, .split = moved ? NULL : "fc")));
        yk_step_begin(yk);
        yk_fetch(yk_linear(rows_of(yk, YK_SHAPE(2, 2), 0), "fc", 8), found, sizeof found);
        assert_int_equal(yk_step_end(yk), moved ? YK_ERROR_ARGUMENT : YK_OK);
    }
    assert_contains(yk_error(yk), "rank 1 has other initial or loaded weights");
    yk_close(yk);
}

/* All tokens are 0, so the labels cannot give it away. */
static void a_data_set_that_is_read_differently_is_found_out(void **state) {
    scratch_name path = scratch_file(*state, "tokens.bin");
    FILE *file = fopen(path.path, "wb");
    assert_int_equal(fwrite((uint16_t[32]){0}, sizeof(uint16_t), 32, file), 32);
    assert_int_equal(fclose(file), 0);
    yk_dataset *data = NULL;
    assert_int_equal(yk_dataset_open(path.path,
                                     YK_OPTIONS(yk_dataset_options, .sequence_length = 2), &data,
                                     NULL),
                     YK_OK);
    yk_context *yk = open_world(1, NULL);
    int32_t found[2][2];
    for (int apart = 0; apart < 2; apart++) {
        yk_dataset_seek(data, (yk_dataset_position){0, (int64_t)apart * own_rank()}, NULL);
        yk_step_begin(yk);
        yk_fetch(yk_dataset_next(data, yk, 2).inputs, found, sizeof found);
        assert_int_equal(yk_step_end(yk), apart ? YK_ERROR_ARGUMENT : YK_OK);
    }
    assert_contains(yk_error(yk), "rank 1 reads a data set with another");
    yk_close(yk);
    yk_dataset_close(data);
}

/* The labels are the same, and no rank reads another's inputs. */
static void data_whose_contents_differ_is_found_out(void **state) {
    scratch_name path = scratch_file(*state, phrase_format("samples %d", own_rank()).text);
    write_samples(path.path, (float[]){1, 2, 3, own_rank() == 1 ? 5 : 4}, YK_SHAPE(4, 1),
                  (int32_t[]){0, 1, 0, 1}, 4);
    yk_dataset *data = NULL;
    assert_int_equal(yk_dataset_open(path.path, NULL, &data, NULL), YK_OK);
    yk_context *yk = open_world(1, NULL);
    float found[4];
    yk_step_begin(yk);
    yk_fetch(yk_dataset_next(data, yk, 4).inputs, found, sizeof found);
    assert_int_equal(yk_step_end(yk), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "rank 1 reads a data set with");
    yk_close(yk);
    yk_dataset_close(data);
}

/* Only the last rank reads the sample that decides how long the second batch is. */
static void ranks_pad_unequal_sequences_alike(void **state) {
    enum { SAMPLES = 6, LENGTH = 16 };
    const int32_t lengths[SAMPLES] = {20, 1, 1, 1, 2, 5};
    int32_t ids[30];
    int32_t labels[30];
    for (int i = 0; i < 30; i++) {
        ids[i] = i;
        labels[i] = i + 1;
    }
    scratch_name path = scratch_file(*state, phrase_format("sequences %d", own_rank()).text);
    write_sequences(path.path, ids, labels, 30, lengths, SAMPLES);
    yk_dataset *data = NULL;
    assert_int_equal(yk_dataset_open(path.path, NULL, &data, NULL), YK_OK);
    yk_dataset_seek(data, (yk_dataset_position){0, 3}, NULL);
    yk_context *yk = open_world(1, NULL);
    int32_t found[2][3][LENGTH];
    yk_step_begin(yk);
    yk_batch batch = yk_dataset_next(data, yk, 3);
    yk_fetch(batch.inputs, found[0], sizeof found[0]);
    yk_fetch(batch.labels, found[1], sizeof found[1]);
    assert_ok(yk, yk_step_end(yk));
    assert_int_equal(batch.labelled, 8);
    for (int row = 0, next = 22; row < 3; row++) {
        for (int place = 0; place < LENGTH; place++) {
            bool is_padding = place >= lengths[3 + row];
            assert_int_equal(found[0][row][place], is_padding ? 0 : next++);
            assert_int_equal(found[1][row][place], is_padding ? YK_IGNORED_LABEL : next);
        }
    }
    yk_close(yk);
    yk_dataset_close(data);
}

/* Each rank reads its own pictures, of an odd number of bytes, and all get the whole batch. */
static void pixels_that_travel_as_bytes_reach_every_rank(void **state) {
    uint8_t pixels[5 * 3 * 3];
    float expected[COUNT_OF(pixels)];
    for (size_t i = 0; i < COUNT_OF(pixels); i++) {
        pixels[i] = (uint8_t)(i * 5 + 3);
        expected[i] = (float)pixels[i] / 255;
    }
    write_idx(scratch_file(*state, "train-images-idx3-ubyte").path, 0x08, YK_SHAPE(5, 3, 3), pixels,
              sizeof pixels);
    write_idx(scratch_file(*state, "train-labels-idx1-ubyte").path, 0x08, YK_SHAPE(5), "\0\1\0\1\0",
              5);
    yk_dataset *data = NULL;
    assert_int_equal(yk_dataset_open(*state, NULL, &data, NULL), YK_OK);
    yk_context *yk = open_world(1, NULL);
    float found[COUNT_OF(pixels)];
    yk_step_begin(yk);
    yk_fetch(yk_dataset_next(data, yk, 5).inputs, found, sizeof found);
    assert_int_equal(yk_step_end(yk), YK_OK);
    assert_memory_equal(found, expected, sizeof found);
    yk_close(yk);
    yk_dataset_close(data);
}

static void a_cancelled_rank_ends_the_others(void **state) {
    (void)state;
    twin r;
    twin_open_by(open_world, &r, 1, (yk_options){0}, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    if (own_rank() == 1) {
        yk_cancel(r.yk);
    }
    assert_int_equal(step_with(r.yk, r.sgd, NO_QUIRK), YK_ERROR_CANCELLED);
    assert_contains(yk_error(r.yk), own_rank() ? "cancelled" : "rank 1: the run was cancelled");
    twin_close(&r);
}

static void the_first_rank_saves_and_the_run_resumes_on_one(void **state) {
    scratch_name file = scratch_file(*state, "run");
    twin tried;
    twin plain;
    twin_open_by(open_world, &tried, 2, (yk_options){0}, NULL);
    twin_open(&plain, 1, (yk_options){0}, NULL);
    twins_step(&tried, &plain, model_loss, SPLIT_CLASSIFIER, 13);
    assert_int_equal(yk_weights_save(tried.yk, scratch_file(*state, "no/folder").path, NULL),
                     YK_ERROR_OUTPUT);
    assert_contains(yk_error(tried.yk), "rank 0: cannot write");
    assert_ok(tried.yk, yk_checkpoint_save(tried.yk, file.path, NULL, 0));
    assert_int_equal(scratch_count(*state), own_rank() == 0);
    twin_close(&tried);

    MPI_Bcast(file.path, sizeof file.path, MPI_CHAR, 0, MPI_COMM_WORLD);
    twin_open(&tried, 3, (yk_options){0}, NULL);
    assert_ok(tried.yk, yk_checkpoint_load(tried.yk, file.path));
    MPI_Barrier(MPI_COMM_WORLD);
    twins_step(&tried, &plain, model_loss, SPLIT_CLASSIFIER, 13);
    assert_same_training(&tried, &plain, model_loss, SPLIT_CLASSIFIER);
}

static void deferred_steps_change_no_bit_across_ranks(void **state) {
    const yk_options *half = YK_OPTIONS(yk_options, .precision = YK_F16);
    scratch_name files[] = {scratch_file(*state, "waiting"), scratch_file(*state, "deferring")};
    eventful_run waiting = run_eventfully(open_world(1, half), 101, false, files[0].path);
    eventful_run deferring = run_eventfully(open_world(1, half), 101, true, files[1].path);
    assert_same_runs(&waiting, &deferring);
    assert_true(own_rank() > 0 || same_bytes(files[0].path, files[1].path));
}

/* Asking waits for the deferred step, whose messages the other rank must carry meanwhile. */
static void one_rank_may_ask_alone_while_a_step_is_deferred(void **state) {
    (void)state;
    yk_context *yk = open_world(1, YK_OPTIONS(yk_options, .precision = YK_F16));
    yk_optimizer *adam = create_adamw(yk);
    for (int step = 0; step < 6; step++) {
        yk_step_begin(yk);
        yk_minimize(adam, yk_scale(model_loss(yk, CNN, 4), INFINITY));
        assert_ok(yk, yk_step_end_deferred(yk));
        if (own_rank() == step % 2) {
            assert_int_equal(yk_loss_scale(yk), 32768 >> step);
        }
    }
    yk_close(yk);
}

int main(int argc, char **argv) {
    const struct CMUnitTest on_two[] = {
        cmocka_unit_test(two_devices_on_each_rank_match_one_device),
        cmocka_unit_test(three_devices_and_one_match_one_device_in_unequal_shares),
        cmocka_unit_test(gradients_cross_ranks_in_bf16),
        cmocka_unit_test(ranks_agree_on_the_weights_copies_after_one_refuses),
        SCRATCH_TEST(deferred_steps_change_no_bit_across_ranks),
        cmocka_unit_test(one_rank_may_ask_alone_while_a_step_is_deferred),
        cmocka_unit_test(a_master_that_the_ranks_share_out_trains_as_a_replicated_one),
        cmocka_unit_test(any_placement_matches_one_device),
        cmocka_unit_test(a_rank_is_asked_for_its_own_rows_and_can_fetch_all),
        cmocka_unit_test(a_step_that_differs_or_fails_on_one_rank_is_refused_on_all),
        cmocka_unit_test(ranks_that_open_differently_are_told),
        cmocka_unit_test(all_ranks_choose_the_same_placement_for_memory),
        cmocka_unit_test(a_rank_that_cannot_load_releases_those_that_make_room),
        cmocka_unit_test(a_rank_that_closes_early_or_lacks_memory_is_named),
        cmocka_unit_test(a_rank_that_closes_while_another_fails_is_not_waited_for),
        cmocka_unit_test(a_step_that_one_rank_leaves_is_left_by_all_or_found_out),
        cmocka_unit_test(other_weights_are_found_out_after_they_have_moved),
        SCRATCH_TEST(a_data_set_that_is_read_differently_is_found_out),
        SCRATCH_TEST(data_whose_contents_differ_is_found_out),
        SCRATCH_TEST(ranks_pad_unequal_sequences_alike),
        SCRATCH_TEST(pixels_that_travel_as_bytes_reach_every_rank),
        cmocka_unit_test(a_cancelled_rank_ends_the_others),
        SCRATCH_TEST(the_first_rank_saves_and_the_run_resumes_on_one),
        SCRATCH_TEST(ranks_make_the_same_choices_by_timing),
    };
    const struct CMUnitTest on_one[] = {
        cmocka_unit_test(one_rank_of_four_devices_matches_one_device)};
    const struct CMUnitTest on_four[] = {
        cmocka_unit_test(ranks_on_several_hosts_match_one_device),
        cmocka_unit_test(a_frozen_weight_that_two_stages_read_trains_alike),
    };
    int provided = 0;
    int size = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    setenv("CMOCKA_TEST_ABORT", "1", 1); /* the other ranks would wait for one that has failed */
    if (argc > 1) {
        cmocka_set_test_filter(argv[1]);
    }
    int failed = size == 1   ? cmocka_run_group_tests(on_one, NULL, NULL)
                 : size == 2 ? cmocka_run_group_tests(on_two, NULL, NULL)
                             : cmocka_run_group_tests(on_four, NULL, NULL);
    MPI_Finalize();
    return failed;
}
