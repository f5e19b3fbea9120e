#include "support/products.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "formats/elements.h"
#include "kernels/knobs.h"
#include "support/matrices.h"
#include "support/testing.h"
#include "tools/bench/products.h"
#include "tools/check/variants.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BIAS_STORAGE WORKLOAD_STORAGES
#define MARGIN 64 /* elements after each tensor */

/* A tensor in its storage. */
typedef struct laid_tensor {
    extents extents;
    view view;
    size_t storage_elements;
} laid_tensor;

/* In the order that suits the kernel, with a gap after each axis that may have one: all but the
 * last two of a tensor in dense planes. */
static laid_tensor lay_out(const product_case *c, const kernel_target *target, int tensor,
                           yk_dtype type) {
    laid_tensor t = {workload_extents(&c->work, tensor), {tensor, type, c->offset}};
    axis_order order = c->row_major ? (axis_order){0} : workload_order(&c->work, target, tensor);
    bool planes = c->work.kind == WORKLOAD_CONVOLUTION &&
                  !convolution_is_channels_last(target, &c->work.convolution);
    uint32_t stride = 1;
    for (int place = t.extents.rank - 1; place >= 0; place--) {
        int axis = axis_order_axis(&order, place);
        t.view.stride[axis] = stride;
        stride = stride * t.extents.of[axis] + (planes && place == t.extents.rank - 1 ? 0 : c->gap);
    }
    t.storage_elements = stride + c->offset + MARGIN;
    return t;
}

static laid_tensor lay_out_operand(const product_case *c, const kernel_target *target, int tensor) {
    laid_tensor t = lay_out(c, target, tensor, c->types[tensor]);
    if (c->broadcast && tensor == WORKLOAD_SECOND) {
        t.view.stride[0] = 0;
    }
    return t;
}

static laid_tensor lay_out_result(const product_case *c, const kernel_target *target) {
    laid_tensor layer = lay_out(c, target, WORKLOAD_RESULT, YK_F32);
    uint32_t parts = c->parts ? c->parts : workload_parts(&c->work, target);
    uint32_t stride = (uint32_t)layer.storage_elements - c->offset - MARGIN;
    return (laid_tensor){workload_part_extents(&c->work, parts),
                         view_with_lead(&layer.view, stride),
                         layer.storage_elements + (size_t)(parts - 1) * stride};
}

uint8_t shape_named(const char *name) {
    variant_list variants = {0};
    assert_true(variants_list(EACH_SHAPE | EACH_MATRIX_SHAPE, &variants));
    uint8_t shape = 0;
    for (int i = 0; i < variants.count; i++) {
        shape = strcmp(variants.items[i].name.text, name) == 0 ? variants.items[i].shape : shape;
    }
    free(variants.items);
    assert_int_not_equal(shape, 0);
    return shape;
}

kernel_target product_case_target(const product_case *c, kernel_target device) {
    device.compute_units = MAX(c->units, 1);
    device.family = c->family;
    device.settings[KNOB_SHARED] = c->setting;
    device.only_shape = c->shape ? shape_named(c->shape) : 0;
    if (c->least_limits) {
        device.max_group_size = 128;
        device.shared_bytes = 16 * KIB;
        device.vector_width = 4;
    }
    if (c->matrix_setting) {
        int number = knob_find(KNOB_MATRIX_PRODUCT, c->matrix_setting);
        assert_true(number > 0);
        device.settings[KNOB_MATRIX_PRODUCT] = (uint8_t)number;
    }
    return device;
}

launch product_case_launch(const product_case *c, const kernel_target *target) {
    laid_tensor result = lay_out_result(c, target);
    fused work;
    fused_begin(&work, result.extents.rank, result.extents.of);
    int value = expression_add(&work.expression, (term){.kind = TERM_VALUE});
    if (c->epilogue) {
        int bias = fused_load(&work, &(view){BIAS_STORAGE, YK_F32, .stride = {0, 0, 1}});
        value = expression_add(&work.expression, (term){TERM_FORMULA, YK_F32, "max($0 + $1, 0.0f)",
                                                        .inputs = {value, bias}});
    }
    fused_result(&work, value, &result.view);
    view operands[] = {lay_out_operand(c, target, WORKLOAD_FIRST).view,
                       lay_out_operand(c, target, WORKLOAD_SECOND).view};
    launch built;
    assert_true(workload_launch(&c->work, target, operands, &work, &built));
    return built;
}

