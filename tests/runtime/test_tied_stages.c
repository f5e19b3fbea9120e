/* A pipeline whose first and last stage read one frozen weight must train as one device does. */
#include "runtime/parts.h"
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "support/tied.h"
#include "support/twins.h"

enum { ROWS = 6, DEVICES = 3 };

static void open_staged(twin *r) {
    twin_open(r, DEVICES, (yk_options){0},
              YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE, .stages = TIED_STAGES,
                         .micro_batches = 2));
}

static void open_both(twin *tried, twin *plain) {
    open_staged(tried);
    twin_open(plain, 1, (yk_options){0}, NULL);
}

static void freeze_both(twin *tried, twin *plain, bool frozen) {
    assert_ok(tried->yk, yk_freeze(tried->yk, "table", frozen));
    assert_ok(plain->yk, yk_freeze(plain->yk, "table", frozen));
}

static bool has_table(const twin *r, int device) {
    const layout *l = &parameter_find(context_parameters(r->yk), "table")->value.layout;
    bool has = false;
    for (int i = 0; i < l->blocks.count; i++) {
        has |= l->blocks.items[i].device == device;
    }
    return has;
}

static void each_use_of_the_table_trains_alike_with_and_without_reads(void **state) {
    (void)state;
    for (int variant = 0; variant < TIED_VARIANTS; variant++) {
        twin tried;
        twin plain;
        open_both(&tried, &plain);
        freeze_both(&tried, &plain, true);
        for (int step = 0; step < 2; step++) {
            tried.reads = step == variant % 2;
            twins_step(&tried, &plain, tied_loss, variant, ROWS);
        }
        assert_true(has_table(&tried, DEVICES - 1));
        assert_same_training(&tried, &plain, tied_loss, variant);
    }
}

/* The first thaw takes the replica away. The second leaves it, so the updates must reach it. */
static void a_table_that_thaws_and_freezes_trains_alike_and_resumes(void **state) {
    twin tried;
    twin plain;
    open_both(&tried, &plain);
    for (int step = 0; step < 4; step++) {
        freeze_both(&tried, &plain, step % 2 == 0);
        twins_step(&tried, &plain, tied_loss, TIED_PLAIN, ROWS);
        assert_int_equal(has_table(&tried, DEVICES - 1), step != 1);
    }
    scratch_name checkpoint = scratch_file(*state, "checkpoint");
    assert_ok(tried.yk, yk_checkpoint_save(tried.yk, checkpoint.path, NULL, 0));
    twin resumed;
    open_staged(&resumed);
    assert_ok(resumed.yk, yk_checkpoint_load(resumed.yk, checkpoint.path));
    for (int step = 0; step < 2; step++) {
        float losses[2];
        assert_ok(tried.yk, twin_step(&tried, tied_loss, TIED_PLAIN, ROWS, &losses[0]));
        assert_ok(resumed.yk, twin_step(&resumed, tied_loss, TIED_PLAIN, ROWS, &losses[1]));
        assert_memory_equal(&losses[0], &losses[1], sizeof(float));
        assert_ok(plain.yk, twin_step(&plain, tied_loss, TIED_PLAIN, ROWS, &losses[1]));
    }
    assert_true(has_table(&resumed, DEVICES - 1));
    twin_close(&tried);
    assert_same_training(&resumed, &plain, tied_loss, TIED_PLAIN);
}

static void negate_table(yk_context *yk) {
    float table[TIED_TOKENS * TIED_WIDTH] = {0};
    assert_ok(yk, yk_parameter_read(yk, "table", table, sizeof table));
    for (int i = 0; i < TIED_TOKENS * TIED_WIDTH; i++) {
        table[i] = -table[i];
    }
    assert_ok(yk,
              yk_parameter_write(yk, "table", table, YK_F32, YK_SHAPE(TIED_TOKENS, TIED_WIDTH)));
}

/* The first device, from which the host reads whatever all devices hold, has no replica here. */
static void the_host_reads_and_writes_a_table_that_only_later_stages_hold(void **state) {
    (void)state;
    twin tried;
    twin plain;
    open_both(&tried, &plain);
    assert_ok(tried.yk,
              yk_set_placement(tried.yk, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE,
                                                    .stages = "layers.0|table,layers.1|layers.2",
                                                    .micro_batches = 2)));
    freeze_both(&tried, &plain, true);
    twins_step(&tried, &plain, tied_loss, TIED_PLAIN, ROWS);
    assert_true(has_table(&tried, DEVICES - 1));
    assert_false(has_table(&tried, 0));
    negate_table(tried.yk);
    negate_table(plain.yk);
    twins_step(&tried, &plain, tied_loss, TIED_PLAIN, ROWS);
    assert_same_training(&tried, &plain, tied_loss, TIED_PLAIN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_use_of_the_table_trains_alike_with_and_without_reads),
        SCRATCH_TEST(a_table_that_thaws_and_freezes_trains_alike_and_resumes),
        cmocka_unit_test(the_host_reads_and_writes_a_table_that_only_later_stages_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
