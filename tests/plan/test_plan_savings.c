/* The search for a placement that fits, on models whose footprints are formulas. */
#include "base/numbers.h"
#include "plan/place/savings.h"
#include "support/testing.h"

/* On two devices. Loads are those of one device that holds everything. */
typedef struct formula {
    double weights;
    double activations; /* of which recomputing leaves a quarter */
    bool splits_for_memory;
    int measured;
} formula;

static yk_status measure(void *user, const savings *s, footprint *result) {
    static const uint64_t sent[ARRANGEMENT_COUNT] = {100, 10, 10000};
    formula *f = user;
    f->measured++;
    int count = MAX(s->micro_batches, 1);
    double stored = s->arrangement == ARRANGEMENT_AS_GIVEN ? f->weights : f->weights / 2;
    *result = (footprint){stored + f->activations / count / (s->recomputes ? 4 : 1), stored,
                          sent[s->arrangement], count,
                          f->splits_for_memory && s->arrangement == ARRANGEMENT_AS_GIVEN};
    return YK_OK;
}

static savings_problem open_problem(formula *f, int64_t samples) {
    return (savings_problem){.may_arrange = {true, true, true},
                             .may_recompute = true,
                             .samples = samples,
                             .workers = 2,
                             .measure = measure,
                             .user = f};
}

static void assert_choice(const savings_problem *problem, savings expected) {
    savings_choice choice;
    assert_int_equal(savings_search(problem, &choice), YK_OK);
    assert_int_equal(choice.savings.arrangement, expected.arrangement);
    assert_int_equal(choice.savings.micro_batches, expected.micro_batches);
    assert_int_equal(choice.savings.recomputes, expected.recomputes);
}

static void the_cheapest_means_that_suffice_are_chosen(void **state) {
    (void)state;
    static const struct {
        formula model;
        int64_t samples;
        savings expected;
    } cases[] = {
        {{0.5, 0.49}, 16, {0}},
        {{0.5, 0.6}, 16, {.micro_batches = 2}},
        {{0.5, 3}, 16, {.micro_batches = 8}},
        {{0.5, 1.1}, 6, {.micro_batches = 3}},
        {{0.5, 1}, 2, {.recomputes = true}},
        {{0.5, 5}, 8, {.micro_batches = 4, .recomputes = true}},
        {{1.2, 0.1}, 8, {ARRANGEMENT_PIPELINE}},
        {{1.2, 4}, 4, {ARRANGEMENT_PIPELINE, 4, true}},
        {{0.5, 0.6, .splits_for_memory = true}, 16, {ARRANGEMENT_PIPELINE}},
        {{1.8, 0.2}, 1, {ARRANGEMENT_PIPELINE, 0, true}}, /* tight, but it fits */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        formula model = cases[i].model;
        savings_problem problem = open_problem(&model, cases[i].samples);
        assert_choice(&problem, cases[i].expected);
    }
}

static void only_the_means_that_are_allowed_are_used(void **state) {
    (void)state;
    formula model = {0.8, 0.4};
    savings_problem problem = open_problem(&model, 1);
    problem.may_recompute = problem.may_arrange[ARRANGEMENT_PIPELINE] = false;
    assert_choice(&problem, (savings){ARRANGEMENT_FROZEN_SPLIT});
    problem.may_arrange[ARRANGEMENT_FROZEN_SPLIT] = false;
    assert_choice(&problem, (savings){0});
}

static void an_earlier_choice_is_never_taken_back(void **state) {
    (void)state;
    formula model = {0.2, 4};
    savings_problem problem = open_problem(&model, 64);
    problem.start = (savings){ARRANGEMENT_PIPELINE, 3};
    assert_choice(&problem, (savings){ARRANGEMENT_PIPELINE, 6});
}

static void a_margin_is_kept_where_it_is_wanted(void **state) {
    (void)state;
    formula model = {0.5, 0.49};
    savings_problem problem = open_problem(&model, 16);
    problem.wants_margin = true;
    assert_choice(&problem, (savings){.micro_batches = 2});
}

static void a_model_that_is_far_too_large_costs_one_measurement_for_each_arrangement(void **state) {
    (void)state;
    formula model = {5, 1};
    savings_problem problem = open_problem(&model, 1 << 20);
    assert_choice(&problem, (savings){ARRANGEMENT_PIPELINE});
    assert_int_equal(model.measured, ARRANGEMENT_COUNT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cheapest_means_that_suffice_are_chosen),
        cmocka_unit_test(only_the_means_that_are_allowed_are_used),
        cmocka_unit_test(an_earlier_choice_is_never_taken_back),
        cmocka_unit_test(a_margin_is_kept_where_it_is_wanted),
        cmocka_unit_test(a_model_that_is_far_too_large_costs_one_measurement_for_each_arrangement),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
