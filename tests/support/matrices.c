#include "support/matrices.h"

#include "devices/survey.h"
#include "devices/target.h"
#include "support/contexts.h"
#include "support/json_fields.h"
#include "support/testing.h"

#include <stdlib.h>

int count_matrix_kernels(yk_context *yk) {
    const char *explanation;
    assert_ok(yk, yk_explain(yk, YK_OPTIONS(yk_explain_options, .json = true), &explanation));
    json_t *facts = json_loads(explanation, 0, NULL);
    int count = (int)number(json_array_get(json_object_get(facts, "devices"), 0), "matrix_kernels");
    json_decref(facts);
    return count;
}

void require_matrices(void) {
    yk_device_list *list;
    assert_int_equal(yk_device_list_open(test_device(), &list, NULL), YK_OK);
    hal_info info = list->inventory.devices[list->selection.chosen[0]];
    yk_device_list_close(list);
    if (device_matrix_unit(&info, YK_F16).m > 0) {
        return;
    }
    if (getenv("YOKE_TEST_MATRICES")) {
        fail_msg("%s has no cooperative matrices: %s", info.id, info.matrices.lacking);
    }
    /* tests/show_skips.sh looks for these words. */
    print_message("Skipped for lack of cooperative matrices on %s: %s\n", info.id,
                  info.matrices.lacking);
    skip();
}