static void require(yk_status status, const yk_failure *failure) {
    if (status != YK_OK) {
        fail_msg("%s", failure->message);
    }
}

static void *allocate_nans(size_t bytes) {
    void *memory = malloc(bytes);
    assert_non_null(memory);
    return memset(memory, RUNNER_NAN_BYTE, bytes);
}

/* Stores random values, and gives them in row-major order as the device will read them. */
static float *store_operand(runner *r, const laid_tensor *t, bool ends_infinite) {
    size_t count = extents_elements(&t->extents);
    yk_dtype type = t->view.type;
    size_t size = dtype_is_half(type) ? 2 : 4;
    float *values = random_floats(count, (uint64_t)t->view.storage + 1);
    values[count - 1] = ends_infinite ? INFINITY : values[count - 1];
    char *storage = allocate_nans(t->storage_elements * size);
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = dtype_bits(values[i], type);
        memcpy(storage + extents_address(&t->extents, &t->view, i) * size, &bits, size);
    }
    /* A broadcast keeps the last of the values that share an address. */
    element_type stored = type == YK_F16    ? ELEMENT_F16
                          : type == YK_BF16 ? ELEMENT_BF16
                                            : ELEMENT_F32;
    for (size_t i = 0; i < count; i++) {
        elements_to_f32(stored, storage + extents_address(&t->extents, &t->view, i) * size, 1,
                        &values[i]);
    }
    yk_failure failure;
    require(runner_store(r, t->view.storage, storage, t->storage_elements * size, &failure),
            &failure);
    free(storage);
    return values;
}

/* Gives the result's whole storage. */
static float *run_kernel(runner *r, launch *built, const laid_tensor *result) {
    size_t bytes = result->storage_elements * sizeof(float);
    float *storage = allocate_nans(bytes);
    yk_failure failure;
    sequence j = {0};
    double seconds;
    require(runner_store_nans(r, WORKLOAD_RESULT, bytes, &failure), &failure);
    require(sequence_add_launch(&j, r, built, &failure), &failure);
    require(sequence_run(&j, r, 1, &seconds, &failure), &failure);
    require(runner_fetch(r, WORKLOAD_RESULT, storage, bytes, &failure), &failure);
    sequence_free(&j);
    return storage;
}

/* Adds up an element's parts, and puts NaN back in their places. */
static double take_sum(float *storage, const laid_tensor *result, size_t index, size_t count) {
    double sum = 0;
    for (size_t part = 0; part < result->extents.of[0]; part++) {
        float *at =
            &storage[extents_address(&result->extents, &result->view, part * count + index)];
        sum += *at;
        memset(at, RUNNER_NAN_BYTE, sizeof *at);
    }
    return sum;
}

static void assert_only_nans(const float *storage, size_t elements) {
    const unsigned char *bytes = (const unsigned char *)storage;
    for (size_t i = 0; i < elements * sizeof *storage; i++) {
        if (bytes[i] != RUNNER_NAN_BYTE) {
            fail_msg("address %zu is outside the result, but was written", i / sizeof *storage);
        }
    }
}

typedef struct styled_case {
    const product_case *c;
    kernel_style style;
    runner *runner;
    phrase name;
} styled_case;

/* With `infinite`, the first operand ends in an infinity. A kernel that fills its last tile with
 * zeros on one side only would spread it, as NaN, to results that do not depend on it. */
