/* The plans of a pipeline in which two stages read one weight. */
#include "base/numbers.h"
#include "runtime/inspection.h"
#include "runtime/placement/footprints.h"
#include "support/composed.h"
#include "support/contexts.h"
#include "support/imagined.h"
#include "support/testing.h"
#include "support/tied.h"

enum { ROWS = 24, DEVICES = 3 };

#define ACTIVATION_BYTES (sizeof(float) * ROWS * TIED_WIDTH)
#define LAYER_BYTES (sizeof(float) * (TIED_WIDTH + 1) * TIED_WIDTH)
#define FEW_NUMBERS 256 /* bytes, such as the loss and the verdict */

static yk_context *imagine_stages(void) {
    return imagine(DEVICES, GIB,
                   YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE,
                              .stages = TIED_STAGES, .micro_batches = 2));
}

static void assert_holders(const yk_context *yk, uint64_t first, uint64_t last) {
    assert_int_equal(inspection_count_stored(yk, 0).parameters, LAYER_BYTES + first);
    assert_int_equal(inspection_count_stored(yk, 1).parameters, LAYER_BYTES);
    assert_int_equal(inspection_count_stored(yk, 2).parameters, LAYER_BYTES + last);
}

static void assert_sends(const plan *p, int device, uint64_t bytes) {
    assert_in_range(p->devices[device].sent_bytes, bytes, bytes + FEW_NUMBERS);
}

/* A normalized head also gets one length for each row from the table's home. */
static void a_frozen_weight_lives_on_the_stages_that_read_it_and_never_travels(void **state) {
    (void)state;
    for (int variant = 0; variant < TIED_VARIANTS; variant++) {
        yk_context *yk = imagine_stages();
        step_abandon(yk);
        assert_ok(yk, yk_freeze(yk, "table", true));
        yk_step_begin(yk);
        plan *p = plan_training(yk, tied_loss(yk, variant, ROWS));
        assert_holders(yk, TIED_TABLE_BYTES, TIED_TABLE_BYTES);
        uint64_t lengths = variant == TIED_NORMALIZED_HEAD ? sizeof(float) * TIED_TOKENS : 0;
        assert_sends(p, 0, ACTIVATION_BYTES + lengths);
        assert_sends(p, 1, 2 * ACTIVATION_BYTES);
        assert_sends(p, 2, ACTIVATION_BYTES);
        plan_finish(yk, p);
    }
}

/* GPUs keep a 16-bit copy of the table. A footprint is planned without that copy, so its step
 * rounds the table itself. In both, 16-bit activations cross two boundaries. */
static void a_frozen_weight_that_is_rounded_or_widened_never_travels(void **state) {
    (void)state;
    static const yk_storage storages[] = {YK_STORE_F32, YK_STORE_BF16, YK_STORE_NF4};
    for (size_t i = 0; i < 2 * COUNT_OF(storages); i++) {
        yk_context *yk = imagine_stages();
        step_abandon(yk);
        assert_ok(yk, yk_set_precision(yk, YK_F16));
        assert_ok(yk, yk_freeze(yk, "table", true));
        assert_ok(yk, yk_set_storage(yk, "table", storages[i / 2]));
        yk_step_begin(yk);
        yk_tensor loss = tied_loss(yk, TIED_PLAIN, ROWS);
        uint64_t sent = 0;
        if (i % 2) {
            footprint without_copies;
            const demand d = {PROGRAM_STEP, &(fetch){loss.node}, 1};
            assert_ok(yk,
                      footprint_try(yk, &d, &(fitted){0}, &without_copies, context_failure(yk)));
            sent = without_copies.sent_bytes;
        } else {
            plan *p = plan_updates(yk, loss);
            sent = p->devices[0].sent_bytes + p->devices[1].sent_bytes + p->devices[2].sent_bytes;
            plan_destroy(p);
        }
        assert_in_range(sent, ACTIVATION_BYTES, ACTIVATION_BYTES + FEW_NUMBERS);
        yk_close(yk);
    }
}

static void a_trained_weight_has_one_home_and_travels_with_its_gradient(void **state) {
    (void)state;
    yk_context *yk = imagine_stages();
    plan *p = plan_training(yk, tied_loss(yk, TIED_PLAIN, ROWS));
    assert_holders(yk, TIED_TABLE_BYTES, 0);
    assert_sends(p, 0, ACTIVATION_BYTES + TIED_TABLE_BYTES);
    assert_sends(p, 2, ACTIVATION_BYTES + TIED_TABLE_BYTES);
    plan_finish(yk, p);
}

