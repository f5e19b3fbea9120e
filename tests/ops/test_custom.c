/* Custom ops: their language, their errors and their check. tests/ops/test_ops.c checks their
 * values. */
#include "base/numbers.h"
#include "base/text.h"
#include "support/contexts.h"
#include "support/process.h"
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int open_two(void **state) {
    *state = open_devices(2, NULL);
    return 0;
}

static int close_two(void **state) {
    yk_close(*state);
    return 0;
}

static yk_custom_op *create(yk_context *yk, const char *axes, const char *source,
                            yk_custom_gradient *gradient, void *user) {
    yk_custom_op *op = NULL;
    const yk_custom_options options = {sizeof options, "mine", axes, source, gradient, user};
    assert_ok(yk, yk_custom_create(yk, &options, &op));
    return op;
}

static yk_tensor ramp(yk_context *yk) {
    static const float values[] = {1, 2, 3, 4, 5, 6, -1, -2, -3, 0.5F, 7, 8};
    return yk_input(yk, values, YK_F32, YK_SHAPE(4, 3));
}

static void assert_fails(yk_context *yk, const char *words) {
    assert_int_equal(yk_step_end(yk), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), words);
    yk_step_begin(yk);
}

/* The same text goes to this compiler and to the devices. */
#define AS_IN_C(expression) \
    { #expression, (float)(expression) }

static void the_language_means_what_c_does(void **state) {
    yk_context *yk = *state;
    const int seven = 7;
    const float half = 0.5F;
    const struct {
        const char *source;
        float expected;
    } cases[] = {
        {"-seven / 2 * 100 + -seven % 3 * 10 + seven % -4", -307},
        AS_IN_C(1 + 2 * seven - 8 % 3 - 3),
        AS_IN_C((int)(-5.5f * half) + (float)seven / 2),
        AS_IN_C((seven > 3 && half < 0) || !seven ? 1
                : seven != 7                      ? 2
                                                  : half),
        AS_IN_C((seven >= 7) + (seven <= 6) + (seven == 7) + .25e1 + 1.F),
        AS_IN_C(floor(-0.5) + ceil(0.5) * 3 + sqrt(seven) + exp(0.5) + log(seven)),
        AS_IN_C(pow(-0.5, 3) + sin(seven) + cos(seven) + tanh(0.5) + erf(0.5)),
        {"abs(-seven) / 2 + abs(-half) + min(seven, 3) / 2 + max(half, 0)", 5},
        {"seven / 0 + seven % 0 + (2147483647 + seven < 0) + ((int)1e30 == 2147483647)", 9},
        {"load(0, 1, 2) + load(0, -1, 0) + load(0, 0, 3) + load(0, 2147483647, -2147483647)", 6},
        {"extent(0, 0) * 100 + extent(0, 1) * 10 + (result_extent(0) > at(0))", 431},
        {"sum + main + b0 + trips", 39},
    };
    /* Its names are those of the shaders, on purpose. */
    text source = {0};
    text_add(&source,
             "\xEF\xBB\xBF"
             "const int seven = 7; float half = 0.5; // \"}\r\n"
             "int main = 1, b0 = 2, trips = 3; float sum = 0; /* } \n #error */"
             "for (int i = 0; i < 9; ++i) { int main = i; if (i == 4) break; sum += main; }"
             "while (sum < 30) if (sum < 10) sum *= 2; else { sum -= -7; }");
    float expected[COUNT_OF(cases)];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        text_add(&source, "if (at(0) == %zu) return %s;\n", i, cases[i].source);
        expected[i] = cases[i].expected;
    }
    text_add(&source, "while (1) sum++; return sum;");
    yk_custom_op *op = create(yk, "..->c", text_string(&source), NULL, NULL);
    text_free(&source);

    float found[COUNT_OF(cases) + 1];
    yk_step_begin(yk);
    yk_fetch(yk_custom(op, (yk_tensor[]){ramp(yk)}, 1, YK_SHAPE(COUNT_OF(found))), found,
             sizeof found);
    assert_ok(yk, yk_step_end(yk));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_close(cases[i].source, &found[i], &expected[i], 1, 2e-6);
    }
    assert_true(isnan(found[COUNT_OF(cases)])); /* the endless loop */
}

