#include "kernels/custom.h"

#include "base/numbers.h"
#include "kernels/generate.h"
#include "kernels/map.h"

static void define_position(builder *b, const custom_problem *problem, const fused *result) {
    text *out = &b->functions;
    text_add(out, "#define LOCATE(index) uint rest%d = index;", problem->shape.rank);
    for (int axis = problem->shape.rank - 1; axis >= 0; axis--) {
        phrase rest = phrase_format("rest%d", axis + 1);
        uint32_t extent = result->extent[1 + axis];
        text_add(out, " uint near%d = %s;", axis, rest.text);
        if (axis > 0) {
            text_add(out, " uint rest%d = %s;", axis, builder_quotient(b, rest.text, extent).text);
            text_add(out, " near%d -= rest%d * %s;", axis, axis, builder_pass(b, extent).text);
        }
        text_add(out, " int at%d = TO_INT(near%d + %s);", axis, axis,
                 builder_pass(b, problem->start[axis]).text);
    }
    text_add(out, "\n");
}

static void define_extents(builder *b, const char *tensor, yk_shape shape) {
    for (int axis = 0; axis < shape.rank; axis++) {
        builder_argument(b, phrase_format("%s_EXTENT%d", tensor, axis).text,
                         (uint32_t)shape.dims[axis]);
    }
}

/* A macro has one parameter for a position even if the input has no axes. */
static void add_parameters(text *out, int rank) {
    for (int axis = 0; axis < MAX(rank, 1); axis++) {
        text_add(out, "%sp%d", axis ? ", " : "", axis);
    }
    text_add(out, ") ");
}

static void define_place(builder *b, const char *name, const custom_input *input,
                         const view *operand) {
    text *out = &b->functions;
    text_add(out, "#define PLACE_%s(", name);
    add_parameters(out, input->shape.rank);
    text_add(out, "(0u");
    for (int axis = 0; axis < input->shape.rank; axis++) {
        phrase position = input->follows[axis] == CUSTOM_WHOLE
                              ? phrase_format("TO_UINT(p%d)", axis)
                              : phrase_format("near%d", input->follows[axis]);
        text_add(out, " + %s * %s", position.text, builder_pass(b, operand->stride[axis]).text);
    }
    text_add(out, ")\n");
}

/* Along an axis that may be cut, any position but the element's own gives NaN, even where this
 * piece happens to hold it: the result must not depend on the cuts. */
static void define_read(text *out, const char *name, const custom_input *input) {
    int rank = input->shape.rank;
    text_add(out, "#define READ_%s(", name);
    add_parameters(out, rank);
    text_add(out, "(");
    for (int axis = 0; axis < rank; axis++) {
        text_add(out, "TO_UINT(p%d) >= %s_EXTENT%d ? 0.0f : ", axis, name, axis);
    }
    for (int axis = 0; axis < rank; axis++) {
        if (input->follows[axis] != CUSTOM_WHOLE) {
            text_add(out, "p%d != at%d ? NOT_A_NUMBER : ", axis, input->follows[axis]);
        }
    }
    text_add(out, "load_%s(PLACE_%s(", name, name);
    add_parameters(out, rank);
    text_add(out, "))\n");
}

/* Casts the float x that was read at a position. A large one may be a rounded i32, which is then
 * certain to lie in this piece, and is loaded again. */
static void define_cast(text *out, const char *name, int rank, yk_dtype type) {
    text_add(out, "#define INT_OF_%s(x, ", name);
    add_parameters(out, rank);
    if (type != YK_I32) {
        text_add(out, "int_of(x)\n");
        return;
    }
    text_add(out,
             "(is_nan(x) || fabs(x) < 16777216.0f ? int_of(x) : "
             "LOAD_I32(BUFFER_%s, OFFSET_%s + PLACE_%s(",
             name, name, name);
    add_parameters(out, rank);
    text_add(out, "))\n");
}

static void define_load(builder *b, int index, const custom_input *input, const view *operand) {
    phrase name = phrase_format("INPUT%d", index);
    builder_input(b, name.text, operand, false);
    define_extents(b, name.text, input->shape);
    define_place(b, name.text, input, operand);
    define_read(&b->functions, name.text, input);
    define_cast(&b->functions, name.text, input->shape.rank, operand->type);
}

bool custom_launch(const kernel_target *target, const custom_problem *problem, const view *operands,
                   const fused *result, launch *built) {
    static const int coordinate_of[KERNEL_MAX_AXES] = {0, 1, 1, 1, 1, 1, 1, 1};
    uint32_t count = (uint32_t)fused_elements(result);
    uint32_t group_size = map_group_size(target);

    builder b;
    builder_begin(&b, target);
    builder_argument(&b, "COUNT", count);
    builder_switch(&b, "LOOPS_ARE_LIMITED", target->max_loop_trips != UINT32_MAX);
    builder_argument(&b, "PROBE_TRIPS", 2);
    define_position(&b, problem, result);
    define_extents(&b, "RESULT", problem->shape);
    for (int i = 0; i < problem->input_count; i++) {
        define_load(&b, i, &problem->inputs[i], &operands[i]);
    }
    text_add(&b.functions, "#define BODY %s\n", problem->body);
    generate_finish(&b, result, coordinate_of, 2, false);
    return builder_end(&b, "custom", group_size, DIVIDE_UP(count, group_size), built);
}
