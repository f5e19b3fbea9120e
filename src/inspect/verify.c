/* Judges the differences between a step on all devices and on one. */
#include "base/numbers.h"
#include "base/options.h"
#include "inspect/probes.h"

#include <math.h>
#include <stdlib.h>

/* Rounding can flip a ReLU or a maximum, which turns a gradient and hardly changes its length. A
 * fault that scales or drops a part does change that. So a gradient's tolerance grows with the part
 * of its difference that is at right angles to it, up to a limit. */
#define LEAST_GRADIENT_TOLERANCE 0.03
#define ALLOWANCE_FOR_TURNING 1.25

typedef struct limits {
    double gradient;
    double value;
} limits;

static const limits in_32_bits = {0.08, 0.001};
static const limits in_16_bits = {0.75, 0.03};

/* A result that is zero by its mathematics, like the gradient of a bias before a batch norm, is all
 * rounding. So a root mean square counts as at least this, or for a gradient, this much of the
 * largest gradient's. */
#define SMALLEST_SCALE 0.001

static double reference_scale(const probe *p) {
    double sum = 0;
    for (size_t i = 0; i < p->count; i++) {
        sum += isfinite(p->alone[i]) ? (double)p->alone[i] * p->alone[i] : 0;
    }
    return sqrt(sum / (double)p->count);
}

/* Relative to the one-device result. */
typedef struct distance {
    double whole;
    double sideways;
} distance;

/* Elements that are not finite either way agree. */
static distance measure_distance(const probe *p, double smallest_scale) {
    double squares = 0;
    double product = 0;
    for (size_t i = 0; i < p->count; i++) {
        if (!isfinite(p->together[i]) != !isfinite(p->alone[i])) {
            return (distance){INFINITY};
        }
        if (isfinite(p->alone[i])) {
            double difference = (double)p->together[i] - p->alone[i];
            squares += difference * difference / (double)p->count;
            product += difference * p->alone[i] / (double)p->count;
        }
    }
    if (squares == 0) {
        return (distance){0};
    }
    double scale = reference_scale(p);
    double along = scale > 0 ? product / scale : 0;
    scale = fmax(scale, smallest_scale);
    return (distance){sqrt(squares) / scale, sqrt(fmax(squares - along * along, 0)) / scale};
}

static bool keeps_32_bits(const yk_context *yk) {
    return yk->graph.precision == YK_F32 && yk->machine.gradient_type == YK_F32;
}

static double choose_tolerance(const yk_context *yk, const yk_verify_options *options,
                               bool after_backward, distance apart) {
    limits usual = keeps_32_bits(yk) ? in_32_bits : in_16_bits;
    if (!after_backward) {
        return option_number(options->value_tolerance, usual.value);
    }
    double allowed = LEAST_GRADIENT_TOLERANCE + ALLOWANCE_FOR_TURNING * apart.sideways;
    return option_number(options->gradient_tolerance, fmin(allowed, usual.gradient));
}

static int first_gradient_node(const graph *g) {
    int id = 0;
    while (id < g->count && !graph_node(g, id)->backward) {
        id++;
    }
    return id;
}

static char *name_of(const yk_context *yk, const probe *p) {
    text name = {0};
    if (p->owner) {
        text_add(&name, "%s", p->owner->info.name);
    } else {
        text_add(&name, "%d (%s)", p->fetch + 1, graph_node(&yk->graph, p->source)->op->name);
    }
    return name.data;
}

/* The tolerance may be zero. */
static double severity(const yk_difference *d) {
    return d->difference > 0 ? d->difference / d->tolerance : 0;
}

static int worst_first(const void *a, const void *b) {
    double first = severity(a);
    double second = severity(b);
    return (first < second) - (first > second);
}

/* Near its limit f16 overflows in one run and not in the other, and the update is then skipped. */
static bool has_overflowed(const yk_context *yk, const probe_list *probes) {
    bool finite = true;
    for (const probe *p = probes->items; p < probes->items + probes->count; p++) {
        for (size_t i = 0; p->kind == PROBE_GRADIENT && finite && i < p->count; i++) {
            finite = isfinite(p->together[i]) && isfinite(p->alone[i]);
        }
    }
    return !finite && yk_loss_scale(yk) > 1;
}

