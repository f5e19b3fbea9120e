/* Name filters, and the switches that they set. */
#include "base/filter.h"
#include "base/name_rules.h"
#include "base/numbers.h"
#include "support/testing.h"

#include <string.h>

static void filters_pick_scopes_and_patterns_less_exclusions(void **state) {
    (void)state;
    static const struct {
        const char *filter;
        const char *name;
        bool picked;
    } cases[] = {
        {NULL, "a", true},
        {"", "a", true},
        {"head", "head", true},
        {"head", "head.fc.bias", true},
        {"head.", "head.fc.bias", true},
        {"head", "header.bias", false},
        {"head", "body.head.bias", false},
        {"head.fc.bias.x", "head.fc.bias", false},
        {"encoder, decoder ,", "decoder.weight", true},
        {"encoder,decoder", "critic.weight", false},
        {"encoder,decoder,!*.bias", "decoder.fc.bias", false},
        {"! *.bias,encoder", "encoder.fc.bias", false},
        {"!*.bias", "fc.bias_scale", true},
        {"!*.bias", "bias", true},
        {"*.bn*", "layer1.0.bn2.weight", true},
        {"layer*.0", "layer3.0.conv1.weight", true},
        {"layer*.0", "layer3.01.conv1.weight", false},
        {"*.a.b", "x.a.a.b", true},
        {"*", "a.b", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(filter_check("call", cases[i].filter, NULL), YK_OK);
        if (filter_matches(cases[i].filter, cases[i].name) != cases[i].picked) {
            fail_msg("\"%s\" is wrong on \"%s\"", cases[i].filter, cases[i].name);
        }
    }
}

static void empty_terms_are_refused(void **state) {
    (void)state;
    static const char *const filters[] = {",", "a,,b", "!", " ", "a, ! ,b", "."};
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        yk_failure failure;
        assert_int_equal(filter_check("yk_freeze", filters[i], &failure), YK_ERROR_ARGUMENT);
        assert_contains(failure.message, "yk_freeze: the filter");
    }
}

/* Trying every place for every star would never end. */
static void many_stars_do_not_multiply_the_work(void **state) {
    (void)state;
    char name[500] = "";
    memset(name, 'a', sizeof name - 1);
    assert_false(filter_matches("*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*b", name));
}

static void the_latest_rule_decides_and_repeats_take_no_room(void **state) {
    (void)state;
    name_rules rules = {0};
    assert_false(name_rules_on(&rules, "body.fc"));
    for (int round = 0; round < 3; round++) {
        assert_int_equal(name_rules_set(&rules, "call", "body", true, NULL), YK_OK);
        assert_true(name_rules_on(&rules, "body.last.bias"));
        assert_int_equal(name_rules_set(&rules, "call", "body.last", false, NULL), YK_OK);
        assert_false(name_rules_on(&rules, "body.last.bias"));
        assert_true(name_rules_on(&rules, "body.first.bias"));
    }
    assert_int_equal(rules.count, 2);
    name_rules_free(&rules);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(filters_pick_scopes_and_patterns_less_exclusions),
        cmocka_unit_test(empty_terms_are_refused),
        cmocka_unit_test(many_stars_do_not_multiply_the_work),
        cmocka_unit_test(the_latest_rule_decides_and_repeats_take_no_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
