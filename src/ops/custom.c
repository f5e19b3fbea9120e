#include "ops/custom.h"

#include "base/numbers.h"
#include "base/options.h"
#include "base/shape.h"
#include "kernels/custom.h"
#include "ops/build.h"
#include "ops/op_kernel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SMALL_LETTERS "abcdefghijklmnopqrstuvwxyz"

static const custom_form *form_of(const node *n) {
    return (const custom_form *)n->op;
}

static custom_input describe_input(const op_piece *piece, int index) {
    const custom_form *form = form_of(piece->node);
    const char *result = form->letters[piece->node->input_count];
    custom_input input = {{(int32_t)piece->inputs[index].rank}};
    for (int axis = 0; axis < input.shape.rank; axis++) {
        char letter = form->letters[index][axis];
        int follows = letter == '.' ? CUSTOM_WHOLE : (int)(strchr(result, letter) - result);
        input.follows[axis] = follows;
        input.shape.dims[axis] = follows == CUSTOM_WHOLE ? piece->inputs[index].extent[axis]
                                                         : piece->node->dims[follows];
    }
    return input;
}

/* A source with loops is taken to load all that an element may load. */
static double work(const op_piece *piece) {
    const custom_form *form = form_of(piece->node);
    double loads = 0;
    for (int i = 0; form->owner->has_loops && i < piece->node->input_count; i++) {
        double reach = 1;
        for (int axis = 0; axis < piece->inputs[i].rank; axis++) {
            reach *= form->letters[i][axis] == '.' ? (double)piece->inputs[i].extent[axis] : 1;
        }
        loads += MIN(reach, CUSTOM_MAX_TRIPS);
    }
    return ELEMENT_WORK * (double)box_elements(&piece->output) * MAX(loads, 1);
}

static bool build_launch(const kernel_target *target, const op_piece *piece, const view *operands,
                         const fused *result, launch *built) {
    const node *n = piece->node;
    custom_problem problem = {form_of(n)->owner->body, n->input_count, .shape = node_shape(n)};
    for (int i = 0; i < n->input_count; i++) {
        problem.inputs[i] = describe_input(piece, i);
    }
    for (int axis = 0; axis < n->rank; axis++) {
        problem.start[axis] = (uint32_t)piece->output.start[axis];
    }
    return custom_launch(target, &problem, operands, result, built);
}

static const op_kernel kernel = {.work = work, .launch = build_launch};

bool custom_has_gradient(const yk_custom_op *custom, int input, yk_dtype type) {
    return type != YK_I32 && !(custom->constant_inputs >> input & 1);
}

/* A node as the user knows it. A copy stands for a parameter that the step has updated since. */
static yk_tensor hand_out(graph *g, int id, int rank) {
    if (graph_record(g, id)->updated) {
        id = build_expand(g, id, graph_shape(g, id));
    }
    return call_result(g, rank == 0 ? build_reshape(g, id, YK_SCALAR_SHAPE) : id);
}

static int take_gradient(graph *g, const char *call, const yk_custom_op *custom, int index,
                         yk_tensor input, yk_tensor gradient) {
    int ids[2];
    if (!gradient.context) {
        return graph_refuse(g,
                            "the custom op \"%s\" left the gradient of input %d unset; set it, or "
                            "name the input in constant_inputs",
                            custom->name, index);
    }
    if (!call_with(call, 2, (yk_tensor[]){input, gradient}, ids)) {
        return NO_NODE;
    }
    if (!shape_equal(graph_shape(g, ids[0]), graph_shape(g, ids[1]))) {
        return graph_refuse(g,
                            "the custom op \"%s\" gave the gradient %s for input %d, which is %s",
                            custom->name, shape_phrase(graph_shape(g, ids[1])).text, index,
                            shape_phrase(graph_shape(g, ids[0])).text);
    }
    return build_cast(g, ids[1], YK_F32);
}

static void gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    const yk_custom_op *custom = form_of(n)->owner;
    if (!custom->gradient) {
        graph_refuse(g, "the custom op \"%s\" has no gradient; give it one, or detach its result",
                     custom->name);
        return;
    }
    const int *ranks = custom->signature.ranks;
    int count = n->input_count;
    yk_tensor inputs[YK_MAX_CUSTOM_INPUTS];
    yk_tensor gradients[YK_MAX_CUSTOM_INPUTS] = {{0}};
    for (int i = 0; i < count; i++) {
        inputs[i] = hand_out(g, n->inputs[i], ranks[i]);
    }
    yk_tensor result = hand_out(g, id, ranks[count]);
    const char *call = g->call;
    custom->gradient(custom->user, inputs, result, hand_out(g, d, ranks[count]), gradients);
    g->call = call;
    if (!g->open || g->step != result.step) {
        graph_refuse(g, "the gradient of the custom op \"%s\" began or ended a step", custom->name);
    }
    for (int i = 0; i < count && !graph_failed(g); i++) {
        if (custom_has_gradient(custom, i, graph_node(g, n->inputs[i])->type)) {
            int taken = take_gradient(g, call, custom, i, inputs[i], gradients[i]);
            results[i] = build_reshape(g, taken, graph_shape(g, n->inputs[i]));
        }
    }
}