static void check_results(const styled_case *test, bool infinite) {
    const product_case *c = test->c;
    kernel_target target = product_case_target(c, runner_target(test->runner, &test->style));
    laid_tensor operands[] = {lay_out_operand(c, &target, WORKLOAD_FIRST),
                              lay_out_operand(c, &target, WORKLOAD_SECOND)};
    laid_tensor result = lay_out_result(c, &target);
    extents channels = {1, {result.extents.of[2]}};
    view bias_view = view_dense(BIAS_STORAGE, YK_F32, 1, channels.of);
    float *first = store_operand(test->runner, &operands[0], infinite);
    float *second = store_operand(test->runner, &operands[1], false);
    float *bias =
        store_operand(test->runner, &(laid_tensor){channels, bias_view, channels.of[0]}, false);
    launch built = product_case_launch(c, &target);
    assert_int_equal(built.subgroup_size > 0, test->style == KERNEL_MATRIX);
    float *storage = run_kernel(test->runner, &built, &result);

    size_t count = extents_elements(&result.extents) / result.extents.of[0];
    size_t plane = count / result.extents.of[1] / channels.of[0];
    for (size_t i = 0; i < count; i++) {
        reference_sum sum = bench_product_reference(&c->work, first, second, i);
        double expected =
            c->epilogue ? fmax(sum.value + bias[i / plane % channels.of[0]], 0) : sum.value;
        double found = take_sum(storage, &result, i, count);
        if (infinite && !isfinite(sum.value)) {
            assert_true(c->epilogue || !isfinite(found));
        } else if (!(fabs(found - expected) <=
                     reference_tolerance(sum) + FLT_EPSILON * fabs(expected))) {
            fail_msg("element %zu is %.9g, not %.9g", i, found, expected);
        }
    }
    assert_only_nans(storage, result.storage_elements);
    free(storage);
    free(bias);
    free(second);
    free(first);
}

static void check_case(void **state) {
    const styled_case *test = *state;
    if (test->style == KERNEL_MATRIX) {
        require_matrices();
    }
    check_results(test, false);
    check_results(test, true);
}

static int run_on(runner *r, const product_case *cases, size_t count, kernel_style first_style,
                  kernel_style last_style) {
    static const char *const styles[] = {[KERNEL_SHARED] = "shared",
                                         [KERNEL_REGISTER] = "register",
                                         [KERNEL_PLAIN] = "plain",
                                         [KERNEL_MATRIX] = "matrix"};
    size_t total = count * (last_style - first_style + 1);
    styled_case *states = calloc(total, sizeof *states);
    struct CMUnitTest *tests = calloc(total, sizeof *tests);
    for (size_t i = 0; states && tests && i < total; i++) {
        const product_case *c = &cases[i % count];
        kernel_style style = (kernel_style)(first_style + i / count);
        states[i] = (styled_case){c, style, r, phrase_format("%s: %s", styles[style], c->name)};
        tests[i] = (struct CMUnitTest){states[i].name.text, check_case, NULL, NULL, &states[i]};
    }
    int failed = states && tests ? _cmocka_run_group_tests("tests", tests, total, NULL, NULL) : 1;
    free(tests);
    free(states);
    return failed;
}

static int run_styles(const product_case *cases, size_t count, kernel_style first_style,
                      kernel_style last_style) {
    const char *devices = getenv("YOKE_DEVICES");
    devices = devices && *devices ? devices : "vulkan:0";
    phrase first = phrase_format("%.*s", (int)strcspn(devices, ","), devices);
    runner r;
    yk_failure failure;
    if (runner_open(&r, first.text, &failure) != YK_OK) {
        print_error("%s\n", failure.message);
        return 1;
    }
    int failed = run_on(&r, cases, count, first_style, last_style);
    runner_close(&r);
    return failed;
}

int run_product_cases(const product_case *cases, size_t count) {
    return run_styles(cases, count, KERNEL_SHARED, KERNEL_PLAIN);
}

int run_matrix_cases(const product_case *cases, size_t count) {
    return run_styles(cases, count, KERNEL_MATRIX, KERNEL_MATRIX);
}
