/* The order of submissions with two runs in flight, on a plan that is written by hand. */
#include "executor/progress.h"
#include "support/testing.h"

/* One device. Its transfer queue brings two early inputs and then sends a gradient. Its compute
 * queue takes the inputs, computes, and last downloads a fetch. */
static command commands[] = {
    {COMMAND_UPLOAD, .inbox = -1},
    {COMMAND_UPLOAD, .inbox = -1},
    {COMMAND_KERNEL},
    {COMMAND_KERNEL},
    {COMMAND_DOWNLOAD},
    {COMMAND_DOWNLOAD},
};
static need inputs = {0, QUEUE_TRANSFER, 2};
static need gradient = {0, QUEUE_COMPUTE, 2};
static segment computing[] = {{2, 1, {.items = &inputs, .count = 1}}, {3, 1}, {5, 1}};
static segment copying[] = {{0, 1}, {1, 1}, {4, 1, {.items = &gradient, .count = 1}}};
static const plan step = {
    .device_count = 1,
    .devices = {{.commands = {.items = commands, .count = 6},
                 .queues = {{.items = computing, .count = 3}, {.items = copying, .count = 3}},
                 .fetch_segments = 3,
                 .early_segments = 2,
                 .arrival_segments = 1}}};

static run_counts counts_at(bool shares, queue_progress compute, queue_progress transfer) {
    run_counts counts;
    progress_begin(&counts, &step, shares);
    const queue_progress given[] = {compute, transfer};
    for (int q = 0; q < QUEUE_COUNT; q++) {
        counts.queues[0][q].submitted = given[q].submitted;
        counts.queues[0][q].completed = given[q].completed;
    }
    return counts;
}

#define AT(submitted, completed) ((queue_progress){submitted, completed})

static void assert_turn(run_counts earlier, run_counts later, turn expected) {
    turn next;
    assert_true(progress_next_turn(&earlier, &later, 0, &next));
    assert_int_equal(next.is_later, expected.is_later);
    assert_int_equal(next.queue, expected.queue);
    assert_int_equal(next.segment, expected.segment);
    assert_int_equal(next.follows_all, expected.follows_all);
}

static void assert_idle(run_counts earlier, run_counts later) {
    assert_false(progress_next_turn(&earlier, &later, 0, &(turn){0}));
}

static void the_earlier_run_goes_first(void **state) {
    (void)state;
    assert_turn(counts_at(false, AT(2, 1), AT(2, 2)), counts_at(false, AT(0, 0), AT(0, 0)),
                (turn){false, QUEUE_TRANSFER, 2});
}

static void early_inputs_wait_until_the_earlier_run_has_taken_its_own(void **state) {
    (void)state;
    run_counts waiting = counts_at(false, AT(0, 0), AT(0, 0));
    assert_idle(counts_at(false, AT(3, 0), AT(3, 2)), waiting);
    assert_turn(counts_at(false, AT(3, 1), AT(3, 2)), waiting, (turn){true, QUEUE_TRANSFER, 0});
}

static void the_later_run_is_queued_behind_both_queues_before_the_earlier_has_ended(void **state) {
    (void)state;
    run_counts with_inputs = counts_at(false, AT(0, 0), AT(2, 2));
    assert_turn(counts_at(false, AT(3, 1), AT(3, 2)), with_inputs,
                (turn){true, QUEUE_COMPUTE, 0, true});
    assert_turn(counts_at(false, AT(3, 1), AT(3, 3)), with_inputs, (turn){true, QUEUE_COMPUTE, 0});
}

static void shared_outboxes_wait_for_the_earlier_run_to_end(void **state) {
    (void)state;
    run_counts complete = counts_at(false, AT(3, 3), AT(3, 3));
    assert_idle(complete, counts_at(true, AT(2, 0), AT(2, 2)));
    assert_turn(complete, counts_at(false, AT(2, 0), AT(2, 2)), (turn){true, QUEUE_TRANSFER, 2});
}

static void both_runs_count_towards_the_limit_on_a_queue(void **state) {
    (void)state;
    _Static_assert(PLAN_MAX_IN_FLIGHT == 4, "two of each run fill the queue");
    run_counts later = counts_at(false, AT(2, 0), AT(3, 2));
    assert_idle(counts_at(false, AT(3, 1), AT(3, 3)), later);
    assert_turn(counts_at(false, AT(3, 2), AT(3, 3)), later, (turn){true, QUEUE_COMPUTE, 2});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_earlier_run_goes_first),
        cmocka_unit_test(early_inputs_wait_until_the_earlier_run_has_taken_its_own),
        cmocka_unit_test(the_later_run_is_queued_behind_both_queues_before_the_earlier_has_ended),
        cmocka_unit_test(shared_outboxes_wait_for_the_earlier_run_to_end),
        cmocka_unit_test(both_runs_count_towards_the_limit_on_a_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
