/* Changing a context's precision between steps. */
#include "base/shape.h"
#include "runtime/context.h"
#include "runtime/precision/copies.h"

yk_status yk_set_precision(yk_context *yk, yk_dtype precision) {
    TRY(context_between_steps(yk, __func__));
    if (precision != YK_F32 && !dtype_is_half(precision)) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT,
                    "%s: the precision %d is not YK_F32, YK_F16 or YK_BF16", __func__,
                    (int)precision);
    }
    if (precision == yk->graph.precision) {
        return YK_OK;
    }
    if (yk->group) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT,
                    "%s: under MPI, give the precision when you open the context", __func__);
    }
    TRY(manager_change_precision(yk->manager, &yk->device_list->inventory, precision,
                                 context_alter_machine(yk)->devices,
                                 (notice_sink){yk->on_notice, yk->user}, &yk->error));
    copies_drop(yk);
    yk->graph.precision = precision;
    return YK_OK;
}
