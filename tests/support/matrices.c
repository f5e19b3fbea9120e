#include "support/matrices.h"

#include "devices/survey.h"
#include "devices/target.h"
#include "support/contexts.h"
#include "support/testing.h"

#include <stdlib.h>

void require_matrices(void) {
    yk_device_list *list;
    assert_int_equal(yk_device_list_create(test_device(), &list, NULL), YK_OK);
    hal_info info = list->inventory.devices[list->selection.chosen[0]];
    yk_device_list_destroy(list);
    if (device_matrix_unit(&info, YK_F16).m > 0) {
        return;
    }
    if (getenv("YOKE_TEST_MATRICES")) {
        fail_msg("%s has no cooperative matrices: %s", info.id, info.matrices.lacking);
    }
    skip();
}
