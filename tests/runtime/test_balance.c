/* The search for shares, on devices whose times are formulas. */
#include "base/numbers.h"
#include "runtime/autotune/balance.h"
#include "support/testing.h"

typedef struct model {
    int devices;
    double per_row[3];
    double fixed[3]; /* for a device that has any rows */
    int64_t room[3]; /* 0 is unlimited */
} model;

static yk_status simulate(void *user, step_timing *t) {
    const model *m = user;
    t->seconds = 0;
    for (int d = 0; d < m->devices; d++) {
        if (m->room[d] && t->rows[d] > m->room[d]) {
            t->lacking_device = d;
            return YK_ERROR_MEMORY;
        }
        t->busy[d] = t->rows[d] ? m->fixed[d] + m->per_row[d] * (double)t->rows[d] : 0;
        t->seconds = MAX(t->seconds, t->busy[d]);
    }
    return YK_OK;
}

static step_timing search(model m, int64_t batch) {
    step_timing best;
    assert_int_equal(balance_search(m.devices, batch, simulate, &m, &best), YK_OK);
    assert_int_equal(best.rows[0] + best.rows[1] + best.rows[2], batch);
    return best;
}

static void rows_follow_speed(void **state) {
    (void)state;
    step_timing best = search((model){3, {1, 3, 6}}, 90);
    assert_memory_equal(best.rows, ((int64_t[]){60, 20, 10}), 3 * sizeof(int64_t));
    assert_int_equal(search((model){2, {1, 1}}, 128).rows[0], 64);
}

/* 10 + 100 = 54 + 2 * 28 is the best there is. */
static void fixed_costs_are_allowed_for(void **state) {
    (void)state;
    assert_true(search((model){2, {1, 2}, {10, 54}}, 128).seconds <= 110 * 1.03);
}

static void a_very_slow_device_gets_nothing(void **state) {
    (void)state;
    assert_int_equal(search((model){2, {500, 1}}, 128).rows[0], 0);
    assert_int_equal(search((model){2, {1, 1}, {0, 130}}, 128).rows[1], 0);
}

static void a_fast_device_gets_no_more_than_fits(void **state) {
    (void)state;
    assert_in_range(search((model){2, {1, 9}, .room = {40}}, 128).rows[0], 35, 40);
    model cramped = {2, {1, 1}, .room = {40, 40}};
    assert_int_equal(balance_search(2, 128, simulate, &cramped, &(step_timing){0}),
                     YK_ERROR_MEMORY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_follow_speed),
        cmocka_unit_test(fixed_costs_are_allowed_for),
        cmocka_unit_test(a_very_slow_device_gets_nothing),
        cmocka_unit_test(a_fast_device_gets_no_more_than_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
