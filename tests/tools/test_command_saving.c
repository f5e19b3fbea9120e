/* A run of the yoke command loses no work of its own, and destroys none that was there. */
#include "support/command_runs.h"

#include "base/numbers.h"
#include "base/text.h"
#include "os/input.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOR_EVER TRAIN_MLP " --json --steps 2000000000"
#define TRAIN_IDX "train mlp --data idx --hidden 12 --batch 8 --json"

static int make_home(void **state) {
    make_folder(state);
    return setenv("XDG_STATE_HOME", scratch_file(*state, "state").path, 1);
}

#define SAVING_TEST(test) cmocka_unit_test_setup_teardown(test, make_home, scratch_remove)

static bool exists(const char *folder, const char *name) {
    return input_exists(scratch_file(folder, name).path);
}

static bool same_files(const char *folder, const char *name, const char *other_name) {
    return same_bytes(scratch_file(folder, name).path, scratch_file(folder, other_name).path);
}

static void copy_file(const char *folder, const char *name, const char *copy) {
    size_t bytes = 0;
    char *content = read_bytes(scratch_file(folder, name).path, &bytes);
    write_bytes(scratch_file(folder, copy).path, content, bytes);
    free(content);
}

static size_t count_in(const char *folder, const char *name) {
    return exists(folder, name) ? scratch_count(scratch_file(folder, name).path) : 0;
}

/* The command of the last advice, without its program, and with further options. */
static scratch_name advised(const process_result *result, const char *more) {
    assert_contains(result->errors, " with: ");
    const char *line = "";
    for (const char *at = result->errors; (at = strstr(at, " train ")); at++) {
        line = at + 1;
    }
    scratch_name command;
    snprintf(command.path, sizeof command.path, "%.*s%s", (int)strcspn(line, "\n"), line, more);
    return command;
}

static long step_after(const process_result *result, const char *lead) {
    const char *found = strstr(result->errors, lead);
    assert_contains(result->errors, lead);
    return found ? strtol(found + strlen(lead), NULL, 10) : 0;
}

/* The advised command takes the next two steps, and ends with the weights of a straight run. */
static void assert_goes_on(const char *folder, const process_result *stopped, long step) {
    phrase end = phrase_format(" --steps %ld --save resumed", step + 2);
    json_t *events = process_events(folder, advised(stopped, end.text).path);
    assert_int_equal(number(json_array_get(events, 0), "step"), step + 1);
    json_decref(events);
    process_result straight =
        process_run(folder, phrase_format(TRAIN_MLP " --steps %ld --save straight", step + 2).text,
                    (process_options){0});
    assert_int_equal(straight.status, 0);
    assert_true(same_files(folder, "resumed", "straight"));
}

static void a_signal_saves_the_state_beside_the_weights(void **state) {
    const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        process_result result =
            process_run(*state, FOR_EVER SAVING, (process_options){.signal = signals[i]});
        assert_true(result.status == -signals[i]);
        assert_contains(result.errors, "--resume out/weights.yoke-");
        assert_int_equal(count_in(*state, "out"), 2 + i);
        assert_goes_on(*state, &result, step_after(&result, "stopped after step "));
    }
}

static void the_warning_of_a_scheduler_saves_the_state(void **state) {
    const int signals[] = {SIGUSR1, SIGUSR2, SIGXCPU};
    assert_int_equal(setrlimit(RLIMIT_CORE, &(struct rlimit){0}), 0);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        process_result result =
            process_run(*state, FOR_EVER, (process_options){.signal = signals[i]});
        assert_true(result.status == -signals[i]);
        assert_contains(result.errors, "stopped after step ");
        assert_int_equal(count_in(*state, "state/yoke/runs"), 1 + i);
    }
}

static void a_closed_pipe_saves_the_state_in_the_state_folder(void **state) {
    process_result result =
        process_run(*state, FOR_EVER, (process_options){.output = OUTPUT_UNREAD_PIPE});
    assert_int_equal(result.status, 1);
    assert_int_equal(count_in(*state, "state/yoke/runs"), 1);
    assert_goes_on(*state, &result, step_after(&result, "stopped after step "));
}

