#include "support/deferred_runs.h"

#include "support/training.h"

#include <math.h>
#include <stdlib.h>

enum { ROWS = 6, WORDS = 5, WIDTH = 4 };

typedef struct events {
    bool overflows;
    bool has_bad_index;
    bool computes_indices;
    bool only_gathers;
    bool updates_second;
    bool reads;
    bool asks;
    bool is_short;
} events;

/* The rarer variations come alone, so that the run has few plans. */
static events choose_events(uint64_t seed, int step) {
    float *draws = random_floats(4, seed * EVENTFUL_STEPS + (uint64_t)step);
    int variation = (int)((draws[0] + 1) * 8);
    events e = {.overflows = draws[1] > 0.4F,
                .has_bad_index = variation > 0 && draws[2] > 0.7F,
                .computes_indices = variation > 0,
                .only_gathers = variation == 1,
                .updates_second = variation != 2,
                .reads = variation == 3,
                .asks = draws[3] > 0.6F,
                .is_short = variation == 4};
    free(draws);
    return e;
}

typedef struct learner {
    yk_context *yk;
    yk_optimizer *first;
    yk_optimizer *second;
    uint64_t seed;
    eventful_run result;
} learner;

static yk_tensor record_words(yk_context *yk, const events *e, int step) {
    int rows = e->is_short ? ROWS - 2 : ROWS;
    int32_t words[ROWS];
    for (int i = 0; i < rows; i++) {
        words[i] = (i * 3 + step) % (WORDS - 1);
    }
    words[step % rows] = e->has_bad_index ? WORDS - 1 : words[step % rows];
    yk_tensor given = yk_input(yk, words, YK_I32, YK_SHAPE(rows));
    return e->computes_indices ? yk_add(given, yk_constant(yk, &(int32_t){1}, YK_I32, YK_SHAPE(1)))
                               : given;
}

/* Two kept values trade places in every step, and a buffer follows the features. */
static yk_tensor record_state(yk_context *yk, yk_tensor features) {
    yk_tensor left = yk_kept(yk, "left", yk_full(yk, YK_SHAPE(1), 1));
    yk_tensor right = yk_kept(yk, "right", yk_full(yk, YK_SHAPE(1), 0.5));
    yk_keep(right, "left");
    yk_keep(left, "right");
    return yk_multiply(yk_dropout(yk_batch_norm(features, "norm", NULL), "drop", 0.25), left);
}

static void record_step(learner *l, int step) {
    yk_context *yk = l->yk;
    events e = choose_events(l->seed, step);
    yk_step_begin(yk);
    yk_tensor features =
        yk_embedding(record_words(yk, &e, step), "first.table", WORDS, WIDTH, NULL);
    yk_tensor scores = yk_linear(record_state(yk, features), "second.head", 2);
    yk_tensor loss = yk_mean(yk_square(yk_cast(scores, YK_F32)), YK_ALL_AXES);
    yk_backward(yk_scale(loss, e.overflows ? 4096 : 0.25));
    if (e.asks) {
        l->result.answers[step] = yk_loss_scale(yk) + yk_optimizer_learning_rate(l->first) +
                                  (double)yk_optimizer_update_count(l->second) / 64;
    }
    if (e.reads) {
        yk_read(loss, &(float){0}, sizeof(float));
    }
    if (!e.only_gathers) {
        yk_update(l->first);
    }
    if (!e.only_gathers && e.updates_second) {
        yk_update(l->second);
    }
    yk_fetch(loss, &l->result.losses[step], sizeof(float));
}

static void create_optimizers(learner *l) {
    l->first = create_optimizer(l->yk, YK_OPTIONS(yk_optimizer_options, .parameters = "first.*",
                                                  .learning_rate = 0.05, .weight_decay = 0.5,
                                                  .warmup_updates = EVENTFUL_STEPS));
    l->second = create_optimizer(l->yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD,
                                                   .parameters = "!first.*", .learning_rate = 1e-6,
                                                   .momentum = 0.5, .schedule = YK_SCHEDULE_COSINE,
                                                   .decay_updates = EVENTFUL_STEPS));
}

eventful_run run_eventfully(yk_context *yk, uint64_t seed, bool defers, const char *checkpoint) {
    learner l = {yk, .seed = seed};
    create_optimizers(&l);
    if (yk_loss_scale(yk) > 1) {
        assert_ok(yk, yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .scale = 4096,
                                                         .growth_steps = 2)));
    }
    for (int step = 0; step <= EVENTFUL_STEPS; step++) {
        if (step < EVENTFUL_STEPS) {
            record_step(&l, step);
        }
        yk_status status = step == EVENTFUL_STEPS ? yk_wait(yk)
                           : defers               ? yk_step_end_deferred(yk)
                                                  : yk_step_end(yk);
        if (status == YK_OK) {
            continue;
        }
        int refused = (int)yk_finished_steps(yk) + l.result.refusals++;
        assert_contains(yk_error(yk), "is 5, and not from 0 to 4");
        assert_true(choose_events(seed, refused).has_bad_index);
        assert_true(refused == step || (defers && refused == step - 1));
        assert_true(step == EVENTFUL_STEPS || l.result.losses[step] == 0);
        l.result.late_refusals += refused < step;
        step = refused;
    }
    for (int step = 0; step < EVENTFUL_STEPS; step++) {
        events e = choose_events(seed, step);
        assert_true((l.result.losses[step] == 0) == e.has_bad_index);
        l.result.skipped_updates += !e.has_bad_index && !e.only_gathers;
    }
    l.result.skipped_updates -= (int)yk_optimizer_update_count(l.first);
    assert_ok(yk, yk_replicas_check(yk));
    assert_ok(yk, yk_checkpoint_save(yk, checkpoint, NULL, 0));
    yk_close(yk);
    return l.result;
}

void assert_same_runs(const eventful_run *waiting, const eventful_run *deferring) {
    for (int step = 0; step < EVENTFUL_STEPS; step++) {
        assert_true(isfinite(waiting->losses[step]));
        assert_true(waiting->losses[step] == deferring->losses[step]);
        assert_true(waiting->answers[step] == deferring->answers[step]);
    }
    assert_int_equal(waiting->refusals, deferring->refusals);
    assert_int_equal(waiting->skipped_updates, deferring->skipped_updates);
    assert_int_equal(waiting->late_refusals, 0);
    assert_true(deferring->late_refusals > 0);
}
