/* Checkpoints, signals and resuming, through the yoke command. */
#include "support/command_runs.h"
#include "support/pictures.h"

#include "base/numbers.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Everything that has state: shuffling, crops, dropout, batch norm, moments and a schedule. */
#define STATEFUL \
    "--batch 12 --seed 5 --dropout 0.1 --random-crop --pad 1 --flip --warmup 4 --clip 1"

static json_t *train(const char *folder, const char *first, const char *second, int devices) {
    text line = {0};
    text_add(&line, "train cnn --data idx --json %s %s %s", devices_option(devices).text, first,
             second);
    json_t *events = process_events(folder, text_string(&line));
    text_free(&line);
    return events;
}

static bool same_files(const char *folder, const char *name, const char *other_name) {
    return same_bytes(scratch_file(folder, name).path, scratch_file(folder, other_name).path);
}

/* Step 4 lies inside the second epoch, and step 6 ends it. */
static void a_resumed_run_repeats_a_straight_one_bit_for_bit(void **state) {
    json_t *straight = train(*state, STATEFUL, "--epochs 3 --save straight", 2);
    json_decref(train(*state, STATEFUL, "--steps 4 --checkpoint run", 2));
    json_t *middle = train(*state, STATEFUL, "--epochs 2 --resume run --checkpoint run", 2);
    assert_string_equal(outline(middle).text, "ssed");
    for (size_t i = 0; i < 3; i++) {
        assert_true(json_equal(json_array_get(middle, i), json_array_get(straight, 5 + i)));
    }
    json_t *last = train(*state, "--epochs 3 --resume run", "--save resumed", 2);
    assert_string_equal(outline(last).text, "sssed");
    assert_true(same_files(*state, "straight", "resumed"));
    json_decref(straight);
    json_decref(middle);
    json_decref(last);
}

static void a_run_resumes_on_other_devices(void **state) {
    const char *sgd = "--optimizer sgd --momentum 0.9 --lr 0.01 --batch 12";
    json_t *straight = train(*state, sgd, "--steps 5", 1);
    json_decref(train(*state, sgd, "--steps 2 --checkpoint run", 2));
    json_t *resumed = train(*state, "--resume run", "--steps 5", 3);
    assert_string_equal(outline(resumed).text, "sessd");
    double expected = number(json_array_get(straight, 5), "loss");
    assert_true(fabs(number(json_array_get(resumed, 3), "loss") / expected - 1) < 1e-4);
    json_decref(straight);
    json_decref(resumed);
}

static long step_named_in(const process_result *result, const char *stream, const char *lead) {
    assert_contains(stream, lead);
    assert_int_not_equal(result->status, 1);
    return strtol(strstr(stream, lead) + strlen(lead), NULL, 10);
}

static void a_signal_finishes_the_step_and_saves(void **state) {
    const int signals[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        process_result result = process_run(
            *state, TRAIN_MLP " --json --steps 2000000000 --checkpoint run --overwrite" SAVING,
            (process_options){.signal = signals[i]});
        assert_true(result.status == -signals[i]);
        assert_nothing_written(*state);
        long end = step_named_in(&result, result.errors, "stopped after step ") + 2;
        json_t *events = process_events(
            *state, phrase_format(TRAIN_MLP " --json --steps %ld --resume run --save a", end).text);
        assert_int_equal(number(json_array_get(events, 0), "step"), end - 1);
        json_decref(events);
        process_result straight =
            process_run(*state, phrase_format(TRAIN_MLP " --steps %ld --save b", end).text,
                        (process_options){0});
        assert_int_equal(straight.status, 0);
        assert_true(same_files(*state, "a", "b"));
    }
}

/* The weights in "large" make the gradients overflow at the first few scales. */
#define OVERFLOWING \
    "train mlp --data data.safetensors --hidden 12 --batch 2 --precision f16 --warmup 1000"

