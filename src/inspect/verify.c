/* Judges the differences between a step on all devices and on one. */
#include "base/numbers.h"
#include "base/options.h"
#include "inspect/probes.h"

#include <math.h>
#include <stdlib.h>

#define GRADIENT_TOLERANCE 0.03
#define VALUE_TOLERANCE 0.001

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

/* Elements that are not finite either way agree. */
static double relative_difference(const probe *p, double smallest_scale) {
    double sum = 0;
    for (size_t i = 0; i < p->count; i++) {
        if (!isfinite(p->together[i]) != !isfinite(p->alone[i])) {
            return INFINITY;
        }
        double difference = isfinite(p->alone[i]) ? (double)p->together[i] - p->alone[i] : 0;
        sum += difference * difference;
    }
    return sum == 0 ? 0 : sqrt(sum / (double)p->count) / fmax(reference_scale(p), smallest_scale);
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

static int worst_first(const void *a, const void *b) {
    const yk_difference *x = a;
    const yk_difference *y = b;
    double first = x->difference / x->tolerance;
    double second = y->difference / y->tolerance;
    return (first < second) - (first > second);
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
    inspection *seen = &yk->inspection;
    for (const probe *p = probes->items; p < end; p++) {
        bool gradient = p->kind == PROBE_GRADIENT;
        char *name = name_of(yk, p);
        yk_difference found = {
            kinds[p->kind], name, relative_difference(p, SMALLEST_SCALE * (gradient ? largest : 1)),
            gradient || p->source >= backward ? o->gradient_tolerance : o->value_tolerance};
        if (!name || !LIST_TRY_ADD(seen->differences, found)) {
            free(name);
            return FAIL_HOST_MEMORY(&yk->error);
        }
    }
    qsort(seen->differences.items, (size_t)seen->differences.count, sizeof(yk_difference),
          worst_first);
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
                "differs by %.2g, and the tolerance is %g; try the devices in pairs to find a "
                "faulty one",
                failed, seen->differences.count, worst->kind, worst->name, worst->difference,
                worst->tolerance);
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

static yk_status choose_tolerance(yk_context *yk, double *tolerance, double usual) {
    if (!(*tolerance >= 0)) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT, "yk_verify: the tolerance %g is not positive",
                    *tolerance);
    }
    *tolerance = option_number(*tolerance, usual);
    return YK_OK;
}

yk_status yk_verify(yk_context *yk, const yk_verify_options *options) {
    if (!yk) {
        return YK_ERROR_ARGUMENT;
    }
    inspection_forget_differences(&yk->inspection);
    yk_verify_options chosen;
    OPTIONS_READ(chosen, options);
    TRY(choose_tolerance(yk, &chosen.gradient_tolerance, GRADIENT_TOLERANCE));
    TRY(choose_tolerance(yk, &chosen.value_tolerance, VALUE_TOLERANCE));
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
