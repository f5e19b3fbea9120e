/* Inputs that go to the devices while the step before them runs. */
#include "executor/device.h"
#include "runtime/parts.h"
#include "support/training.h"

#include <stdlib.h>

enum { ROWS = 8, WIDTH = 1 << 17, STEPS = 16 };

typedef struct fixture {
    yk_context *yk;
    yk_optimizer *descent;
    float *rows;
    float *expected; /* small whole numbers, so that every sum is exact */
    int steps;
} fixture;

static fixture begin_fixture(int devices) {
    yk_context *yk = open_devices(devices, NULL);
    return (fixture){yk, sgd(yk, 1, NULL), malloc(sizeof(float) * ROWS * WIDTH),
                     calloc(WIDTH, sizeof(float))};
}

/* Backward reads the input again, after the loss has been fetched. It takes each row from "w". */
static void take_step(fixture *t, int rows, bool fetches) {
    t->steps++;
    for (int i = 0; i < rows * WIDTH; i++) {
        t->rows[i] = (float)((i / 5 + 3 * t->steps) % 17 - 8);
        t->expected[i % WIDTH] -= t->rows[i];
    }
    yk_step_begin(t->yk);
    yk_tensor x = yk_input(t->yk, t->rows, YK_F32, YK_SHAPE(rows, WIDTH));
    yk_tensor w = yk_parameter(t->yk, "w", YK_SHAPE(WIDTH), NULL);
    yk_minimize(t->descent, yk_sum(yk_multiply(x, w), YK_ALL_AXES));
    float largest = 8;
    if (fetches) {
        yk_fetch(yk_max(x, YK_ALL_AXES), &largest, sizeof largest);
    }
    assert_ok(t->yk, yk_step_end(t->yk));
    assert_true(largest == 8);
}

static void end_fixture(fixture *t) {
    assert_ok(t->yk, yk_parameter_read(t->yk, "w", t->rows, WIDTH * sizeof(float)));
    for (int i = 0; i < WIDTH; i++) {
        assert_true(t->rows[i] == t->expected[i]);
    }
    assert_ok(t->yk, yk_replicas_check(t->yk));
    free(t->rows);
    free(t->expected);
    yk_close(t->yk);
}

/* Steps follow each other in both banks, with and without a fetch that the caller waits for. */
static void inputs_that_go_ahead_reach_their_own_step(void **state) {
    (void)state;
    for (int devices = 1; devices <= 2; devices++) {
        fixture t = begin_fixture(devices);
        int in_second_bank = 0;
        while (t.steps < STEPS) {
            take_step(&t, ROWS, t.steps % 8 > 5);
            const run *latest = context_manager(t.yk)->in_flight[0];
            in_second_bank += latest && latest->bank == 1;
        }
        assert_true(in_second_bank >= STEPS / 4);
        end_fixture(&t);
    }
}

static void another_plan_or_moved_memory_between_steps_loses_no_input(void **state) {
    (void)state;
    fixture t = begin_fixture(2);
    for (int step = 0; step < 12; step++) {
        take_step(&t, step % 4 == 2 ? ROWS - 3 : ROWS, false);
        if (step == 7) {
            assert_ok(t.yk, manager_free_areas(context_manager(t.yk), context_failure(t.yk)));
        }
    }
    end_fixture(&t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inputs_that_go_ahead_reach_their_own_step),
        cmocka_unit_test(another_plan_or_moved_memory_between_steps_loses_no_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