/* Reads the letters of one tensor. Gives what follows them, or NULL if they are too many. */
static const char *read_letters(const char *axes, char letters[YK_MAX_RANK + 1], int *rank) {
    for (; *axes && strchr(SMALL_LETTERS ". ", *axes); axes++) {
        if (*axes != ' ' && *rank == YK_MAX_RANK) {
            return NULL;
        }
        if (*axes != ' ') {
            letters[(*rank)++] = *axes;
        }
    }
    if (*rank == 0) {
        letters[0] = '.';
    }
    return axes;
}

static yk_status check_letters(const custom_form *form, int input_count, yk_failure *failure) {
    for (int i = 0; i <= input_count; i++) {
        for (const char *letter = form->letters[i]; *letter; letter++) {
            if (*letter != '.' && strchr(letter + 1, *letter)) {
                return FAIL(failure, YK_ERROR_ARGUMENT, "one tensor has the axis %c twice",
                            *letter);
            }
            if (*letter != '.' && !strchr(form->letters[input_count], *letter)) {
                return FAIL(
                    failure, YK_ERROR_ARGUMENT,
                    "the result lacks the axis %c; write a dot and loop over it, or keep it "
                    "and call yk_sum",
                    *letter);
            }
        }
    }
    return YK_OK;
}

static yk_status read_axes(const char *axes, yk_custom_op *custom, yk_failure *failure) {
    custom_signature *s = &custom->signature;
    const char *rest = axes;
    bool more = true;
    while (more && s->input_count < YK_MAX_CUSTOM_INPUTS) {
        rest =
            read_letters(rest, custom->declared.letters[s->input_count], &s->ranks[s->input_count]);
        s->input_count++;
        more = rest && *rest == ',';
        rest = more ? rest + 1 : rest;
    }
    rest = !more && rest && strncmp(rest, "->", 2) == 0
               ? read_letters(rest + 2, custom->declared.letters[s->input_count],
                              &s->ranks[s->input_count])
               : NULL;
    if (!rest || *rest) {
        return FAIL(
            failure, YK_ERROR_ARGUMENT,
            "the axes \"%.80s\" are not like \"b.,.->bt\": up to %d inputs, an arrow and the "
            "result, each of up to %d small letters and dots",
            axes, YK_MAX_CUSTOM_INPUTS, YK_MAX_RANK);
    }
    if (custom->constant_inputs >> s->input_count) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "constant_inputs has a bit beyond the %d inputs",
                    s->input_count);
    }
    return check_letters(&custom->declared, s->input_count, failure);
}

static void finish_form(custom_form *form, const yk_custom_op *custom) {
    int count = custom->signature.input_count;
    char *end = form->axes;
    for (int i = 0; i <= count; i++) {
        end = stpcpy(stpcpy(end, i == count ? "->" : i > 0 ? "," : ""), form->letters[i]);
    }
    form->owner = custom;
    form->op =
        (op){custom->name, OP_KERNEL, .axes = form->axes, .kernel = &kernel, .gradient = gradient};
}

/* Moves a described op to its lasting place. */
static yk_custom_op *settle(graph *g, const yk_custom_op *described, const text *body) {
    yk_custom_op *custom = malloc(sizeof *custom + body->length + 1);
    if (!custom || !LIST_TRY_ADD(g->custom_ops, (void *)custom)) {
        free(custom);
        return NULL;
    }
    *custom = *described;
    memcpy(custom->body, text_string(body), body->length + 1);
    for (int i = 0; i <= custom->signature.input_count; i++) {
        memset(custom->whole.letters[i], '.', strlen(custom->declared.letters[i]));
    }
    finish_form(&custom->declared, custom);
    finish_form(&custom->whole, custom);
    return custom;
}

static bool is_same(const yk_custom_op *custom, const yk_custom_op *described, const text *body) {
    bool same = strcmp(custom->name, described->name) == 0 &&
                custom->gradient == described->gradient && custom->user == described->user &&
                custom->constant_inputs == described->constant_inputs &&
                custom->signature.input_count == described->signature.input_count;
    for (int i = 0; same && i <= custom->signature.input_count; i++) {
        same = strcmp(custom->declared.letters[i], described->declared.letters[i]) == 0;
    }
    return same && strcmp(custom->body, text_string(body)) == 0;
}

/* A program that creates its op in every step would otherwise leak an op and a plan each time. */
static yk_custom_op *find_or_settle(graph *g, const yk_custom_op *described, const text *body) {
    for (int i = 0; i < g->custom_ops.count; i++) {
        if (is_same(g->custom_ops.items[i], described, body)) {
            return g->custom_ops.items[i];
        }
    }
    return settle(g, described, body);
}