static void a_resumed_run_keeps_its_progress_and_leaves_its_checkpoint(void **state) {
    run_well(*state, TRAIN_MLP " --json --steps 2 --checkpoint run");
    copy_file(*state, "run", "before");
    process_result result =
        process_run(*state, FOR_EVER " --resume run", (process_options){.signal = SIGTERM});
    long step = step_after(&result, "stopped after step ");
    assert_true(step > 2 && same_files(*state, "run", "before"));
    assert_goes_on(*state, &result, step);
}

static void a_killed_run_goes_on_from_the_checkpoint_that_it_wrote_by_itself(void **state) {
    process_result result =
        process_run(*state, FOR_EVER " --checkpoint-seconds 0.001",
                    (process_options){.signal = SIGKILL, .signal_after = "\"step\":3,"});
    assert_true(result.status == -SIGKILL);
    assert_contains(result.output, "\"event\":\"checkpoint\"");
    process_result probe =
        process_run(*state, advised(&result, " --steps 1").path, (process_options){0});
    long step = step_after(&probe, "reached its end, at step ");
    assert_true(step >= step_after(&result, "saved a checkpoint after step "));
    assert_goes_on(*state, &result, step);
}

static void a_long_run_without_files_leaves_its_weights_within_reach(void **state) {
    process_result result = process_run(
        *state, TRAIN_MLP " --json --steps 3 --checkpoint-seconds 0.001", (process_options){0});
    assert_int_equal(result.status, 0);
    run_well(*state, advised(&result, "").path);
    run_well(*state, TRAIN_MLP " --json --steps 3 --save straight");
    assert_true(same_files(*state, "mlp.safetensors", "straight"));
}

static void a_run_that_has_saved_its_weights_leaves_nothing_else(void **state) {
    json_t *events =
        process_events(*state, TRAIN_MLP " --json --steps 3 --checkpoint-seconds 0.001" SAVING);
    assert_contains(outline(events).text, "sc");
    json_decref(events);
    assert_int_equal(count_in(*state, "out"), 1);
    assert_false(exists(*state, "state"));
}

static void no_checkpoint_writes_none(void **state) {
    process_result result =
        process_run(*state, FOR_EVER " --no-checkpoint --checkpoint-seconds 0.001" SAVING,
                    (process_options){.signal = SIGTERM, .signal_after = "\"step\":3,"});
    assert_true(result.status == -SIGTERM);
    assert_nothing_written(*state);
    assert_false(exists(*state, "state"));
}

/* The first run trains for far longer than the others, which stop at their first step. */
static void short_runs_neither_pile_up_nor_push_out_a_long_one(void **state) {
    enum { RUNS = 10, MOST_KEPT = 8 };
    process_result first = process_run(
        *state, FOR_EVER, (process_options){.signal = SIGTERM, .signal_after = "\"step\":50,"});
    write_bytes(scratch_file(*state, "state/yoke/runs/a.yoke-1-2-3.checkpoint.yoke-0.part").path,
                "x", 1);
    for (int i = 0; i < RUNS; i++) {
        process_result result =
            process_run(*state, FOR_EVER, (process_options){.output = OUTPUT_UNREAD_PIPE});
        assert_in_range(step_after(&result, "stopped after step "), 1, 2);
    }
    assert_in_range(count_in(*state, "state/yoke/runs"), 5, MOST_KEPT);
    assert_false(exists(*state, "state/yoke/runs/a.yoke-1-2-3.checkpoint.yoke-0.part"));
    assert_goes_on(*state, &first, step_after(&first, "stopped after step "));
}

static void without_a_state_folder_the_working_folder_serves(void **state) {
    write_bytes(scratch_file(*state, "state").path, "x", 1);
    process_result result = process_run(*state, FOR_EVER, (process_options){.signal = SIGINT});
    assert_contains(result.errors, "--resume mlp.yoke-");
    assert_goes_on(*state, &result, step_after(&result, "stopped after step "));
}

/* Not even root can write in /proc. */
static void the_temporary_folder_is_the_last_resort(void **state) {
    write_bytes(scratch_file(*state, "state").path, "x", 1);
    const char *earlier = getenv("TMPDIR");
    scratch_name usual = scratch_file(earlier ? earlier : "/tmp", ".");
    text line = {0};
    text_add(&line, FOR_EVER " --data %s", scratch_file(*state, "data.safetensors").path);
    assert_int_equal(setenv("TMPDIR", *state, 1), 0);
    process_result result =
        process_run("/proc", text_string(&line), (process_options){.signal = SIGTERM});
    assert_int_equal(setenv("TMPDIR", usual.path, 1), 0);
    text_free(&line);
    assert_int_equal(count_in(*state, phrase_format("yoke-runs-%u", (unsigned)geteuid()).text), 1);
    assert_goes_on(*state, &result, step_after(&result, "stopped after step "));
}