/* The last device has room for its layer, and for half of the table. */
static void the_search_for_a_placement_counts_the_replica(void **state) {
    (void)state;
    for (int frozen = 0; frozen < 2; frozen++) {
        yk_context *yk = imagine_stages();
        context_alter_machine(yk)->devices[DEVICES - 1].memory_bytes = TIED_TABLE_BYTES / 2;
        step_abandon(yk);
        assert_ok(yk, yk_freeze(yk, "table", frozen));
        yk_step_begin(yk);
        const demand d = {PROGRAM_STEP, &(fetch){tied_loss(yk, TIED_PLAIN, ROWS).node}, 1};
        footprint found;
        assert_ok(yk, footprint_try(yk, &d, &(fitted){0}, &found, context_failure(yk)));
        assert_true(frozen ? found.stored_load > 2 : found.stored_load <= 1);
        yk_close(yk);
    }
}

/* Six equal matrices lie between two uses of a table that has the size of four. */
static void balanced_stages_count_the_replica(void **state) {
    (void)state;
    enum { SIDE = 64, MATRICES = 6, MATRIX_BYTES = sizeof(float) * SIDE * SIDE };
    yk_context *yk = imagine(2, GIB, YK_OPTIONS(yk_placement_options, .kind = YK_PLACE_PIPELINE));
    for (int d = 0; d < 2; d++) {
        context_alter_machine(yk)->devices[d].memory_bytes = (uint64_t)20 * MATRIX_BYTES;
    }
    step_abandon(yk);
    assert_ok(yk, yk_freeze(yk, NULL, true));
    yk_step_begin(yk);
    yk_tensor table = yk_parameter(yk, "table", YK_SHAPE((int64_t)4 * SIDE, SIDE), NULL);
    yk_tensor x = yk_lookup(table, imagine_batch(yk, YK_I32, YK_SHAPE(2)));
    for (int i = 0; i < MATRICES; i++) {
        phrase name = phrase_format("matrix%d", i);
        x = yk_matmul(x, yk_parameter(yk, name.text, YK_SHAPE(SIDE, SIDE), NULL));
    }
    plan *p = plan_updates(yk, yk_matmul(x, yk_transpose(table, 0, 1)));
    for (int d = 0; d < 2; d++) {
        assert_int_equal(inspection_count_stored(yk, d).parameters,
                         (4 + MATRICES / 2) * MATRIX_BYTES);
    }
    plan_finish(yk, p);
}

/* Small buffers cut the weights, and so their replicas, into several blocks. */
static void random_pipelines_with_frozen_weights_have_no_race_and_no_deadlock(void **state) {
    (void)state;
    static const char *const frozen[] = {"head", "head,first", "*.weight,!second"};
    for (int round = 0; round < random_rounds(12); round++) {
        dice d = {9000 + (uint64_t)round};
        int devices = dice_throw(&d, 2, 5);
        yk_placement_options placement = random_placement(&d, devices);
        placement.kind = YK_PLACE_PIPELINE;
        placement.split = NULL;
        yk_context *yk = imagine(devices, 4096U << dice_throw(&d, 0, 4), &placement);
        step_abandon(yk);
        assert_ok(yk, yk_freeze(yk, frozen[dice_throw(&d, 0, 2)], true));
        assert_ok(yk, yk_set_precision(yk, dice_throw(&d, 0, 1) ? YK_BF16 : YK_F32));
        yk_step_begin(yk);
        yk_tensor loss = composed_loss(yk, round % COMPOSED_MODELS, dice_throw(&d, 1, 13));
        if (round % 3 == 0) {
            plan_destroy(plan_read(yk, loss));
        }
        plan_finish(yk, plan_training(yk, loss));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frozen_weight_lives_on_the_stages_that_read_it_and_never_travels),
        cmocka_unit_test(a_frozen_weight_that_is_rounded_or_widened_never_travels),
        cmocka_unit_test(a_trained_weight_has_one_home_and_travels_with_its_gradient),
        cmocka_unit_test(the_search_for_a_placement_counts_the_replica),
        cmocka_unit_test(balanced_stages_count_the_replica),
        cmocka_unit_test(random_pipelines_with_frozen_weights_have_no_race_and_no_deadlock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
