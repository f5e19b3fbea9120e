/* Tests a user's op by reading values in mid-step. */
#include "base/numbers.h"
#include "base/random.h"
#include "base/shape.h"
#include "graph/handles.h"
#include "ops/custom.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <yoke/yoke.h>

#define CALL "yk_custom_check"
#define MAX_ELEMENTS 65536
#define MAX_PROBES 48
#define NUDGE 0x1p-7F

/* Each array has room for any tensor. */
typedef struct trial {
    const yk_custom_op *op;
    graph *graph;
    size_t count;
    yk_tensor inputs[YK_MAX_CUSTOM_INPUTS];
    yk_shape shape;
    size_t elements;
    float result[MAX_ELEMENTS];
    float other[MAX_ELEMENTS];   /* a result to compare it with */
    float weights[MAX_ELEMENTS]; /* of its elements in the loss */
    float values[MAX_ELEMENTS];  /* of one input */
    float gradient[MAX_ELEMENTS];
} trial;

static size_t elements_of(yk_tensor x) {
    yk_shape shape = yk_tensor_shape(x);
    return shape.rank < 0 ? 0 : (size_t)shape_elements(shape);
}

static bool read_floats(yk_tensor x, float *values) {
    return yk_read(yk_cast(x, YK_F32), values, elements_of(x) * sizeof *values) == YK_OK;
}

static float largest_of(const float *values, size_t count) {
    float largest = 0;
    for (size_t i = 0; i < count; i++) {
        largest = isfinite(values[i]) ? fmaxf(largest, fabsf(values[i])) : largest;
    }
    return largest;
}

static phrase position_phrase(yk_shape shape, size_t element) {
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        size_t extent = (size_t)shape.dims[axis];
        shape.dims[axis] = (int64_t)(element % extent);
        element /= extent;
    }
    return shape_phrase(shape);
}

static yk_tensor apply(const trial *t, const custom_form *form) {
    return custom_apply(CALL, form, t->count, t->inputs, t->shape);
}

static graph *accuser(const trial *t) {
    t->graph->call = CALL;
    return t->graph;
}

static bool check_cuts(trial *t) {
    bool read = read_floats(apply(t, &t->op->declared), t->result) &&
                read_floats(apply(t, &t->op->whole), t->other);
    float slack = 1e-5F * largest_of(t->other, t->elements);
    for (size_t i = 0; read && i < t->elements && !graph_failed(t->graph); i++) {
        if (!isfinite(t->other[i])) {
            graph_refuse(accuser(t),
                         "element %s of \"%s\" is %g; check that the inputs suit the op, and that "
                         "its loops end within %d trips",
                         position_phrase(t->shape, i).text, t->op->name, t->other[i],
                         CUSTOM_MAX_TRIPS);
        } else if (!(fabsf(t->result[i] - t->other[i]) <= slack)) {
            graph_refuse(accuser(t),
                         "element %s of \"%s\" is %g when whole and %g when split; an axis along "
                         "which the source loads other positions than its own must be a dot",
                         position_phrase(t->shape, i).text, t->op->name, t->other[i], t->result[i]);
        }
    }
    return !graph_failed(t->graph);
}

static void replace_input(trial *t, size_t input) {
    t->inputs[input] =
        yk_input(t->op->context, t->values, YK_F32, yk_tensor_shape(t->inputs[input]));
}

/* The loss's slope as one value moves. Adds to `doubt` what rounding may have contributed. */
static double slope_at(trial *t, size_t input, size_t element, float offset, double *doubt) {
    float original = t->values[element];
    t->values[element] += offset;
    double moved = (double)t->values[element] - original;
    replace_input(t, input);
    t->values[element] = original;
    double change = 0;
    bool read = read_floats(apply(t, &t->op->declared), t->other);
    for (size_t i = 0; read && i < t->elements; i++) {
        if (isfinite(t->other[i]) && t->other[i] != t->result[i]) {
            *doubt += 2 * FLT_EPSILON * fabs((double)t->result[i] * t->weights[i] / moved);
        }
        change += ((double)t->other[i] - t->result[i]) * t->weights[i];
    }
    return change / moved;
}

