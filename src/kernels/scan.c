#include "kernels/scan.h"

#include "kernels/lines.h"

bool scan_launch(const kernel_target *target, const scan_problem *problem, const view *values,
                 const fused *result, launch *built) {
    builder b;
    builder_begin(&b, target);
    lines_add_operand(&b, "values", values);
    builder_switch(&b, "INTEGERS", values->type == YK_I32);
    builder_argument(&b, "LENGTH", problem->length);
    builder_argument(&b, "BACKWARD", problem->backward);
    return lines_end(&b, "scan", (uint32_t[]){problem->outer, 1, problem->inner}, result, built);
}