/* An update that was skipped leaves the next step the same rate. Gives how many were. */
static int count_skipped_updates(const json_t *events, size_t steps) {
    int skipped = 0;
    for (size_t i = 1; i < steps; i++) {
        double rate = number(json_array_get(events, i), "learning_rate");
        skipped += rate == number(json_array_get(events, i - 1), "learning_rate");
        assert_true(fabs(rate / 1e-6 - (double)(i + 1) + skipped) < 1e-3);
    }
    return skipped;
}

/* A checkpoint after every step leaves only one step in flight, so that run is the reference. */
static void an_f16_run_resumes_bit_for_bit_among_its_overflows(void **state) {
    run_well(*state, TRAIN_MLP " --json --steps 1 --lr 16 --save large");
    json_t *straight =
        process_events(*state, OVERFLOWING " --json --init large --steps 8 --save a");
    assert_true(count_skipped_updates(straight, 8) >= 2);
    run_well(*state, OVERFLOWING " --json --init large --steps 2 --checkpoint run");
    json_t *singly = process_events(*state, OVERFLOWING " --json --resume run --steps 8 --save b "
                                                        "--checkpoint run --checkpoint-every 1");
    for (size_t i = 0; i < 6; i++) {
        assert_true(json_equal(json_array_get(singly, i), json_array_get(straight, 2 + i)));
    }
    assert_true(same_files(*state, "a", "b"));
    json_decref(straight);
    json_decref(singly);

    process_result result = process_run(
        *state, OVERFLOWING " --json --init large --steps 2000000000 --checkpoint signalled",
        (process_options){.signal = SIGTERM});
    long end = step_named_in(&result, result.errors, "stopped after step ") + 8;
    run_well(
        *state,
        phrase_format(OVERFLOWING " --json --resume signalled --steps %ld --save c", end).text);
    result = process_run(*state,
                         phrase_format(OVERFLOWING " --init large --steps %ld --save d", end).text,
                         (process_options){0});
    assert_int_equal(result.status, 0);
    assert_true(same_files(*state, "c", "d"));
}

/* At this rate the first update ruins the loss of the second step. */
static void a_failed_run_keeps_its_last_periodic_checkpoint(void **state) {
    assert_fails(*state, TRAIN_MLP " --lr 1e30 --checkpoint run --checkpoint-every 1", 1,
                 "not finite at step 2");
    process_result result =
        process_run(*state, TRAIN_MLP " --resume run --steps 1", (process_options){0});
    assert_int_equal(result.status, 0);
    assert_int_equal(step_named_in(&result, result.errors, "reached its end, at step "), 1);
}

static void an_interrupt_from_kill_reaches_a_background_job(void **state) {
    process_result result =
        process_run(*state, TRAIN_MLP " --json --steps 2000000000 --checkpoint run",
                    (process_options){.signal = SIGINT, .in_background = true});
    assert_true(result.status == -SIGINT);
    assert_contains(result.errors, "stopped after step ");
}

static void a_run_whose_output_fails_is_saved(void **state) {
    process_result result =
        process_run(*state, TRAIN_MLP " --json --steps 2000000000 --checkpoint run",
                    (process_options){.output = OUTPUT_UNREAD_PIPE});
    assert_int_equal(result.status, 1);
    assert_contains(result.errors, "cannot write to standard output");
    result = process_run(*state, TRAIN_MLP " --resume run --steps 1", (process_options){0});
    assert_int_equal(step_named_in(&result, result.errors, "reached its end, at step "), 1);
}

static const char *const pictures[] = {"pictures/train/a/1.png", "pictures/train/b/1.png",
                                       "pictures/val/a/1.png"};

static void damage_training_picture(const char *folder) {
    write_bytes(scratch_file(folder, pictures[1]).path, "", 0);
}

static void damage_held_out_picture(const char *folder) {
    write_bytes(scratch_file(folder, pictures[2]).path, "", 0);
}

#define TRAIN_ON_PICTURES "train mlp --data pictures --hidden 2 --batch 1 --no-shuffle --json"