static yk_status measure(yk_context *yk, const probe_list *probes, const yk_verify_options *o) {
    static const char *const kinds[] = {
        [PROBE_GRADIENT] = "gradient", [PROBE_BUFFER] = "buffer", [PROBE_FETCH] = "fetch"};
    const probe *end = probes->items + probes->count;
    double largest = 0;
    for (const probe *p = probes->items; p < end; p++) {
        largest = p->kind == PROBE_GRADIENT ? fmax(largest, reference_scale(p)) : largest;
    }
    int backward = first_gradient_node(&yk->graph);
    bool overflowed = has_overflowed(yk, probes);
    if (overflowed) {
        context_notice(
            yk,
            "the gradients overflow at the loss scale %g, so they are not verified in this step",
            yk_loss_scale(yk));
    }
    inspection *seen = &yk->inspection;
    for (const probe *p = probes->items; p < end; p++) {
        bool gradient = p->kind == PROBE_GRADIENT;
        bool after_backward = gradient || p->source >= backward;
        if (after_backward && overflowed) {
            continue;
        }
        char *name = name_of(yk, p);
        distance apart = measure_distance(p, SMALLEST_SCALE * (gradient ? largest : 1));
        yk_difference found = {kinds[p->kind], name, apart.whole,
                               choose_tolerance(yk, o, after_backward, apart)};
        if (!name || !LIST_TRY_ADD(seen->differences, found)) {
            free(name);
            return FAIL_HOST_MEMORY(&yk->error);
        }
    }
    if (seen->differences.count > 0) {
        qsort(seen->differences.items, (size_t)seen->differences.count, sizeof(yk_difference),
              worst_first);
    }
    return YK_OK;
}

static yk_status judge(yk_context *yk) {
    const inspection *seen = &yk->inspection;
    int failed = 0;
    for (int i = 0; i < seen->differences.count; i++) {
        failed += seen->differences.items[i].difference > seen->differences.items[i].tolerance;
    }
    if (failed == 0) {
        return YK_OK;
    }
    const yk_difference *worst = seen->differences.items;
    return FAIL(&yk->error, YK_ERROR_DEVICE,
                "these devices disagree with one device on %d of %d results: the worst, %s %s, "
                "differs by %.2g, and the tolerance is %.2g; %s",
                failed, seen->differences.count, worst->kind, worst->name, worst->difference,
                worst->tolerance,
                keeps_32_bits(yk) ? "try the devices in pairs to find a faulty one"
                                  : "verify in f32, to tell a fault from 16-bit rounding");
}

static yk_status compare(yk_context *yk, probe_list *probes, const yk_verify_options *options) {
    TRY(probes_collect(yk, probes, &yk->error));
    if (probes->count == 0) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT,
                    "yk_verify: the step has no gradient, new buffer or fetch to compare; call it "
                    "just before yk_step_end");
    }
    TRY(probes_run_together(yk, probes, &yk->error));
    yk_status status = probes_run_alone(yk, probes, &yk->error);
    if (status != YK_OK) {
        return FAIL(&yk->error, status, "cannot run the step on one device, to verify it: %s",
                    yk->error.message);
    }
    TRY(measure(yk, probes, options));
    return judge(yk);
}

yk_status yk_verify(yk_context *yk, const yk_verify_options *options) {
    if (!yk) {
        return YK_ERROR_ARGUMENT;
    }
    inspection_forget_differences(&yk->inspection);
    yk_verify_options chosen;
    OPTIONS_READ(chosen, options);
    double gradient_tolerance = option_number(chosen.gradient_tolerance, 0);
    double value_tolerance = option_number(chosen.value_tolerance, 0);
    if (!(gradient_tolerance >= 0 && value_tolerance >= 0)) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT, "%s: the tolerances %g and %g must be 0 or more",
                    __func__, gradient_tolerance, value_tolerance);
    }
    TRY(step_preview(yk, __func__, true));
    probe_list probes = {0};
    yk_status status = compare(yk, &probes, &chosen);
    probes_free(yk, &probes);
    return status == YK_OK ? yk_replicas_check(yk) : status;
}

const yk_difference *yk_difference_at(const yk_context *yk, size_t index) {
    bool exists = yk && index < (size_t)yk->inspection.differences.count;
    return exists ? &yk->inspection.differences.items[index] : NULL;
}