/* lavapipe ends loops once neighbouring elements have made 65,535 trips between them. */
static void a_loop_that_the_driver_ends_gives_no_wrong_number(void **state) {
    yk_context *yk = *state;
    const char *source = "float sum = 0; int trips = (int)load(0, 0, 0) * 40000;"
                         "if (at(0) % 2) for (int i = 0; i < trips; i++) sum += load(0, 0, 0);"
                         "else for (int i = 0; i < trips; i++) sum += load(0, 0, 1) / 2;"
                         "return sum;";
    yk_custom_op *op = create(yk, "..->.", source, NULL, NULL);
    float found[2];
    yk_step_begin(yk);
    yk_fetch(yk_custom(op, (yk_tensor[]){ramp(yk)}, 1, YK_SHAPE(2)), found, sizeof found);
    assert_ok(yk, yk_step_end(yk));
    for (size_t i = 0; i < COUNT_OF(found); i++) {
        if (found[i] != 40000 && !isnan(found[i])) {
            fail_msg("element %zu is %g", i, found[i]);
        }
    }
}

static void assert_not_created(yk_context *yk, const char *axes, const char *source,
                               const char *words) {
    yk_custom_op *op = NULL;
    const yk_custom_options options = {sizeof options, "mine", axes, source};
    assert_int_equal(yk_custom_create(yk, &options, &op), YK_ERROR_ARGUMENT);
    assert_null(op);
    assert_contains(yk_error(yk), "yk_custom_create \"mine\": ");
    assert_contains(yk_error(yk), words);
}