static void a_run_whose_picture_is_damaged_under_it_is_saved(void **state) {
    void (*const damages[])(const char *) = {damage_training_picture, damage_held_out_picture};
    for (size_t i = 0; i < COUNT_OF(pictures); i++) {
        put_picture(*state, pictures[i], "red.png");
    }
    for (size_t i = 0; i < COUNT_OF(damages); i++) {
        process_result result =
            process_run(*state, TRAIN_ON_PICTURES " --epochs 1000000 --checkpoint run --overwrite",
                        (process_options){.meanwhile = damages[i]});
        assert_process_failed(&result, 2, pictures[i + 1]);
        long steps = step_named_in(&result, result.errors, "saved after step ") + 2;
        put_picture(*state, pictures[i + 1], "red.png");
        run_well(*state,
                 phrase_format(TRAIN_ON_PICTURES " --steps %ld --save straight", steps).text);
        run_well(*state,
                 phrase_format(TRAIN_ON_PICTURES " --steps %ld --resume run --save resumed", steps)
                     .text);
        assert_true(same_files(*state, "straight", "resumed"));
    }
}

/* The first release wrote the file at step 2 of this very run. Never write it again: it holds later
 * releases to its extra bytes, and to the order of samples, the crops and the dropout that follow.
 */
static void a_run_of_the_first_release_goes_on(void **state) {
    const char *folder = getenv("YOKE_TEST_DATA");
    size_t bytes = 0;
    char *content = read_bytes(
        scratch_file(folder ? folder : "tests/data", "command1.checkpoint").path, &bytes);
    write_bytes(scratch_file(*state, "run").path, content, bytes);
    free(content);
    json_t *straight = process_events(
        *state, "train mlp --data idx --hidden 3 --lr 0.05 --json --steps 5 " STATEFUL);
    json_t *resumed = process_events(*state, "train mlp --data idx --json --steps 5 --resume run");
    assert_string_equal(outline(resumed).text, "sessd");
    for (size_t i = 0; i < 4; i++) {
        double expected = number(json_array_get(straight, 2 + i), "loss");
        assert_true(fabs(number(json_array_get(resumed, i), "loss") / expected - 1) < 1e-4);
    }
    json_decref(straight);
    json_decref(resumed);
}

static void a_refused_run_leaves_the_log_alone(void **state) {
    assert_fails(*state, TRAIN_MLP " --freeze absent --overwrite --log out/weights", 2, "absent");
    assert_fails(*state, TRAIN_MLP " --freeze absent --trace out/weights", 2, "absent");
}

static void a_resumed_log_has_each_step_once(void **state) {
    run_well(*state, TRAIN_MLP " --json --steps 2 --checkpoint run --log log");
    run_well(*state, TRAIN_MLP " --json --steps 5 --resume run --log log");
    run_well(*state, TRAIN_MLP " --json --steps 4 --resume run --log log");
    char *content = read_bytes(scratch_file(*state, "log").path, NULL);
    char *rest = content;
    assert_contains(strsep(&rest, "\n"), "step,");
    for (long step = 1; step <= 4; step++) {
        assert_int_equal(strtol(strsep(&rest, "\n"), NULL, 10), step);
    }
    assert_string_equal(rest, "");
    free(content);
}

/* Runs the line with a log that has rows of step 0 up to the largest size that a file may have. */
static process_result run_with_a_full_log(const char *folder, const char *line) {
    scratch_name log = scratch_file(folder, "log");
    FILE *file = fopen(log.path, "ae");
    while (ftell(file) < (long)(4 * MIB)) {
        fprintf(file, "%0200d\n", 0);
    }
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    const struct rlimit full = {(rlim_t)ftell(file), usual.rlim_max};
    assert_int_equal(fclose(file), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &full), 0);
    process_result result = process_run(folder, line, (process_options){0});
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    return result;
}

