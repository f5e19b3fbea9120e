/* The list of rules that the calls of yk_set_storage leave. */
#include "base/numbers.h"
#include "runtime/storage.h"
#include "support/random_graphs.h"
#include "support/testing.h"

enum { NAMES = 3 };
static const char *const names[NAMES] = {"body.weight", "body.table", "head.weight"};

static const struct {
    const char *text;
    bool selects[NAMES];
} filters[] = {
    {NULL, {true, true, true}},
    {"body", {true, true, false}},
    {"*.weight", {true, false, true}},
    {"!*.table,body", {true, false, false}},
};

static void many_calls_leave_few_rules_and_the_latest_call_holds(void **state) {
    (void)state;
    storage_rules rules = {0};
    yk_storage of_vector[NAMES] = {0};
    yk_storage of_matrix[NAMES] = {0};
    dice d = {1};
    for (int call = 0; call < 2000; call++) {
        int filter = dice_throw(&d, 0, (int)COUNT_OF(filters) - 1);
        yk_storage how = (yk_storage)dice_throw(&d, YK_STORE_F32, YK_STORE_NF4);
        assert_true(storage_rules_add(&rules, filters[filter].text, how));
        assert_in_range(rules.count, 1, 2 * COUNT_OF(filters));
        for (int i = 0; i < NAMES; i++) {
            if (filters[filter].selects[i]) {
                of_matrix[i] = how;
                of_vector[i] = how == YK_STORE_NF4 ? of_vector[i] : how;
            }
            assert_int_equal(storage_rules_choose(&rules, names[i], YK_SHAPE(8)), of_vector[i]);
            assert_int_equal(storage_rules_choose(&rules, names[i], YK_SHAPE(8, 8)), of_matrix[i]);
        }
    }
    storage_rules_free(&rules);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_calls_leave_few_rules_and_the_latest_call_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
