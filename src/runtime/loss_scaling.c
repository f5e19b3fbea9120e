#include "runtime/loss_scaling.h"

#include "base/numbers.h"
#include "base/options.h"
#include "ops/build.h"
#include "runtime/context.h"

#define DEFAULT_SCALE 65536
#define DEFAULT_GROWTH_STEPS 2000

void loss_scaling_aim_kernels(yk_context *yk) {
    bool on = yk->training.scaling.scale != 0;
    bool changed = false;
    for (int d = 0; d < yk->machine.device_count; d++) {
        kernel_target *target = &yk->machine.devices[d].target;
        changed |= target->detects_overflow != on;
        target->detects_overflow = on;
    }
    if (changed) {
        execute_forget_plans(yk);
    }
}

yk_status yk_set_loss_scaling(yk_context *yk, const yk_loss_scaling_options *options) {
    if (!yk) {
        return YK_ERROR_ARGUMENT;
    }
    if (yk->graph.open) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT, "%s: call it between steps; one is open",
                    __func__);
    }
    yk_loss_scaling_options o;
    OPTIONS_READ(o, options);
    double scale = option_number(o.scale, DEFAULT_SCALE);
    if (!(scale >= LOSS_SCALE_MIN && scale <= LOSS_SCALE_MAX) || o.growth_steps < 0) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT,
                    "%s: the scale must be from 2^-14 to 2^40, and growth_steps 0 or more",
                    __func__);
    }
    yk->training.scaling = (loss_scaling){
        .scale = o.off ? 0 : scale,
        .growth_steps = o.growth_steps ? o.growth_steps : DEFAULT_GROWTH_STEPS,
    };
    loss_scaling_aim_kernels(yk);
    return YK_OK;
}

double yk_loss_scale(const yk_context *yk) {
    return yk && yk->training.scaling.scale != 0 ? yk->training.scaling.scale : 1;
}

static int multiply(yk_context *yk, int id, double factor) {
    graph *g = &yk->graph;
    return yk->training.scaling.scale == 0 || id == NO_NODE
               ? id
               : FORMULA(g, &op_multiply, id, graph_scalar(g, factor));
}

int loss_scaling_apply(yk_context *yk, int id) {
    return multiply(yk, id, yk_loss_scale(yk));
}

int loss_scaling_remove(yk_context *yk, int id) {
    return multiply(yk, id, 1 / yk_loss_scale(yk));
}

void loss_scaling_advance(yk_context *yk, bool overflowed) {
    loss_scaling *s = &yk->training.scaling;
    if (s->scale == 0) {
        return;
    }
    if (overflowed && s->scale == LOSS_SCALE_MIN && !s->floor_reported) {
        s->floor_reported = true;
        context_notice(yk, "gradients are not finite even at the lowest loss scale, so updates are "
                           "being skipped; check the data and the learning rate, or train in bf16");
    }
    if (overflowed || ++s->good_steps >= s->growth_steps) {
        s->scale =
            overflowed ? MAX(s->scale / 2, LOSS_SCALE_MIN) : MIN(s->scale * 2, LOSS_SCALE_MAX);
        s->good_steps = 0;
    }
}