/* The row of step 3 fails while step 4, the last of its epoch, is in flight. */
static void a_log_that_fails_behind_the_end_of_an_epoch_spoils_no_later_loss(void **state) {
    json_t *straight = process_events(*state, TRAIN_MLP " --json --epochs 2");
    run_well(*state, TRAIN_MLP " --json --steps 2 --checkpoint run --log log");
    process_result result = run_with_a_full_log(
        *state, TRAIN_MLP " --json --epochs 2 --resume run --checkpoint run --log log");
    assert_process_failed(&result, 1, "cannot write log");
    assert_contains(result.errors, "saved after step 4");
    json_t *resumed = process_events(*state, TRAIN_MLP " --json --epochs 2 --resume run");
    assert_string_equal(outline(resumed).text, "ssssed");
    assert_true(json_equal(json_array_get(resumed, 4), json_array_get(straight, 9)));
    assert_contains(result.output, "\"event\":\"epoch\"");
    json_decref(straight);
    json_decref(resumed);
}

static void options_that_disagree_with_the_checkpoint_are_told(void **state) {
    run_well(*state, TRAIN_MLP " --json --steps 2 --lr 0.01 --checkpoint run");
    process_result result = process_run(*state, TRAIN_MLP " --json --steps 3 --resume run --lr 0.5",
                                        (process_options){0});
    assert_process_failed(&result, 0, "had --lr 0.01, and this one has --lr 0.5");
    assert_contains(result.output, "\"learning_rate\":0.5");
    result = process_run(*state, TRAIN_MLP " --steps 3 --resume run --lr 1e-2 --seed 0",
                         (process_options){0});
    assert_null(strstr(result.errors, "yoke:"));

    assert_fails(*state, TRAIN_MLP " --resume run --optimizer sgd" SAVING, 2, "--optimizer adamw");
    assert_fails(*state, TRAIN_MLP " --resume run --seed 1" SAVING, 2, "--seed 0");
    assert_fails(*state, TRAIN_MLP " --resume run --hidden 9" SAVING, 2, "--hidden 12");
    assert_fails(*state, "train cnn --data idx --resume run" SAVING, 2, "model mlp");
}

static void a_missing_or_damaged_checkpoint_gives_status_2(void **state) {
    assert_fails(*state, TRAIN_MLP " --resume absent" SAVING, 2, "absent");
    run_well(*state, TRAIN_MLP " --json --steps 1 --checkpoint run --save weights");
    assert_fails(*state, TRAIN_MLP " --resume weights" SAVING, 2, "weights");
    assert_int_equal(truncate(scratch_file(*state, "run").path, 5000), 0);
    assert_fails(*state, TRAIN_MLP " --resume run" SAVING, 2, "run");
}

int main(void) {
    name_test_device();
    const struct CMUnitTest tests[] = {
        COMMAND_TEST(a_resumed_run_repeats_a_straight_one_bit_for_bit),
        COMMAND_TEST(a_run_resumes_on_other_devices),
        COMMAND_TEST(a_signal_finishes_the_step_and_saves),
        COMMAND_TEST(an_f16_run_resumes_bit_for_bit_among_its_overflows),
        COMMAND_TEST(a_failed_run_keeps_its_last_periodic_checkpoint),
        COMMAND_TEST(an_interrupt_from_kill_reaches_a_background_job),
        COMMAND_TEST(a_run_whose_output_fails_is_saved),
        COMMAND_TEST(a_run_whose_picture_is_damaged_under_it_is_saved),
        COMMAND_TEST(a_run_of_the_first_release_goes_on),
        COMMAND_TEST(a_refused_run_leaves_the_log_alone),
        COMMAND_TEST(a_resumed_log_has_each_step_once),
        COMMAND_TEST(a_log_that_fails_behind_the_end_of_an_epoch_spoils_no_later_loss),
        COMMAND_TEST(options_that_disagree_with_the_checkpoint_are_told),
        COMMAND_TEST(a_missing_or_damaged_checkpoint_gives_status_2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