static bool is_name(const char *name) {
    size_t length = name ? strspn(name, SMALL_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") : 0;
    return length > 0 && length < CUSTOM_MAX_NAME && !name[length];
}

static yk_status create(yk_context *yk, const yk_custom_options *o, yk_custom_op **made,
                        yk_failure *failure) {
    if (!made || !o->axes || !o->source) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s is NULL",
                    !made      ? "the place for the op"
                    : !o->axes ? "`axes`"
                               : "`source`");
    }
    if (strnlen(o->source, CUSTOM_MAX_SOURCE + 1) > CUSTOM_MAX_SOURCE) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "the source is longer than %d bytes",
                    CUSTOM_MAX_SOURCE);
    }
    yk_custom_op described = {yk, .gradient = o->gradient, .user = o->user,
                              .constant_inputs = o->constant_inputs};
    snprintf(described.name, sizeof described.name, "%s", o->name);
    text body = {0};
    yk_status status = read_axes(o->axes, &described, failure);
    if (status == YK_OK) {
        status =
            custom_translate(o->source, &described.signature, &body, &described.has_loops, failure);
    }
    if (status == YK_OK) {
        *made = find_or_settle(graph_of(yk), &described, &body);
        status = *made ? YK_OK : FAIL_HOST_MEMORY(failure);
    }
    text_free(&body);
    return status;
}

yk_status yk_custom_create(yk_context *yk, const yk_custom_options *options,
                           yk_custom_op **custom) {
    if (custom) {
        *custom = NULL;
    }
    if (!yk) {
        return YK_ERROR_ARGUMENT;
    }
    yk_custom_options o;
    OPTIONS_READ(o, options);
    yk_failure *latest = graph_of(yk)->latest;
    if (!is_name(o.name)) {
        return FAIL(latest, YK_ERROR_ARGUMENT,
                    "%s: the name must have 1 to %d letters, digits and underscores", __func__,
                    CUSTOM_MAX_NAME - 1);
    }
    yk_failure failure;
    yk_status status = create(yk, &o, custom, &failure);
    if (status != YK_OK) {
        failure_set(latest, status, "%s \"%s\": %s", __func__, o.name, failure.message);
    }
    return status;
}

static bool fits_axes(const yk_custom_op *custom, int index, yk_shape shape, yk_shape result) {
    const char *result_letters = custom->declared.letters[custom->signature.input_count];
    bool fits = shape.rank == custom->signature.ranks[index];
    for (int axis = 0; fits && axis < shape.rank; axis++) {
        char letter = custom->declared.letters[index][axis];
        fits = shape.dims[axis] <= INT32_MAX &&
               (letter == '.' ||
                shape.dims[axis] == result.dims[strchr(result_letters, letter) - result_letters]);
    }
    return fits;
}

static bool check_shapes(graph *g, const yk_custom_op *custom, const int *ids, yk_shape result) {
    int count = custom->signature.input_count;
    for (int i = count; i >= 0 && !graph_failed(g); i--) {
        yk_shape shape = i == count ? result : graph_shape(g, ids[i]);
        if (!shape_valid(shape) || !fits_axes(custom, i, shape, result)) {
            graph_refuse(g,
                         "%s%s does not fit the axes \"%s\" of \"%s\", with the result %s and each "
                         "extent below 2^31",
                         i == count ? "the shape " : phrase_format("input %d ", i).text,
                         shape_phrase(shape).text,
                         custom->signature.ranks[i] ? custom->declared.letters[i] : "",
                         custom->name, shape_phrase(result).text);
        }
    }
    return !graph_failed(g);
}

static yk_shape at_least_one_axis(yk_shape shape) {
    return shape.rank > 0 ? shape : YK_SHAPE(1);
}

yk_tensor custom_apply(const char *call, const custom_form *form, size_t count,
                       const yk_tensor *inputs, yk_shape shape) {
    const yk_custom_op *custom = form->owner;
    graph *g = call_begin(custom->context, call);
    if (g && (!inputs || count != (size_t)custom->signature.input_count)) {
        graph_refuse(g, "\"%s\" takes %d inputs, not %zu", custom->name,
                     custom->signature.input_count, inputs ? count : 0);
    }
    for (size_t i = 0; g && inputs && !graph_failed(g) && i < count; i++) {
        if (inputs[i].context != custom->context) {
            graph_refuse(g, "input %zu of \"%s\" %s", i, custom->name,
                         inputs[i].context ? "belongs to another context" : "is absent");
        }
    }
    node_spec spec = {&form->op, YK_F32, at_least_one_axis(shape)};
    if (!g || graph_failed(g) || !call_with(call, (int)count, inputs, spec.inputs) ||
        !check_shapes(g, custom, spec.inputs, shape)) {
        return (yk_tensor){custom->context};
    }
    for (size_t i = 0; i < count; i++) {
        int id = spec.inputs[i];
        spec.inputs[i] = build_reshape(g, id, at_least_one_axis(graph_shape(g, id)));
    }
    return call_result(g, build_reshape(g, graph_add(g, spec), shape));
}

yk_tensor yk_custom(const yk_custom_op *custom, const yk_tensor *inputs, size_t count,
                    yk_shape shape) {
    if (!custom) {
        return yk_refuse(inputs && count > 0 ? inputs[0].context : NULL,
                         "yk_custom: the op is NULL");
    }
    return custom_apply(__func__, &custom->declared, count, inputs, shape);
}
