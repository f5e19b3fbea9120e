/* Judges the differences between a step on all devices and on one.
 *
 * A deep network amplifies 16-bit rounding until it can hide a fault or look like one. So where a
 * 16-bit step is outside f32's tolerances, the step is repeated in f32. That must meet them, and it
 * shows how far rounding moves each result, which the 16-bit step is then allowed on top. */
#include "base/options.h"
#include "inspect/distances.h"
#include "runtime/inspection.h"
#include "runtime/parts.h"
#include "runtime/step.h"

#include <math.h>
#include <stdlib.h>

/* Two runs that round independently are 1.4 times as far from each other as from the exact one. */
#define ALLOWANCE_FOR_ROUNDING 3

/* With fewer elements, a result may by chance be far nearer to f32's than its rounding suggests. */
#define TELLING_ELEMENTS 64

/* Each array has an element for each probe. */
typedef struct verification {
    yk_context *yk;
    yk_verify_options options;
    probe_list probes;
    distance *own;      /* all devices from one, in the run's precision; then the verdicts */
    distance *rounding; /* one device in that precision, from the same device in f32 */
    distance *in_f32;   /* all devices from one */
} verification;

/* The caller's tolerance for a result, or a negative number. */
static double given_tolerance(const verification *v, const distance *d) {
    return option_number(
        d->follows_backward ? v->options.gradient_tolerance : v->options.value_tolerance, -1);
}

/* The tolerance may be zero. */
static double severity(double difference, double tolerance) {
    return difference > 0 ? difference / tolerance : 0;
}

static yk_status run_alone(verification *v) {
    yk_failure *error = context_failure(v->yk);
    yk_status status = probes_run_alone(v->yk, &v->probes, error);
    return status == YK_OK
               ? YK_OK
               : FAIL(error, status, "cannot run the step on one device, to verify it: %s",
                      error->message);
}

static bool needs_f32(const verification *v) {
    bool rounds =
        graph_of(v->yk)->precision != YK_F32 || context_machine(v->yk)->gradient_type != YK_F32;
    for (const distance *d = v->own; rounds && d < v->own + v->probes.count; d++) {
        if (given_tolerance(v, d) < 0 && (d->overflowed || d->difference > d->tolerance)) {
            return true;
        }
    }
    return false;
}

static yk_status measure_in_f32(verification *v) {
    for (probe *p = v->probes.items; p < v->probes.items + v->probes.count; p++) {
        float *rounded = p->alone;
        p->alone = p->together;
        p->together = rounded;
    }
    TRY(run_alone(v));
    distances_measure(v->yk, &v->probes, v->rounding);
    TRY(probes_run_together(v->yk, &v->probes, true, context_failure(v->yk)));
    distances_measure(v->yk, &v->probes, v->in_f32);
    return YK_OK;
}

static yk_status repeat_in_f32(verification *v) {
    yk_context *yk = v->yk;
    yk_dtype values = graph_of(yk)->precision;
    yk_dtype exchange = context_machine(yk)->gradient_type;
    probes_set_precision(yk, YK_F32, YK_F32);
    yk_status status = measure_in_f32(v);
    probes_set_precision(yk, values, exchange);
    return status == YK_OK ? YK_OK
                           : FAIL(context_failure(yk), status,
                                  "the step must be repeated in f32, to tell a fault from 16-bit "
                                  "rounding: %s",
                                  yk_error(yk));
}

/* How far 16 bits move a result, on the scale of its own difference; infinite if that cannot be
 * told. */
static double rounding_of(const verification *v, int index) {
    const distance *own = &v->own[index];
    /* Terms that cancel in f32 do not once they have travelled in bf16. */
    bool cancels = own->follows_backward && own->is_nearly_zero;
    if (own->overflowed || (cancels && context_machine(v->yk)->gradient_type != YK_F32)) {
        return INFINITY;
    }
    const distance *found = &v->rounding[index];
    double rounding = found->difference * (own->scale > 0 ? found->scale / own->scale : 1);
    for (int i = 0; v->probes.items[index].count < TELLING_ELEMENTS && i < v->probes.count; i++) {
        const distance *other = &v->rounding[i];
        if (other->follows_backward == own->follows_backward && !other->is_nearly_zero) {
            rounding = fmax(rounding, other->difference);
        }
    }
    return rounding;
}

/* Each result's verdict is the worse of its two comparisons. */
static void weigh_in_f32(verification *v) {
    for (int i = 0; i < v->probes.count; i++) {
        distance *own = &v->own[i];
        const distance *exact = &v->in_f32[i];
        if (given_tolerance(v, own) >= 0) {
            continue;
        }
        own->tolerance += ALLOWANCE_FOR_ROUNDING * rounding_of(v, i);
        if (isinf(own->tolerance) || severity(exact->difference, exact->tolerance) >=
                                         severity(own->difference, own->tolerance)) {
            *own = *exact;
        }
    }
}

static bool has_overflow(const verification *v) {
    for (int i = 0; i < v->probes.count; i++) {
        if (v->own[i].overflowed) {
            return true;
        }
    }
    return false;
}

