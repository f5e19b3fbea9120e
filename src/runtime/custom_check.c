/* Tests a user's op by reading values in mid-step. */
#include "base/differences.h"
#include "base/numbers.h"
#include "base/random.h"
#include "base/shape.h"
#include "graph/handles.h"
#include "ops/custom.h"

#include <math.h>
#include <stdlib.h>
#include <yoke/yoke.h>

#define CALL "yk_custom_check"
#define MAX_ELEMENTS 65536
#define MAX_PROBES 48
#define NUDGE 0x1p-7

/* Each array has room for any tensor. */
typedef struct trial {
    const yk_custom_op *op;
    graph *graph;
    size_t count;
    yk_tensor inputs[YK_MAX_CUSTOM_INPUTS];
    yk_shape shape;
    size_t elements;
    size_t probed; /* the input whose gradient is being checked */
    double result[MAX_ELEMENTS];
    double others[2 * MAX_ELEMENTS]; /* results to compare it with */
    double weights[MAX_ELEMENTS];    /* of its elements in the loss */
    double values[MAX_ELEMENTS];     /* of the probed input */
    double gradient[MAX_ELEMENTS];
    float floats[MAX_ELEMENTS]; /* on their way to or from the devices */
} trial;

static size_t elements_of(yk_tensor x) {
    yk_shape shape = yk_tensor_shape(x);
    return shape.rank < 0 ? 0 : (size_t)shape_elements(shape);
}

static bool read_values(trial *t, yk_tensor x, double *values) {
    size_t count = elements_of(x);
    bool read = yk_read(yk_cast(x, YK_F32), t->floats, count * sizeof *t->floats) == YK_OK;
    for (size_t i = 0; read && i < count; i++) {
        values[i] = t->floats[i];
    }
    return read;
}

static yk_tensor input_of(trial *t, const double *values, yk_shape shape) {
    for (int64_t i = 0; shape.rank >= 0 && i < shape_elements(shape); i++) {
        t->floats[i] = (float)values[i];
    }
    return yk_input(t->op->context, t->floats, YK_F32, shape);
}

static double largest_of(const double *values, size_t count) {
    double largest = 0;
    for (size_t i = 0; i < count; i++) {
        largest = isfinite(values[i]) ? fmax(largest, fabs(values[i])) : largest;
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
    bool read = read_values(t, apply(t, &t->op->declared), t->result) &&
                read_values(t, apply(t, &t->op->whole), t->others);
    double slack = 1e-5 * largest_of(t->others, t->elements);
    for (size_t i = 0; read && i < t->elements && !graph_failed(t->graph); i++) {
        if (!isfinite(t->others[i])) {
            graph_refuse(accuser(t),
                         "element %s of \"%s\" is %g; check that the inputs suit the op, and that "
                         "its loops end within %d trips",
                         position_phrase(t->shape, i).text, t->op->name, t->others[i],
                         CUSTOM_MAX_TRIPS);
        } else if (!(fabs(t->result[i] - t->others[i]) <= slack)) {
            graph_refuse(accuser(t),
                         "element %s of \"%s\" is %g when whole and %g when split; an axis along "
                         "which the source loads other positions than its own must be a dot",
                         position_phrase(t->shape, i).text, t->op->name, t->others[i],
                         t->result[i]);
        }
    }
    return !graph_failed(t->graph);
}

static void replace_probed_input(trial *t) {
    t->inputs[t->probed] = input_of(t, t->values, yk_tensor_shape(t->inputs[t->probed]));
}

/* If the read fails, the step already has its error. */
static void evaluate(void *user, double *results) {
    trial *t = user;
    replace_probed_input(t);
    read_values(t, apply(t, &t->op->declared), results);
}

static void check_element(trial *t, size_t element, size_t count) {
    double typical = largest_of(t->values, count) / 8;
    double nudge = NUDGE * (typical > 0 ? fmax(fabs(t->values[element]), typical) : 1);
    const sampled_function f = {evaluate, t, t->elements, t->weights, t->others};
    side_slopes slopes = differences_on_each_side(&f, t->result, &t->values[element], nudge);
    double slack =
        1e-3 * largest_of(t->gradient, count) + 1e-2 * fmin(fabs(slopes.left), fabs(slopes.right));
    if (!side_slopes_admit(slopes, t->gradient[element], slack)) {
        phrase position = position_phrase(yk_tensor_shape(t->inputs[t->probed]), element);
        graph_refuse(
            accuser(t),
            "the gradient of \"%s\" for input %zu at %s is %g, but finite differences give "
            "%g and %g",
            t->op->name, t->probed, position.text, t->gradient[element], slopes.left, slopes.right);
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
    if (!read_values(t, given, t->values)) {
        return;
    }
    t->probed = input;
    replace_probed_input(t);
    yk_tensor weights = input_of(t, t->weights, t->shape);
    yk_tensor loss = yk_sum(yk_multiply(apply(t, &t->op->declared), weights), YK_ALL_AXES);
    read_values(t, yk_differentiate(loss, t->inputs[input]), t->gradient);
    for (size_t probe = 0; probe < MIN(count, MAX_PROBES) && !graph_failed(t->graph); probe++) {
        check_element(t, probed_element(probe, count), count);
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