static void the_advised_command_is_quoted_for_a_shell(void **state) {
    process_result result =
        process_run(*state, FOR_EVER " --freeze !fc2 --checkpoint it's$x --overwrite",
                    (process_options){.signal = SIGINT});
    assert_contains(result.errors, " --freeze '!fc2' --json --resume 'it'\\''s$x'\n");
    assert_null(strstr(result.errors, "--overwrite"));
}

static void a_repeated_command_replaces_no_earlier_work(void **state) {
    run_well(*state, TRAIN_IDX " --checkpoint run --log log --save-best best");
    const char *files[] = {"run", "log", "best"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        copy_file(*state, files[i], phrase_format("%s.before", files[i]).text);
    }
    assert_fails(*state, TRAIN_IDX " --checkpoint run --log log", 2,
                 "--resume run to go on with that run, or --overwrite");
    assert_fails(*state, TRAIN_IDX " --log log", 2, "--overwrite");
    assert_fails(*state, TRAIN_IDX " --save-best best", 2, "--overwrite");
    assert_fails(*state, TRAIN_IDX " --resume run.before --checkpoint run", 2, "--overwrite");
    assert_fails(*state, TRAIN_IDX " --resume run --log out/weights", 2, "--overwrite");
    run_well(*state, TRAIN_IDX " --steps 2 --seed 1 --checkpoint other");
    assert_fails(*state, TRAIN_IDX " --resume other --log log", 2, "the log of another run");
    assert_fails(*state, TRAIN_IDX " --checkpoint out/weights", 2, "is no checkpoint");
    assert_fails(*state, TRAIN_IDX " --save run", 2, "would overwrite the checkpoint run");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_true(same_files(*state, files[i], phrase_format("%s.before", files[i]).text));
    }
    run_well(*state,
             TRAIN_IDX " --steps 1 --checkpoint run --log log --save-best best --overwrite");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_false(same_files(*state, files[i], phrase_format("%s.before", files[i]).text));
    }
}

/* The job is first killed before its first checkpoint, when it has only a log. */
static void one_command_serves_a_requeued_job(void **state) {
    run_well(*state, TRAIN_MLP " --json --steps 1 --log log");
    for (int steps = 2; steps <= 4; steps += 2) {
        json_t *events = process_events(
            *state,
            phrase_format(TRAIN_MLP " --json --resume run --checkpoint ./run --log log --steps %d",
                          steps)
                .text);
        assert_int_equal(number(json_array_get(events, 0), "step"), steps - 1);
        json_decref(events);
    }
    assert_fails(*state, TRAIN_MLP " --resume absent --checkpoint other", 2, "absent");
}

static void make_subfolder(const char *folder, const char *name) {
    assert_int_equal(mkdir(scratch_file(folder, name).path, 0700), 0);
}

static void an_output_destroys_no_part_of_an_input(void **state) {
    make_subfolder(*state, "model");
    run_well(*state, TRAIN_IDX " --steps 1 --save model/model.safetensors");
    write_bytes(scratch_file(*state, "model/config.json").path, "{}", 2);
    assert_int_equal(symlink("idx/train-labels-idx1-ubyte", scratch_file(*state, "link").path), 0);
    const char *lines[] = {
        "eval mlp --data idx --init model --logits model/model.safetensors",
        "eval mlp --data idx --init model/model.safetensors --logits model/config.json",
        TRAIN_IDX " --init model --log model/model.safetensors --overwrite",
        TRAIN_IDX " --save idx/train-labels-idx1-ubyte",
        TRAIN_IDX " --checkpoint out/../idx/t10k-images-idx3-ubyte.gz --overwrite",
        TRAIN_IDX " --trace link",
        TRAIN_MLP " --val idx --save idx/t10k-labels-idx1-ubyte",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        assert_fails(*state, lines[i], 2, "which is a part of --");
    }
    for (int i = 0; i < 2; i++) {
        run_well(*state, TRAIN_IDX " --steps 1 --init model --save idx/weights");
    }
    run_well(*state, TRAIN_IDX " --steps 1 --init model --save model/model.safetensors");
}

