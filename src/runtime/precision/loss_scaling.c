#include "runtime/precision/loss_scaling.h"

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
    TRY(pending_settle(yk, &yk->error));
    yk->training.scaling = (loss_scaling){
        .scale = o.off ? 0 : scale,
        .growth_steps = o.growth_steps ? o.growth_steps : DEFAULT_GROWTH_STEPS,
    };
    loss_scaling_aim_kernels(yk);
    return YK_OK;
}

static double lowered(double scale) {
    return MAX(scale / 2, LOSS_SCALE_MIN);
}

double yk_loss_scale(const yk_context *yk) {
    if (!yk || yk->training.scaling.scale == 0) {
        return 1;
    }
    uint32_t verdict = pending_peek(yk, UINT32_MAX);
    double earlier = yk->pending.earlier_scaling.scale;
    return verdict == 0                ? yk->training.scaling.scale
           : verdict & VERDICT_REFUSED ? earlier
                                       : lowered(earlier);
}

static int multiply(yk_context *yk, int id, bool by_inverse) {
    graph *g = &yk->graph;
    double usual = yk->training.scaling.scale;
    if (usual == 0 || id == NO_NODE) {
        return id;
    }
    double after_overflow = lowered(yk->pending.earlier_scaling.scale);
    int factor = graph_scalar_unless(g, by_inverse ? 1 / usual : usual,
                                     pending_doubts(yk) & ~VERDICT_REFUSED,
                                     by_inverse ? 1 / after_overflow : after_overflow);
    return FORMULA(g, &op_multiply, id, factor);
}

int loss_scaling_apply(yk_context *yk, int id) {
    return multiply(yk, id, false);
}

yk_tensor yk_loss_scale_tensor(yk_context *yk) {
    graph *g = call_begin(yk, __func__);
    return g ? call_result(g, loss_scaling_apply(yk, graph_scalar(g, 1))) : (yk_tensor){yk};
}

int loss_scaling_remove(yk_context *yk, int id) {
    return multiply(yk, id, true);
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
        s->scale = overflowed ? lowered(s->scale) : MIN(s->scale * 2, LOSS_SCALE_MAX);
        s->good_steps = 0;
    }
}
