/* Each stage of planning by itself, on a program that is written by hand. There is no device and no
 * context. */
#include "plan/schedule/schedule.h"
#include "support/plan_checker.h"
#include "support/programs.h"
#include "support/testing.h"

#include <string.h>

static rewritten_program rewrite(sample *s) {
    return rewrite_program(&s->space, &s->machine, &s->program);
}

static void rewriting_fuses_the_terms_into_their_sum(void **state) {
    sample *s = *state;
    rewritten_program r = rewrite(s);
    print_rewritten(&s->printed, &r);
    assert_int_equal(r.tasks.count, 1);
    assert_contains(text_string(&s->printed), "task %4, anchor %4, reads %0\n");
}

static void rewriting_repeats_a_region_for_backward(void **state) {
    sample *s = *state;
    node *nodes = s->program.nodes.items;
    nodes[SAMPLE_SQUARE].region = nodes[SAMPLE_PLUS].region = 1;
    nodes[SAMPLE_TERMS].backward = nodes[SAMPLE_TOTAL].backward = true;
    LIST_ADD(&s->space.scratch, s->program.fetches, SAMPLE_PLUS);
    rewritten_program r = rewrite(s);
    print_rewritten(&s->printed, &r);
    assert_int_equal(r.program.nodes.count, SAMPLE_NODES + 2);
    assert_contains(text_string(&s->printed), "backward, was %1\n");
    assert_contains(text_string(&s->printed), "backward, was %2\n");
}

static void placing_gives_a_job_for_each_micro_batch(void **state) {
    sample *s = *state;
    s->program.micro_batches = 2;
    rewritten_program r = rewrite(s);
    placed_program placed = place_program(&s->space, &r);
    print_placed(&s->printed, &placed);
    assert_printed(s, "job 0: task %4, batch loop 0, micro-batch 0\n"
                      "job 1: task %4, batch loop 0, micro-batch 1\n");
}

static void placing_puts_work_on_its_stage(void **state) {
    sample *s = *state;
    for (int id = 0; id < SAMPLE_NODES; id++) {
        s->program.nodes.items[id].stage = (int16_t)(STAGE_FIRST + (id >= SAMPLE_TERMS));
    }
    rewritten_program r = rewrite(s);
    placed_program placed = place_program(&s->space, &r);
    print_placed(&s->printed, &placed);
    assert_printed(s, "job 0: task %2, stage 0, batch loop 0\n"
                      "job 1: task %4, stage 1, batch loop 0\n");
}

static void lowering_sums_each_share_and_then_merges_the_parts(void **state) {
    sample *s = *state;
    s->machine.devices[0].share = 0.75;
    s->machine.devices[1].share = 0.25;
    rewritten_program r = rewrite(s);
    placed_program placed = place_program(&s->space, &r);
    lowered_program lowered = lower_program(&s->space, &placed);
    print_lowered(&s->printed, &lowered);
    const char *rest = text_string(&s->printed);
    static const char *const in_order[] = {
        "device 0: upload to bring %0",   "to compute %4",
        "device 1: upload to bring %0",   "to compute %4",
        "device 1: download to merge %4", "device 0: upload to merge %4",
        "device 0: download to fetch %4"};
    for (size_t i = 0; i < sizeof in_order / sizeof *in_order; i++) {
        assert_contains(rest, in_order[i]);
        rest = strstr(rest, in_order[i]);
    }
    assert_int_equal(lowered.samples[0], 6);
    assert_int_equal(lowered.samples[1], 2);
}

static void scheduling_makes_a_receiver_wait_for_its_sender(void **state) {
    sample *s = *state;
    rewritten_program r = rewrite(s);
    placed_program placed = place_program(&s->space, &r);
    lowered_program lowered = lower_program(&s->space, &placed);
    plan *p = ARENA_NEW(&s->space.scratch, plan, 1);
    schedule_program(&s->space, &lowered, p);
    print_plan(&s->printed, p);
    assert_contains(text_string(&s->printed),
                    "device 0 compute segment 1, after device 1 compute segment 0\n");
    assert_null(plan_find_fault(p, &s->machine));
    assert_int_equal(p->devices[1].sent_bytes, SAMPLE_COLUMNS * sizeof(float));
}

static void print_results(text *out, const lowered_program *lowered) {
    print_rewritten(out, lowered->placed->rewritten);
    print_placed(out, lowered->placed);
    print_lowered(out, lowered);
}

static void a_stage_can_run_again_on_the_same_value(void **state) {
    sample *s = *state;
    s->program.micro_batches = 2;
    rewritten_program r = rewrite(s);
    placed_program placed = place_program(&s->space, &r);
    lowered_program lowered = lower_program(&s->space, &placed);
    plan *p = ARENA_NEW(&s->space.scratch, plan, 1);
    text first = {0};
    print_results(&first, &lowered);
    schedule_program(&s->space, &lowered, p);
    print_plan(&first, p);

    print_results(&s->printed, &lowered);
    lowered_program again = lower_program(&s->space, &placed);
    schedule_program(&s->space, &again, p);
    print_plan(&s->printed, p);
    assert_printed(s, text_string(&first));
    text_free(&first);
}

static void printing_keeps_the_results_before_a_stage_that_fails(void **state) {
    sample *s = *state;
    s->machine.devices[0].memory_bytes = s->machine.devices[1].memory_bytes = 16;
    yk_failure failure;
    assert_int_equal(print_planning(&s->printed, &s->machine, &s->program, &failure),
                     YK_ERROR_MEMORY);
    assert_contains(failure.message, "the result [1, 64]");
    assert_contains(text_string(&s->printed), "# placed\njob 0");
    assert_null(strstr(text_string(&s->printed), "# lowered"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SAMPLE_TEST(rewriting_fuses_the_terms_into_their_sum),
        SAMPLE_TEST(rewriting_repeats_a_region_for_backward),
        SAMPLE_TEST(placing_gives_a_job_for_each_micro_batch),
        SAMPLE_TEST(placing_puts_work_on_its_stage),
        SAMPLE_TEST(lowering_sums_each_share_and_then_merges_the_parts),
        SAMPLE_TEST(scheduling_makes_a_receiver_wait_for_its_sender),
        SAMPLE_TEST(a_stage_can_run_again_on_the_same_value),
        SAMPLE_TEST(printing_keeps_the_results_before_a_stage_that_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