static void run_rivals(const char *folder) {
    assert_int_equal(symlink("log", scratch_file(folder, "link").path), 0);
    const char *rivals[] = {"--log ./log --overwrite", "--log link --overwrite",
                            "--resume run --checkpoint run", "--save out/weights"};
    for (size_t i = 0; i < COUNT_OF(rivals); i++) {
        assert_fails(folder, phrase_format(TRAIN_MLP " %s", rivals[i]).text, 2,
                     "another run is writing");
    }
    run_well(folder, TRAIN_MLP " --json --steps 1 --log other");
}

static void a_second_run_on_the_same_files_is_refused(void **state) {
    process_result first =
        process_run(*state, FOR_EVER " --log log --checkpoint run" SAVING,
                    (process_options){
                        .signal = SIGKILL, .signal_after = "\"step\":2,", .meanwhile = run_rivals});
    assert_true(first.status == -SIGKILL);
    run_well(*state, TRAIN_MLP " --json --steps 1 --log log --resume run --checkpoint run");
}

static void remove_disk(const char *folder) {
    assert_int_equal(rmdir(scratch_file(folder, "disk").path), 0);
}

/* The pipe holds less than these steps print, so the run cannot end while nobody reads it. */
#define LONGER_THAN_A_PIPE TRAIN_MLP " --json --steps 1500"

static void each_output_is_tried(void **state) {
    const process_options losing_a_disk = {.meanwhile = remove_disk};
    make_subfolder(*state, "disk");
    process_result result = process_run(
        *state, LONGER_THAN_A_PIPE " --checkpoint disk/run --save first", losing_a_disk);
    assert_process_failed(&result, 1, "cannot write disk/run");
    assert_contains(result.errors, "weights are saved in first");

    make_subfolder(*state, "disk");
    result = process_run(*state, LONGER_THAN_A_PIPE " --save disk/second", losing_a_disk);
    assert_process_failed(&result, 1, "cannot write disk/second");
    make_subfolder(*state, "disk");
    run_well(*state, advised(&result, "").path);
    assert_true(same_files(*state, "first", "disk/second"));
}

static void write_pictures_of(const char *folder, const char *name, int count, float value) {
    float inputs[SAMPLES * PIXELS];
    int32_t labels[SAMPLES];
    for (int i = 0; i < count * PIXELS; i++) {
        inputs[i] = value * (float)(1 + i % 7);
        labels[i / PIXELS] = (i / PIXELS + 1) % CLASSES;
    }
    write_samples(scratch_file(folder, name).path, inputs, YK_SHAPE(count, 1, SIDE, SIDE), labels,
                  (size_t)count);
}

/* These inputs are finite, and their logits are not. */
static void a_test_pass_that_fails_loses_no_weights(void **state) {
    write_pictures_of(*state, "huge.safetensors", 8, 4e37F);
    run_well(*state, TRAIN_MLP " --json --lr 1 --save straight");
    process_result result = process_run(
        *state, TRAIN_MLP " --lr 1 --val huge.safetensors --save saved", (process_options){0});
    assert_process_failed(&result, 1, "weights are saved in saved");
    assert_true(same_files(*state, "straight", "saved"));

    result = process_run(*state, TRAIN_MLP " --json --lr 1 --val huge.safetensors --epochs 2",
                         (process_options){0});
    assert_process_failed(&result, 1, "saved after step 4");
    run_well(*state, advised(&result, " --epochs 1 --save resumed").path);
    assert_true(same_files(*state, "straight", "resumed"));
}

/* Gives the lowest held-out loss of the events, and the step that had it. */
static double lowest_test_loss(const json_t *events, long *at) {
    double lowest = INFINITY;
    long step = 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        step = json_object_get(event, "step") ? (long)number(event, "step") : step;
        if (json_object_get(event, "test_loss") && number(event, "test_loss") < lowest) {
            lowest = number(event, "test_loss");
            *at = step;
        }
    }
    return lowest;
}

#define WITH_DROPOUT TRAIN_MLP " --json --dropout 0.2 --lr 0.05"

