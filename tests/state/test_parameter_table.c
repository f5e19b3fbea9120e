/* Parameters, loaded files and kept tensors, without a context or a device. */
#include "base/numbers.h"
#include "state/kept.h"
#include "state/loaded_files.h"
#include "state/rearranging.h"
#include "support/testing.h"

#include <stdlib.h>

static machine two_devices(void) {
    machine both = {2, MIB, MIB};
    both.devices[0] = both.devices[1] = (machine_device){.share = 0.5, .memory_bytes = MIB};
    return both;
}

static parameter *add(parameter_table *table, const char *name, int where) {
    machine devices = two_devices();
    parameter *p = NULL;
    assert_int_equal(parameter_create(table, &devices, name, YK_F32, YK_STORE_F32, YK_SHAPE(8, 4),
                                      where, &p, NULL),
                     YK_OK);
    return p;
}

static void truncating_removes_the_newest_parameters(void **state) {
    (void)state;
    parameter_table table = {0};
    parameter *first = add(&table, "first", PLACE_REPLICATED);
    add(&table, "second", PLACE_SPLIT);
    parameters_truncate(&table, NULL, 1);
    assert_ptr_equal(parameter_find(&table, "first"), first);
    assert_null(parameter_find(&table, "second"));
    assert_int_equal(table.total_bytes, sizeof(float[8][4]));
    parameters_free(&table, NULL);
}

static void parameters_must_fit_the_devices_together(void **state) {
    (void)state;
    parameter_table table = {0};
    machine devices = two_devices();
    parameter *p;
    yk_failure failure;
    assert_int_equal(parameter_create(&table, &devices, "huge", YK_F32, YK_STORE_F32,
                                      YK_SHAPE(1024, 1024), PLACE_SPLIT, &p, &failure),
                     YK_ERROR_MEMORY);
    assert_contains(failure.message, "\"huge\"");
    assert_int_equal(table.all.count, 0);
}

static void a_second_name_lasts_until_a_step_uses_the_parameter(void **state) {
    (void)state;
    parameter_table table = {0};
    parameter *p = add(&table, "head.weight", PLACE_REPLICATED);
    assert_true(parameter_add_name(&table, p, "fc.weight"));
    assert_ptr_equal(parameter_find(&table, "fc.weight"), p);
    p->claimed = true;
    assert_null(parameter_find(&table, "fc.weight"));
    parameters_free(&table, NULL);
}

static void optimizer_state_follows_its_parameter_to_another_device(void **state) {
    (void)state;
    parameter_table table = {0};
    machine devices = two_devices();
    parameter *p = add(&table, "weight", PLACE_HOME);
    const optimizer_state *moments = parameter_optimizer_state(NULL, p, &table);
    assert_non_null(moments);
    assert_int_equal(moments->values[0].layout.blocks.items[0].device, 0);
    p->place.where = PLACE_HOME + 1;
    assert_int_equal(parameters_rearrange(&table, NULL, &devices, NULL), YK_OK);
    assert_int_equal(moments->values[0].layout.blocks.items[0].device, 1);
    parameters_free(&table, NULL);
}

static void a_required_name_cannot_be_created(void **state) {
    (void)state;
    loaded_files files = {0};
    yk_failure failure;
    assert_true(loaded_files_require(&files, "body.safetensors", "body", "", "lacks"));
    assert_int_equal(loaded_files_check_new(&files, "head.bias", &failure), YK_OK);
    assert_int_equal(loaded_files_check_new(&files, "body.bias", &failure), YK_ERROR_INPUT);
    assert_contains(failure.message, "which body.safetensors lacks");
    loaded_files_free(&files);
}

static void a_release_counts_only_if_its_step_commits(void **state) {
    (void)state;
    kept_list all = {0};
    machine devices = two_devices();
    stored *value;
    kept_form form = {YK_SHAPE(4), YK_F32, .batch_axis = -1};
    assert_int_equal(kept_create(&all, &devices, "cache", &form, &value, NULL), YK_OK);
    kept_find(&all, "cache")->step.released = true;
    kept_close_step(&all, NULL);
    assert_true(kept_is_present(kept_find(&all, "cache")));
    kept_find(&all, "cache")->step.released = true;
    kept_commit(&all, NULL);
    kept_close_step(&all, NULL);
    assert_null(kept_find(&all, "cache"));
    free(all.items);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(truncating_removes_the_newest_parameters),
        cmocka_unit_test(parameters_must_fit_the_devices_together),
        cmocka_unit_test(a_second_name_lasts_until_a_step_uses_the_parameter),
        cmocka_unit_test(optimizer_state_follows_its_parameter_to_another_device),
        cmocka_unit_test(a_required_name_cannot_be_created),
        cmocka_unit_test(a_release_counts_only_if_its_step_commits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