/* A gradient lies between the slopes to its left and to its right, even beside a kink. */
static void check_element(trial *t, size_t input, size_t element, size_t count) {
    float typical = largest_of(t->values, count) / 8;
    float nudge = NUDGE * (typical > 0 ? fmaxf(fabsf(t->values[element]), typical) : 1);
    double slack = 1e-3 * largest_of(t->gradient, count);
    double left = slope_at(t, input, element, -nudge, &slack);
    double right = slope_at(t, input, element, nudge, &slack);
    slack += 1e-2 * fmin(fabs(left), fabs(right));
    float given = t->gradient[element];
    if (!(given >= fmin(left, right) - slack && given <= fmax(left, right) + slack)) {
        phrase position = position_phrase(yk_tensor_shape(t->inputs[input]), element);
        graph_refuse(
            accuser(t),
            "the gradient of \"%s\" for input %zu at %s is %g, but finite differences give "
            "%g and %g",
            t->op->name, input, position.text, given, left, right);
    }
}

/* All of a few elements; of more, the first, the last and others at random. */
static size_t probed_element(size_t probe, size_t count) {
    if (count <= MAX_PROBES) {
        return probe;
    }
    return probe < 2 ? probe * (count - 1) : (size_t)(random_bits(0, probe) % count);
}

static void check_gradient(trial *t, size_t input) {
    yk_tensor given = t->inputs[input];
    size_t count = elements_of(given);
    if (!read_floats(given, t->values)) {
        return;
    }
    replace_input(t, input);
    yk_tensor weights = yk_input(t->op->context, t->weights, YK_F32, t->shape);
    yk_tensor loss = yk_sum(yk_multiply(apply(t, &t->op->declared), weights), YK_ALL_AXES);
    read_floats(yk_differentiate(loss, t->inputs[input]), t->gradient);
    for (size_t probe = 0; probe < MIN(count, MAX_PROBES) && !graph_failed(t->graph); probe++) {
        check_element(t, input, probed_element(probe, count), count);
    }
    t->inputs[input] = given;
}

static void run(trial *t, const yk_tensor *inputs) {
    t->elements = (size_t)shape_elements(t->shape);
    size_t most = t->elements;
    for (size_t i = 0; i < t->count; i++) {
        t->inputs[i] = inputs[i];
        most = MAX(most, elements_of(inputs[i]));
    }
    if (most > MAX_ELEMENTS) {
        graph_refuse(accuser(t), "a tensor of \"%s\" has %zu elements; check it on at most %d",
                     t->op->name, most, MAX_ELEMENTS);
        return;
    }
    for (size_t i = 0; i < t->elements; i++) {
        t->weights[i] = 2 * random_uniform(1, i) - 1;
    }
    bool go_on = check_cuts(t) && t->op->gradient;
    for (size_t i = 0; go_on && i < t->count && !graph_failed(t->graph); i++) {
        if (custom_has_gradient(t->op, (int)i, yk_tensor_type(inputs[i]))) {
            check_gradient(t, i);
        }
    }
}

yk_status yk_custom_check(const yk_custom_op *custom, const yk_tensor *inputs, size_t count,
                          yk_shape shape) {
    if (!custom) {
        yk_refuse(inputs && count > 0 ? inputs[0].context : NULL, CALL ": the op is NULL");
        return YK_ERROR_ARGUMENT;
    }
    graph *g = graph_of(custom->context);
    custom_apply(CALL, &custom->declared, count, inputs, shape); /* checks the arguments */
    trial *t = graph_failed(g) ? NULL : calloc(1, sizeof *t);
    if (t) {
        t->op = custom;
        t->graph = g;
        t->count = count;
        t->shape = shape;
        run(t, inputs);
    } else {
        graph_fail_memory(g);
    }
    free(t);
    return g->failure.status;
}