static yk_status measure(verification *v) {
    yk_context *yk = v->yk;
    TRY(probes_run_together(yk, &v->probes, false, context_failure(yk)));
    TRY(run_alone(v));
    distances_measure(yk, &v->probes, v->own);
    bool overflowed = has_overflow(v);
    if (needs_f32(v)) {
        TRY(repeat_in_f32(v));
        weigh_in_f32(v);
    }
    if (overflowed) {
        context_notice(
            yk, "the gradients overflow at the loss scale %g, so in this step they are %s",
            yk_loss_scale(yk), has_overflow(v) ? "not verified" : "verified only in f32");
    }
    return YK_OK;
}

static char *name_of(yk_context *yk, const probe *p) {
    text name = {0};
    if (p->owner) {
        text_add(&name, "%s", p->owner->info.name);
    } else {
        text_add(&name, "%d (%s)", p->fetch + 1, graph_node(graph_of(yk), p->source)->op->name);
    }
    return name.data;
}

static int worst_first(const void *a, const void *b) {
    const yk_difference *first = a;
    const yk_difference *second = b;
    double one = severity(first->difference, first->tolerance);
    double other = severity(second->difference, second->tolerance);
    return (one < other) - (one > other);
}

static yk_status list_differences(const verification *v) {
    static const char *const kinds[] = {
        [PROBE_GRADIENT] = "gradient", [PROBE_BUFFER] = "buffer", [PROBE_FETCH] = "fetch"};
    inspection *seen = inspection_of(v->yk);
    for (int i = 0; i < v->probes.count; i++) {
        const probe *p = &v->probes.items[i];
        const distance *d = &v->own[i];
        if (d->overflowed) {
            continue;
        }
        double given = given_tolerance(v, d);
        char *name = name_of(v->yk, p);
        yk_difference found = {kinds[p->kind], name, d->difference,
                               given >= 0 ? given : d->tolerance};
        if (!name || !LIST_TRY_ADD(seen->differences, found)) {
            free(name);
            return FAIL_HOST_MEMORY(context_failure(v->yk));
        }
    }
    if (seen->differences.count > 0) {
        qsort(seen->differences.items, (size_t)seen->differences.count, sizeof(yk_difference),
              worst_first);
    }
    return YK_OK;
}

static yk_status judge(yk_context *yk) {
    const inspection *seen = inspection_of(yk);
    int failed = 0;
    for (int i = 0; i < seen->differences.count; i++) {
        failed += seen->differences.items[i].difference > seen->differences.items[i].tolerance;
    }
    if (failed == 0) {
        return YK_OK;
    }
    const yk_difference *worst = seen->differences.items;
    return FAIL(
        context_failure(yk), YK_ERROR_DEVICE,
        "these devices disagree with one device on %d of %d results: the worst, %s %s, "
        "differs by %.2g, and the tolerance is %.2g; try the devices in pairs to find a faulty one",
        failed, seen->differences.count, worst->kind, worst->name, worst->difference,
        worst->tolerance);
}

static yk_status compare(verification *v) {
    yk_context *yk = v->yk;
    TRY(probes_collect(yk, &v->probes, context_failure(yk)));
    size_t count = (size_t)v->probes.count;
    if (count == 0) {
        return FAIL(context_failure(yk), YK_ERROR_ARGUMENT,
                    "yk_verify: the step has no gradient, new buffer or fetch to compare; call it "
                    "just before yk_step_end");
    }
    if (context_machine(yk)->device_count == 1) {
        const char *id = yk_device_at(yk, 0)->id;
        context_notice(yk,
                       "verifying compared nothing, since there is only one device; to compare two "
                       "logical ones, name the devices %s,%s",
                       id, id);
        return YK_OK;
    }
    v->own = calloc(3 * count, sizeof *v->own);
    if (!v->own) {
        return FAIL_HOST_MEMORY(context_failure(yk));
    }
    v->rounding = v->own + count;
    v->in_f32 = v->rounding + count;
    TRY(measure(v));
    TRY(list_differences(v));
    return judge(yk);
}

yk_status yk_verify(yk_context *yk, const yk_verify_options *options) {
    if (!yk) {
        return YK_ERROR_ARGUMENT;
    }
    inspection_forget_differences(inspection_of(yk));
    yk_verify_options chosen;
    OPTIONS_READ(chosen, options);
    double gradient_tolerance = option_number(chosen.gradient_tolerance, 0);
    double value_tolerance = option_number(chosen.value_tolerance, 0);
    if (!(gradient_tolerance >= 0 && value_tolerance >= 0)) {
        return FAIL(context_failure(yk), YK_ERROR_ARGUMENT,
                    "%s: the tolerances %g and %g must be 0 or more", __func__, gradient_tolerance,
                    value_tolerance);
    }
    TRY(step_preview(yk, __func__, true));
    verification v = {yk, chosen};
    yk_status status = compare(&v);
    probes_free(yk, &v.probes);
    free(v.own);
    return status == YK_OK ? yk_replicas_check(yk) : status;
}