static void a_faulty_source_is_refused_with_its_line(void **state) {
    static const char *const cases[][2] = {
        {"float a = 1;\n/*\n*/ return a", "line 3: expected `;`, and found the end"},
        {"return 1; }\nvoid main() {", "line 1: expected a statement, and found `}`"},
        {"\n#define x\nreturn 1;", "line 2: the character `#` is not part of the language"},
        {"return b0;", "`b0` is not a variable"},
        {"return ARGUMENT(0);", "there is no function `ARGUMENT`"},
        {"float a[3];", "the character `[`"},
        {"return 1 \xE2\x88\x92 2;", "the byte 0xE2"},
        {"return 1; /* ", "the comment does not end"},
        {"if (at(0)) return 1;", "the end can be reached without a `return`"},
        {"", "the end can be reached without a `return`"},
        {"float a; return a;", "the variable's first value"},
        {"int a = 0.5; return a;", "the int `a` gets a float"},
        {"int a = 1; int a = 2; return a;", "`a` is declared twice"},
        {"const int a = 1; a++; return a;", "not const"},
        {"{ int a = 1; } return a;", "`a` is not a variable"},
        {"break;", "outside any loop"},
        {"return 1.5 % 2;", "`%` takes ints"},
        {"return 010;", "`010` is not a decimal number"},
        {"return 1e;", "`1e` is not a decimal number"},
        {"return 2147483648;", "too large"},
        {"return 1e39;", "too large"},
        {"return load(1, 0, 0);", "there is no input 1"},
        {"return load(0, 0);", "an int for each of its 2 axes"},
        {"return load(0, 0, 0, 0);", "an int for each of its 2 axes"},
        {"return load(0, 0, 0.5);", "an int for each of its 2 axes"},
        {"return at(2);", "there is no axis 2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_not_created(*state, "b.->bt", cases[i][0], cases[i][1]);
    }
    static const char *const axes[][2] = {
        {"b.", "are not like"},         {"B.->B", "are not like"},
        {"abcdefg->a", "are not like"}, {",,,,,,->", "are not like"},
        {"bk->b", "lacks the axis k"},  {"bb->b", "has the axis b twice"},
    };
    for (size_t i = 0; i < COUNT_OF(axes); i++) {
        assert_not_created(*state, axes[i][0], "return 1;", axes[i][1]);
    }
    assert_not_created(*state, "->", NULL, "`source` is NULL");
}

static void a_source_past_the_limits_is_refused(void **state) {
    static const struct {
        const char *start;
        const char *repeated;
        int count;
        const char *words;
    } cases[] = {
        {"return ", "(", 9000, "the nesting is deeper"},
        {"return ", "1?", 5000, "the nesting is deeper"},
        {"", "{", 9000, "the nesting is deeper"},
        {"", "if(1)", 3000, "the nesting is deeper"},
        {"return 1;", " ", 16384, "longer than 16384 bytes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        text source = {0};
        text_add(&source, "%s", cases[i].start);
        for (int copy = 0; copy < cases[i].count; copy++) {
            text_add(&source, "%s", cases[i].repeated);
        }
        assert_not_created(*state, "->", text_string(&source), cases[i].words);
        text_free(&source);
    }
    text source = {0};
    for (int i = 0; i <= 256; i++) {
        text_add(&source, "int a%d = 0;\n", i);
    }
    assert_not_created(*state, "->", text_string(&source), "line 257: there are more than 256");
    text_free(&source);
}

static const char square[] = "float x = load(0, at(0), at(1)); return x * x;";

static void square_gradient(void *factor, const yk_tensor *inputs, yk_tensor result,
                            yk_tensor flowing_back, yk_tensor *gradients) {
    (void)result;
    gradients[0] = yk_scale(yk_multiply(inputs[0], flowing_back), *(double *)factor);
}

static yk_status check(yk_context *yk, const yk_custom_op *op) {
    yk_step_begin(yk);
    return yk_custom_check(op, (yk_tensor[]){ramp(yk)}, 1, YK_SHAPE(4, 3));
}

static void the_check_finds_a_gradient_that_is_off_by_a_few_percent(void **state) {
    yk_context *yk = *state;
    double factor = 2;
    yk_custom_op *op = create(yk, "bf->bf", square, square_gradient, &factor);
    assert_ok(yk, check(yk, op));
    factor = 2.06;
    assert_int_equal(check(yk, op), YK_ERROR_ARGUMENT);
    assert_fails(yk, "yk_custom_check: the gradient of \"mine\" for input 0 at [0, ");
}

static void difference_gradient(void *user, const yk_tensor *inputs, yk_tensor result,
                                yk_tensor flowing_back, yk_tensor *gradients) {
    (void)user, (void)result;
    yk_tensor d = yk_multiply(flowing_back, inputs[1]);
    gradients[0] = yk_subtract(yk_pad(d, 1, 1, 0, 0), yk_pad(d, 1, 0, 1, 0));
}

static void a_constant_input_needs_no_gradient(void **state) {
    yk_context *yk = *state;
    const char *source = "return load(1) * (load(0, at(0), at(1) + 1) - load(0, at(0), at(1)));";
    const yk_custom_options options = {sizeof options,      "difference",
                                       "b.,->bt",           source,
                                       difference_gradient, .constant_inputs = 1 << 1};
    yk_custom_op *op = NULL;
    assert_ok(yk, yk_custom_create(yk, &options, &op));
    yk_step_begin(yk);
    yk_tensor inputs[] = {yk_random_normal(yk, "x", YK_SHAPE(9, 6)), yk_scalar(yk, 3)};
    assert_ok(yk, yk_custom_check(op, inputs, 2, YK_SHAPE(9, 5)));
    assert_ok(yk, yk_step_end(yk));
}

static void the_check_finds_an_axis_that_cannot_be_cut(void **state) {
    yk_context *yk = *state;
    const char *source = "return load(0, at(0), at(1) + 1);";
    assert_ok(yk, check(yk, create(yk, "b.->bf", source, NULL, NULL)));
    assert_int_equal(check(yk, create(yk, "bf->bf", source, NULL, NULL)), YK_ERROR_ARGUMENT);
    assert_fails(yk, "element [0, 0] of \"mine\" is 2 when whole and nan when split");
}

static void faulty_gradient(void *unset, const yk_tensor *inputs, yk_tensor result,
                            yk_tensor flowing_back, yk_tensor *gradients) {
    (void)inputs, (void)result;
    gradients[0] = unset ? YK_NO_TENSOR : yk_sum(flowing_back, 0);
}

static void differentiate(yk_context *yk, const yk_custom_op *op) {
    yk_tensor x = ramp(yk);
    yk_differentiate(yk_sum(yk_custom(op, &x, 1, YK_SHAPE(4, 3)), YK_ALL_AXES), x);
}

static void misuse_names_the_op_and_the_next_step_works(void **state) {
    yk_context *yk = *state;
    yk_custom_op *op = create(yk, "bf->bf", square, NULL, NULL);
    yk_step_begin(yk);
    yk_tensor stale = ramp(yk);
    yk_custom(op, (yk_tensor[]){stale, stale}, 2, YK_SHAPE(4, 3));
    assert_fails(yk, "yk_custom: \"mine\" takes 1 inputs, not 2");
    yk_custom(op, &stale, 1, YK_SHAPE(4, 3));
    assert_fails(yk, "yk_custom: operand 1 is from a step that has ended");
    yk_custom(op, (yk_tensor[]){ramp(yk)}, 1, YK_SHAPE(4, 2));
    assert_fails(yk, "input 0 [4, 3] does not fit the axes \"bf\" of \"mine\"");
    yk_custom(NULL, (yk_tensor[]){ramp(yk)}, 1, YK_SHAPE(4, 3));
    assert_fails(yk, "yk_custom: the op is NULL");
    yk_context *other = open_devices(1, NULL);
    yk_step_begin(other);
    yk_custom(op, (yk_tensor[]){ramp(other)}, 1, YK_SHAPE(4, 3));
    yk_close(other);
    assert_fails(yk, "input 0 of \"mine\" belongs to another context");
    differentiate(yk, op);
    assert_fails(yk, "the custom op \"mine\" has no gradient");
    differentiate(yk, create(yk, "bf->bf", square, faulty_gradient, yk));
    assert_fails(yk, "left the gradient of input 0 unset");
    differentiate(yk, create(yk, "bf->bf", square, faulty_gradient, NULL));
    assert_fails(yk, "gave the gradient [3] for input 0, which is [4, 3]");

    float found[12];
    yk_fetch(yk_custom(op, (yk_tensor[]){ramp(yk)}, 1, YK_SHAPE(4, 3)), found, sizeof found);
    assert_ok(yk, yk_step_end(yk));
    assert_true(found[1] == 4 && found[11] == 64);
}

static void a_scalar_comes_from_integers_on_all_devices(void **state) {
    yk_context *yk = *state;
    yk_custom_op *op = create(yk, ".->", "return load(0, 0) - load(0, 3);", NULL, NULL);
    float found = 0;
    yk_step_begin(yk);
    yk_tensor x = yk_input(yk, (int32_t[]){9, 0, 0, -4}, YK_I32, YK_SHAPE(4));
    yk_fetch(yk_custom(op, &x, 1, YK_SCALAR_SHAPE), &found, sizeof found);
    assert_ok(yk, yk_step_end(yk));
    assert_true(found == 13);
}

static void the_example_passes_its_check_and_learns(void **state) {
    (void)state;
    process_result result = process_run(".", "", (process_options){.example = "custom_op"});
    assert_int_equal(result.status, 0);
    assert_contains(result.output, "the learned decay is 0.800");
}

static void equal_options_give_the_same_op_again(void **state) {
    const char *source = "return load(0, at(0));";
    yk_custom_op *first = create(*state, "b->b", source, NULL, NULL);
    assert_ptr_equal(create(*state, "b->b", source, NULL, NULL), first);
    assert_ptr_not_equal(create(*state, ".->b", source, NULL, NULL), first);
    assert_ptr_not_equal(create(*state, "b->b", source, NULL, first), first);
    assert_ptr_not_equal(create(*state, "b->b", "return -load(0, at(0));", NULL, NULL), first);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_language_means_what_c_does),
        cmocka_unit_test(a_loop_that_the_driver_ends_gives_no_wrong_number),
        cmocka_unit_test(a_faulty_source_is_refused_with_its_line),
        cmocka_unit_test(a_source_past_the_limits_is_refused),
        cmocka_unit_test(the_check_finds_a_gradient_that_is_off_by_a_few_percent),
        cmocka_unit_test(a_constant_input_needs_no_gradient),
        cmocka_unit_test(the_check_finds_an_axis_that_cannot_be_cut),
        cmocka_unit_test(misuse_names_the_op_and_the_next_step_works),
        cmocka_unit_test(a_scalar_comes_from_integers_on_all_devices),
        cmocka_unit_test(the_example_passes_its_check_and_learns),
        cmocka_unit_test(equal_options_give_the_same_op_again),
    };
    return cmocka_run_group_tests(tests, open_two, close_two);
}
