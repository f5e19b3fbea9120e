#include "inspect/distances.h"

#include "graph/graph.h"

#include <math.h>
#include <yoke/optimizer.h>

#define VALUE_TOLERANCE 0.001

/* Rounding can flip a ReLU or a maximum, which turns a gradient and hardly changes its length. A
 * fault that scales or drops a part does change that. So a gradient's tolerance grows with the part
 * of its difference that is at right angles to it, up to a limit. */
#define LEAST_GRADIENT_TOLERANCE 0.03
#define GREATEST_GRADIENT_TOLERANCE 0.08
#define ALLOWANCE_FOR_TURNING 1.25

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
typedef struct gap {
    double whole;
    double sideways;
} gap;

/* Elements that are not finite either way agree. */
static gap measure_gap(const probe *p, double smallest_scale) {
    double squares = 0;
    double product = 0;
    for (size_t i = 0; i < p->count; i++) {
        if (!isfinite(p->together[i]) != !isfinite(p->alone[i])) {
            return (gap){INFINITY};
        }
        if (isfinite(p->alone[i])) {
            double difference = (double)p->together[i] - p->alone[i];
            squares += difference * difference / (double)p->count;
            product += difference * p->alone[i] / (double)p->count;
        }
    }
    if (squares == 0) {
        return (gap){0};
    }
    double scale = reference_scale(p);
    double along = scale > 0 ? product / scale : 0;
    scale = fmax(scale, smallest_scale);
    return (gap){sqrt(squares) / scale, sqrt(fmax(squares - along * along, 0)) / scale};
}

static int first_gradient_node(const graph *g) {
    int id = 0;
    while (id < g->count && !graph_node(g, id)->backward) {
        id++;
    }
    return id;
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

static double gradient_tolerance(gap apart) {
    return fmin(LEAST_GRADIENT_TOLERANCE + ALLOWANCE_FOR_TURNING * apart.sideways,
                GREATEST_GRADIENT_TOLERANCE);
}

void distances_measure(yk_context *yk, const probe_list *probes, distance *distances) {
    double largest = 0;
    for (const probe *p = probes->items; p < probes->items + probes->count; p++) {
        largest = p->kind == PROBE_GRADIENT ? fmax(largest, reference_scale(p)) : largest;
    }
    int backward = first_gradient_node(graph_of(yk));
    bool overflowed = has_overflowed(yk, probes);
    for (int i = 0; i < probes->count; i++) {
        const probe *p = &probes->items[i];
        bool follows_backward = p->kind == PROBE_GRADIENT || p->source >= backward;
        double smallest_scale = SMALLEST_SCALE * (p->kind == PROBE_GRADIENT ? largest : 1);
        gap apart = measure_gap(p, smallest_scale);
        distances[i] = (distance){
            .difference = apart.whole,
            .tolerance = follows_backward ? gradient_tolerance(apart) : VALUE_TOLERANCE,
            .scale = fmax(reference_scale(p), smallest_scale),
            .follows_backward = follows_backward,
            .is_nearly_zero = reference_scale(p) < smallest_scale,
            .overflowed = follows_backward && overflowed,
        };
    }
}