/* The held-out labels have nothing to do with their inputs, so training makes the loss worse. */
static void the_best_weights_are_those_of_the_lowest_held_out_loss(void **state) {
    write_pictures_of(*state, "held.safetensors", 8, 0.2F);
    json_t *events = process_events(*state, WITH_DROPOUT " --steps 7 --val held.safetensors "
                                                         "--eval-every 2 --save-best best "
                                                         "--checkpoint run --save last");
    assert_string_equal(outline(events).text, "sstssesststd");
    long best_step = 0;
    lowest_test_loss(events, &best_step);
    json_decref(events);
    assert_in_range(best_step, 2, 6);
    run_well(*state, phrase_format(WITH_DROPOUT " --steps %ld --save then", best_step).text);
    assert_true(same_files(*state, "best", "then"));
    run_well(*state, WITH_DROPOUT " --steps 7 --save untested");
    assert_true(same_files(*state, "last", "untested"));

    run_well(*state,
             WITH_DROPOUT " --steps 10 --val held.safetensors --save-best best --resume run");
    assert_true(same_files(*state, "best", "then"));
}

static void assert_batches(const char *folder, const char *options, const char *expected) {
    run_well(folder, phrase_format("train cnn --data data.safetensors --json --kernels plain "
                                   "--log log --overwrite %s",
                                   options)
                         .text);
    char *content = read_bytes(scratch_file(folder, "log").path, NULL);
    phrase sizes = {""};
    for (char *row = strchr(content, '\n'); row && row[1]; row = strchr(row + 1, '\n')) {
        const char *third = strchr(strchr(row, ',') + 1, ',') + 1;
        sizes = phrase_format("%s%ld ", sizes.text, strtol(third, NULL, 10));
    }
    free(content);
    assert_string_equal(sizes.text, expected);
}

static void a_lone_last_sample_joins_the_batch_before_only_if_batch_norm_needs_it(void **state) {
    enum { COUNT = 7, WIDTH = 28 };
    float *inputs = random_floats((size_t)COUNT * 3 * WIDTH * WIDTH, 2);
    write_samples(scratch_file(*state, "small.safetensors").path, inputs,
                  YK_SHAPE(COUNT, 3, WIDTH, WIDTH), (int32_t[COUNT]){0, 1, 0, 1}, COUNT);
    free(inputs);
    json_t *events = process_events(*state, "train resnet18 --data small.safetensors --batch 6 "
                                            "--epochs 2 --json --kernels plain --freeze !fc");
    assert_string_equal(outline(events).text, "sesed");
    json_decref(events);
    assert_batches(*state, "--batch 29 --freeze !fc", "29 1 ");
}

int main(void) {
    name_test_device();
    const struct CMUnitTest tests[] = {
        SAVING_TEST(a_signal_saves_the_state_beside_the_weights),
        SAVING_TEST(the_warning_of_a_scheduler_saves_the_state),
        SAVING_TEST(a_closed_pipe_saves_the_state_in_the_state_folder),
        SAVING_TEST(a_resumed_run_keeps_its_progress_and_leaves_its_checkpoint),
        SAVING_TEST(a_killed_run_goes_on_from_the_checkpoint_that_it_wrote_by_itself),
        SAVING_TEST(a_long_run_without_files_leaves_its_weights_within_reach),
        SAVING_TEST(a_run_that_has_saved_its_weights_leaves_nothing_else),
        SAVING_TEST(no_checkpoint_writes_none),
        SAVING_TEST(short_runs_neither_pile_up_nor_push_out_a_long_one),
        SAVING_TEST(without_a_state_folder_the_working_folder_serves),
        SAVING_TEST(the_temporary_folder_is_the_last_resort),
        SAVING_TEST(the_advised_command_is_quoted_for_a_shell),
        SAVING_TEST(a_repeated_command_replaces_no_earlier_work),
        SAVING_TEST(one_command_serves_a_requeued_job),
        SAVING_TEST(an_output_destroys_no_part_of_an_input),
        SAVING_TEST(a_second_run_on_the_same_files_is_refused),
        SAVING_TEST(each_output_is_tried),
        SAVING_TEST(a_test_pass_that_fails_loses_no_weights),
        SAVING_TEST(the_best_weights_are_those_of_the_lowest_held_out_loss),
        SAVING_TEST(a_lone_last_sample_joins_the_batch_before_only_if_batch_norm_needs_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
