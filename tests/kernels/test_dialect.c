/* Every shader compiles in both languages, in each of its variants. No device is involved. */
#include "base/numbers.h"
#include "base/shape.h"
#include "base/text.h"
#include "hal/vulkan/float_modes.h"
#include "kernels/attention.h"
#include "kernels/bins.h"
#include "kernels/bundle.h"
#include "kernels/custom.h"
#include "kernels/custom_source.h"
#include "kernels/gather.h"
#include "kernels/map.h"
#include "kernels/pool.h"
#include "kernels/reduce.h"
#include "kernels/resample.h"
#include "kernels/rows.h"
#include "kernels/scan.h"
#include "kernels/sort.h"
#include "kernels/sources.h"
#include "support/products.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "tools/bench/plain_copy.h"

#include <shaderc/shaderc.h>

#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_KERNELS 512

/* Distinct kernels. */
typedef struct collection {
    launch kernels[MAX_KERNELS];
    size_t count;
} collection;

static void keep(collection *c, launch built) {
    for (size_t i = 0; i < c->count; i++) {
        if (strcmp(c->kernels[i].source, built.source) == 0) {
            free(built.source);
            return;
        }
    }
    assert_true(c->count < MAX_KERNELS);
    c->kernels[c->count++] = built;
}

/* Every kind of term, with loads and stores of every type. */
static void add_maps(collection *c, const kernel_target *target) {
    for (uint32_t count = 65535; count <= 65536; count++) {
        fused work;
        fused_begin(&work, 1, &count);
        expression *e = &work.expression;
        for (yk_dtype type = YK_F32; type <= YK_BF16; type++) {
            view input = view_dense((int)type, type, 1, &count);
            view output = view_dense((int)type + 3, type, 1, &count);
            fused_result(&work, fused_load(&work, &input), &output);
        }
        int index = expression_add(e, (term){TERM_INDEX, YK_I32, .operand = e->operand_count});
        work.operands[e->operand_count++] = view_dense(0, YK_I32, 1, &count);
        term draw = {TERM_FORMULA, YK_F16, "random_uniform(1, 2, $0, 0)", .inputs = {index}};
        view output = view_dense(6, YK_F16, 1, &count);
        fused_result(&work, expression_add(e, draw), &output);
        launch built;
        assert_true(map_launch(target, &work, &built));
        keep(c, built);
    }
}

/* Loads from blocks of 4 bits, with and without vectors. */
static void add_narrow_loads(collection *c, const kernel_target *target) {
    for (uint32_t count = 65535; count <= 65536; count++) {
        view input = view_dense(0, DTYPE_NF4, 1, &count);
        view output = view_dense(1, YK_F32, 1, &count);
        fused work;
        fused_begin(&work, 1, &count);
        fused_result(&work, fused_load(&work, &input), &output);
        launch built;
        assert_true(map_launch(target, &work, &built));
        keep(c, built);
    }
}

/* A call into each file of shaders/functions. */
static void add_libraries(collection *c, const kernel_target *target) {
    static const uint32_t count = 8;
    fused work;
    fused_begin(&work, 1, &count);
    term calls = {.formula = "angle_tan(logexp_sinh(rounding_trunc($0))) + "
                             "TO_FLOAT(integer_power(TO_INT($0), 3))",
                  .inputs = {fused_load(&work, &(view){0, .stride = {1}})}};
    fused_result(&work, expression_add(&work.expression, calls), &(view){1, .stride = {1}});
    launch built;
    assert_true(map_launch(target, &work, &built));
    keep(c, built);
}

static void add_reduction(collection *c, const kernel_target *target, reduce_problem problem) {
    view input = view_dense(0, YK_F32, 2, problem.extent);
    fused source;
    fused_begin(&source, 2, problem.extent);
    fused_result(&source, fused_load(&source, &input), NULL);
    uint32_t extent[] = {reduce_parts(target, &problem), problem.components,
                         problem.extent[problem.reduced == 1]};
    view output = view_dense(1, YK_F32, 3, extent);
    fused result;
    fused_plain_store(&result, 3, extent, &output);
    launch built;
    assert_true(reduce_launch(target, &problem, &source, &result, &built));
    keep(c, built);
}

/* Each kind along each axis; merging goes along the first, as that of parts does. */
static void add_reductions(collection *c, const kernel_target *target) {
    for (reduce_kind kind = REDUCE_SUM; kind <= REDUCE_MOMENTS; kind++) {
        for (uint32_t reduced = 1; reduced <= 2; reduced++) {
            bool moments = kind == REDUCE_MOMENTS;
            add_reduction(c, target,
                          (reduce_problem){kind, .merging = reduced == 1, .rank = 2,
                                           .extent = {64, 4096}, .reduced = reduced,
                                           .components = moments ? MOMENT_COMPONENTS : 1,
                                           .component_axis = moments ? 0 : -1});
        }
    }
}

/* A row's sum, then that of its terms times the sum, then those products; with and without vectors.
 */
static void add_rows(collection *c, const kernel_target *target) {
    for (uint32_t length = 99; length <= 100; length++) {
        reduce_problem problem = {.rank = 2, {8, length}, 2, 1, -1};
        view x = view_dense(0, YK_F16, 2, problem.extent);
        fused works[4];
        for (int i = 0; i < 2; i++) {
            fused_plain_store(&works[i], 3, (uint32_t[]){1, 8, 1}, &(view){1 + i, .stride[1] = 1});
            fused_begin(&works[2 + i], 2, problem.extent);
        }
        fused_result(&works[2], fused_load(&works[2], &x), NULL);
        term product = {.formula = "$0 * $1"};
        product.inputs[0] = fused_load(&works[3], &x);
        product.inputs[1] = fused_load(&works[3], &(view){1, .stride[0] = 1});
        x.storage = 3;
        fused_result(&works[3], expression_add(&works[3].expression, product), &x);
        row_stage stages[] = {{&problem, &works[2], &works[0]},
                              {&problem, &works[3], &works[1]},
                              {.work = &works[3]}};
        launch built;
        if (rows_can_begin(target, &problem)) {
            assert_true(rows_launch(target, stages, COUNT_OF(stages), &built));
            keep(c, built);
        }
    }
}

/* Two copies, and two sums. */
static void add_bundles(collection *c, const kernel_target *target) {
    static const uint32_t count = 300;
    fused works[2];
    fused_begin(&works[0], 1, &count);
    fused_result(&works[0], fused_load(&works[0], &(view){0, YK_F16, .stride = {1}}),
                 &(view){1, YK_F32, .stride = {1}});
    fused_plain_store(&works[1], 1, (uint32_t[]){1}, &(view){2});
    for (int sums = 0; sums < 2 && bundle_suits(target, NULL, count); sums++) {
        bundle_member member = {sums ? &works[0] : NULL, &works[sums]};
        launch built;
        assert_true(bundle_launch(target, (bundle_member[]){member, member}, 2, &built));
        keep(c, built);
    }
}

/* The sums of columns, and then their negatives. */
static void add_columns(collection *c, const kernel_target *target) {
    reduce_problem problem = {.rank = 2, {100, 64}, 1, 1, -1};
    view x = view_dense(0, YK_F16, 2, problem.extent);
    fused works[3];
    fused_begin(&works[0], 2, problem.extent);
    fused_result(&works[0], fused_load(&works[0], &x), NULL);
    fused_plain_store(&works[1], 3, (uint32_t[]){1, 1, 64}, &(view){1, .stride[2] = 1});
    fused_begin(&works[2], 1, &problem.extent[1]);
    term negative = {.formula = "-$0",
                     .inputs = {fused_load(&works[2], &(view){1, .stride = {1}})}};
    fused_result(&works[2], expression_add(&works[2].expression, negative),
                 &(view){2, .stride = {1}});
    row_stage stages[] = {{&problem, &works[0], &works[1]}, {.work = &works[2]}};
    launch built;
    if (rows_can_begin(target, &problem)) {
        assert_true(rows_launch(target, stages, COUNT_OF(stages), &built));
        keep(c, built);
    }
}

static void add_pools(collection *c, const kernel_target *target) {
    static const window halving = {{8, 8}, {4, 4}, {3, 3}, {2, 2}, {1, 1}, {1, 1}};
    static const uint32_t planes[][5] = {{1, 2, 3, 4, 4}, {1, 2, 3, 8, 8}};
    for (pool_mode mode = POOL_MAXIMA; mode <= POOL_GRADIENT; mode++) {
        const uint32_t *given = planes[mode != POOL_GRADIENT] + 1;
        const uint32_t *made = planes[mode == POOL_GRADIENT];
        view operands[] = {view_dense(0, YK_F32, 4, given), view_dense(1, YK_F32, 4, given)};
        view output = view_dense(2, YK_F32, 5, made);
        fused result;
        fused_plain_store(&result, 5, made, &output);
        launch built;
        assert_true(pool_launch(
            target, mode, &halving, operands, &result,
            mode == POOL_MAXIMA && pool_can_store_winners(target) ? &operands[1] : NULL, &built));
        keep(c, built);
    }
}

static void add_gathers(collection *c, const kernel_target *target) {
    static const uint32_t sizes[] = {1, 4, 4, 4};
    for (int form = 0; form < 4; form++) {
        gather_problem problem = {form & 1, form & 2, form & 2 ? 1 : 4, 4, 4, 4};
        int rank = problem.whole_rows ? 2 : 3;
        view values = view_dense(0, YK_F32, rank, sizes + 1);
        view indices = view_dense(1, YK_I32, problem.whole_rows ? 1 : 3, sizes + 1);
        view output = view_dense(2, YK_F32, rank + 1, sizes);
        fused result;
        fused_plain_store(&result, rank + 1, sizes, &output);
        launch built;
        assert_true(gather_launch(target, &problem, &values, &indices, &result, &built));
        keep(c, built);
    }
}

/* Work that stores a result [4, 4, 4] of this type as it is. */
static fused store_of_lines(yk_dtype type) {
    static const uint32_t sizes[] = {1, 4, 4, 4};
    view output = view_dense(3, type, 4, sizes);
    fused result;
    fused_plain_store(&result, 4, sizes, &output);
    result.expression.terms[0].type = type;
    return result;
}

static void add_lines(collection *c, const kernel_target *target) {
    static const uint32_t sizes[] = {4, 4, 4};
    view indices = view_dense(1, YK_I32, 3, sizes);
    view order = view_dense(2, YK_I32, 3, sizes);
    launch built;
    for (uint32_t merges = 0; merges < 2; merges++) {
        fused result = store_of_lines(YK_I32);
        assert_true(sort_launch(target, &(sort_problem){4, 4, 4, merges * SORT_FIRST_WIDTH},
                                &indices, &order, &result, &built));
        keep(c, built);
    }
    /* The three kinds and the three stages, each once. */
    for (int form = 0; form < 3; form++) {
        yk_dtype type = form == BIN_FLOAT_SUM ? YK_F32 : YK_I32;
        view operands[] = {view_dense(0, type, 3, sizes), indices, order};
        operands[BINS_INDICES].stride[2] = form & 1;
        fused result = store_of_lines(type);
        bins_problem problem = {(bin_kind)form, (bin_stage)form, 4, 4, 4, 2, .picks = 4, .rows = 4};
        assert_true(bins_launch(target, &problem, operands, &result, &built));
        keep(c, built);
        assert_true(scan_launch(target, &(scan_problem){4, 4, 4}, operands, &result, &built));
        keep(c, built);
    }
}

static void add_custom(collection *c, const kernel_target *target) {
    static const uint32_t extent[] = {1, 4, 3};
    text body = {0};
    bool has_loops;
    assert_int_equal(custom_translate("float sum = 0; for (int i = 0; i < extent(0, 1); i++) {"
                                      "if (i % 2 && sum) break; sum += load(0, at(0), i / 2); }"
                                      "return !sum ? max(at(1), 1) : pow(sum, (int)sum);",
                                      &(custom_signature){1, {2, 2}}, &body, &has_loops,
                                      &(yk_failure){0}),
                     YK_OK);
    custom_problem problem = {
        text_string(&body), 1, {{YK_SHAPE(4, 3), {0, CUSTOM_WHOLE}}}, YK_SHAPE(4, 3)};
    view input = view_dense(0, YK_F32, 2, extent + 1);
    view output = view_dense(1, YK_F32, 3, extent);
    fused result;
    fused_plain_store(&result, 3, extent, &output);
    launch built;
    assert_true(custom_launch(target, &problem, &input, &result, &built));
    keep(c, built);
    text_free(&body);
}

static const uint32_t small_result[] = {1, 2, 4, 4, 4};

static fused small_store(void) {
    view output = view_dense(ATTENTION_OPERANDS, YK_F32, 5, small_result);
    fused result;
    fused_plain_store(&result, 5, small_result, &output);
    return result;
}

/* Each footprint and each mode. */
static void add_resamplings(collection *c, const kernel_target *target) {
    view planes = view_dense(0, YK_F16, 4, small_result + 1);
    fused result = small_store();
    for (int i = 0; i < 5; i++) {
        resample_problem problem = {(resample_footprint)i,
                                    (resample_mode)(RESAMPLE_ROUTE - i),
                                    {{4, 4}, {4, 4}, {1, 1}, {1, 1}}};
        launch built;
        assert_true(resample_launch(target, &problem, (view[]){planes, planes}, &result, &built));
        keep(c, built);
    }
}

/* With its by-product, if the mode has one. */
static void add_attention(collection *c, const kernel_target *target,
                          const attention_problem *problem, const view *operands) {
    fused result = small_store();
    view beside = view_dense(ATTENTION_OPERANDS + 1, YK_F16, 4, small_result + 1);
    bool has_one = problem->mode == ATTENTION_ONLINE || problem->mode == ATTENTION_KEYS_GRADIENT;
    launch built;
    assert_true(
        attention_launch(target, problem, operands, &result, has_one ? &beside : NULL, &built));
    keep(c, built);
}

/* Each mode: with every option and without vectors on the first target, and bare on the others. */
static void add_attentions(collection *c, const kernel_target *target) {
    bool all = target->style == KERNEL_SHARED;
    view operands[ATTENTION_OPERANDS];
    for (int i = 0; i < ATTENTION_OPERANDS; i++) {
        operands[i] = view_dense(i, YK_F32, 4, small_result + 1);
    }
    for (attention_mode mode = ATTENTION_ONLINE; mode < ATTENTION_MODES; mode++) {
        attention_problem problem = {mode,
                                     {2, 4, 4, 4},
                                     all ? 99 : 4,
                                     all ? 99 : 4,
                                     .causal = all,
                                     .masked = all,
                                     .dropout = all ? 0.5F : 0};
        add_attention(c, target, &problem, operands);
    }
}

static void add_product(collection *c, const kernel_target *device, product_case product) {
    kernel_target target = product_case_target(&product, *device);
    keep(c, product_case_launch(&product, &target));
}

/* Each transposed form with and without vectors, and each direction with three kinds of window. */
static void add_products(collection *c, const kernel_target *target) {
    for (uint32_t i = 0; i < 8; i++) {
        bool odd = i & 4;
        workload work = {.matmul = {256, 256, 256}, .transposed = {i & 1, i & 2}};
        add_product(c, target,
                    (product_case){.work = work,
                                   .types = {odd ? YK_BF16 : YK_F16, odd ? YK_I32 : YK_F32},
                                   .offset = odd,
                                   .epilogue = true,
                                   .least_limits = odd});
    }
    static const window windows[] = {
        {{8, 8}, .size = {1, 1}},
        {{7, 7}, .size = {3, 3}, .padding = {1, 1}},
        {{9, 9}, .size = {3, 3}, .stride = {2, 2}},
    };
    for (size_t i = 0; i < 3 * COUNT_OF(windows); i++) {
        convolution_problem problem = {(convolution_direction)(i % 3), 2, 16, 32, windows[i / 3]};
        add_product(c, target, (product_case){.work = workload_of_convolution(problem)});
        if (target->style == KERNEL_SHARED && i / 3 == 2) {
            convolution_problem depthwise = {problem.direction, 2,          1, 1,
                                             problem.window,    .groups = 8};
            add_product(c, target, (product_case){.work = workload_of_convolution(depthwise)});
        }
    }
    add_product(c, target, (product_case){.work.matmul = {2, 3, 512, 2, {2, 2}}});
}

static void add_copies(collection *c, const kernel_target *target) {
    for (int form = 0; form < PLAIN_COPY_FORMS; form++) {
        launch built;
        assert_true(plain_copy_launch(target, form, MIB, &built));
        keep(c, built);
    }
}

static void collect(collection *c, kernel_language language) {
    for (kernel_style style = KERNEL_SHARED; style <= KERNEL_PLAIN; style++) {
        kernel_target target = {
            .language = language,
            .style = style,
            .max_group_size = 1024,
            .shared_bytes = style == KERNEL_SHARED ? 32 * KIB : MIB,
            .vector_width = 16,
            .compute_units = 8,
            .max_loop_trips = UINT32_MAX,
            .max_buffer_bytes = GIB,
            .half_storage = style == KERNEL_SHARED,
            .half_rounding = style == KERNEL_SHARED,
        };
        add_maps(c, &target);
        add_narrow_loads(c, &target);
        add_libraries(c, &target);
        add_copies(c, &target);
        add_custom(c, &target);
        add_reductions(c, &target);
        add_rows(c, &target);
        add_columns(c, &target);
        add_bundles(c, &target);
        add_pools(c, &target);
        add_gathers(c, &target);
        add_lines(c, &target);
        add_products(c, &target);
        add_resamplings(c, &target);
        add_attentions(c, &target);
    }
}

static void add_column_moments(collection *c, const kernel_target *target) {
    static const uint32_t extent[] = {1, 256, 256};
    yk_dtype type = target->matrix.type;
    view operand = view_dense(0, type, 2, extent + 1);
    view output = view_dense(1, type, 3, extent);
    fused result;
    fused_plain_store(&result, 3, extent, &output);
    fused_result(&result, result.expression.results[0], NULL);
    result.columns = &(column_reduction){.moments = true, .reduced = 1 << 1, .storage = 2};
    launch built;
    assert_true(matmul_launch(target, &(matmul_problem){256, 256, 256}, &operand, &operand, &result,
                              &built));
    keep(c, built);
}

static void add_matrix_kernels(collection *c, const kernel_target *target) {
    add_column_moments(c, target);
    yk_dtype type = target->matrix.type;
    for (uint32_t i = 0; i < 3; i++) {
        workload matmul = {.matmul = {512, 512, 512}, .transposed = {i == 1, i == 2}};
        convolution_problem problem = {
            (convolution_direction)i, 2, 16, 32, {{9, 9}, .size = {3, 3}, .stride = {2, 2}}};
        add_product(c, target,
                    (product_case){.work = matmul,
                                   .types = {type, type},
                                   .offset = 4 * i,
                                   .matrix_setting = i ? NULL : "8x16/8"});
        add_product(c, target,
                    (product_case){.work = workload_of_convolution(problem),
                                   .types = {type, type},
                                   .least_limits = i == 1});
    }
    view operands[ATTENTION_OPERANDS];
    for (int i = 0; i < ATTENTION_OPERANDS; i++) {
        operands[i] = view_dense(i, type, 4, (uint32_t[]){2, 4, 4, 128});
    }
    for (attention_mode mode = ATTENTION_ONLINE; mode < ATTENTION_MODES; mode++) {
        if (mode == ATTENTION_MASK_GRADIENT) {
            continue;
        }
        bool all = mode % 2;
        attention_problem problem = {
            mode,           {2, 4, 4, 4},  all ? 35 : 128,  64,
            .causal = true, .masked = all, .scale = 0.125F, .dropout = all ? 0.5F : 0};
        add_attention(c, target, &problem, operands);
    }
}

/* The shapes of NVIDIA and RDNA, of Intel, and of lavapipe; and one with subgroups of 64. */
static void collect_matrices(collection *c) {
    static const matrix_unit units[] = {{YK_F16, 16, 16, 16, 32},
                                        {YK_F16, 8, 16, 16, 32},
                                        {YK_F16, 8, 8, 8, 8},
                                        {SHADERC_HAS_BF16 ? YK_BF16 : YK_F16, 16, 8, 16, 64}};
    size_t first = c->count;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        add_matrix_kernels(c,
                           &(kernel_target){KERNEL_GLSL, KERNEL_SHARED, .max_group_size = 1024,
                                            .shared_bytes = 48 * KIB, .max_loop_trips = UINT32_MAX,
                                            .max_buffer_bytes = GIB, .matrix = units[i],
                                            .family = i == 3 ? FAMILY_AMD : FAMILY_OTHER,
                                            .half_storage = i != 1, .half_rounding = i != 2});
    }
    for (size_t i = first; i < c->count; i++) {
        assert_true(c->kernels[i].subgroup_size > 0);
    }
}

static void release(collection *c) {
    for (size_t i = 0; i < c->count; i++) {
        free(c->kernels[i].source);
    }
}

static void assert_valid_glsl(const collection *c) {
    shaderc_compiler_t compiler = shaderc_compiler_initialize();
    shaderc_compile_options_t options = shaderc_compile_options_initialize();
    shaderc_compile_options_set_target_env(options, shaderc_target_env_vulkan,
                                           shaderc_env_version_vulkan_1_1);
    for (const launch *k = c->kernels; k < c->kernels + c->count; k++) {
        shaderc_compilation_result_t result =
            shaderc_compile_into_spv(compiler, k->source, strlen(k->source), shaderc_compute_shader,
                                     k->name, "main", options);
        assert_string_equal(shaderc_result_get_error_message(result), "");
        assert_int_equal(shaderc_result_get_compilation_status(result),
                         shaderc_compilation_status_success);
        shaderc_result_release(result);
    }
    shaderc_compile_options_release(options);
    shaderc_compiler_release(compiler);
}

static void every_kernel_is_valid_glsl(void **state) {
    (void)state;
    collection c = {0};
    collect(&c, KERNEL_GLSL);
    assert_valid_glsl(&c);
    release(&c);
}

static void matrix_kernels_are_valid_in_the_shapes_of_gpus(void **state) {
    (void)state;
    if (!SHADERC_HAS_MATRICES) {
        skip();
    }
    collection c = {0};
    collect_matrices(&c);
    assert_valid_glsl(&c);
    release(&c);
}

/* The sum of the widths for which a module has an OpExecutionMode (16) of this number. */
static uint32_t widths_of_mode(const uint32_t *code, size_t bytes, uint32_t mode) {
    uint32_t widths = 0;
    size_t at = 5;
    for (; at < bytes / sizeof *code; at += code[at] >> 16) {
        assert_true(code[at] >> 16 > 0);
        widths += code[at] == (4 << 16 | 16) && code[at + 2] == mode ? code[at + 3] : 0;
    }
    assert_int_equal(at * sizeof *code, bytes);
    return widths;
}

/* The caller frees it. */
static uint32_t *spirv_of(const launch *k, size_t *bytes) {
    shaderc_compiler_t compiler = shaderc_compiler_initialize();
    shaderc_compilation_result_t result = shaderc_compile_into_spv(
        compiler, k->source, strlen(k->source), shaderc_compute_shader, k->name, "main", NULL);
    assert_string_equal(shaderc_result_get_error_message(result), "");
    *bytes = shaderc_result_get_length(result);
    uint32_t *code = malloc(*bytes);
    assert_non_null(code);
    memcpy(code, shaderc_result_get_bytes(result), *bytes);
    shaderc_result_release(result);
    shaderc_compiler_release(compiler);
    return code;
}

static void a_driver_gets_each_float_mode_for_every_width_that_needs_it(void **state) {
    (void)state;
    enum { DENORM_PRESERVE = 4459, SIGNED_ZERO_INF_NAN_PRESERVE = 4461, ROUNDING_MODE_RTE = 4462 };
    for (int choice = 0; choice < 8; choice++) {
        bool rounds_halves = choice & 1;
        bool scales = choice & 2;
        bool rounds_all_widths = choice & 4;
        collection c = {0};
        add_maps(&c, &(kernel_target){KERNEL_GLSL, KERNEL_SHARED, .max_group_size = 256,
                                      .max_loop_trips = UINT32_MAX, .max_buffer_bytes = GIB,
                                      .half_rounding = rounds_halves, .preserve_mode = true,
                                      .detects_overflow = scales});
        size_t bytes = 0;
        uint32_t *code = spirv_of(&c.kernels[0], &bytes);
        assert_true(float_modes_complete(&code, &bytes, rounds_all_widths));
        uint32_t half = rounds_halves ? 16 : 0;
        assert_int_equal(widths_of_mode(code, bytes, DENORM_PRESERVE), half);
        assert_int_equal(widths_of_mode(code, bytes, SIGNED_ZERO_INF_NAN_PRESERVE),
                         half + (scales ? 32 : 0));
        assert_int_equal(widths_of_mode(code, bytes, ROUNDING_MODE_RTE),
                         half + (half && rounds_all_widths ? 32 : 0));
        free(code);
        release(&c);
    }
}

/* clang writes its complaints to the test's own output. */
static void assert_valid_opencl(char *path) {
    char *command[] = {"clang",   "-target",       "spir64", "-cl-std=CL1.2",
                       "-Werror", "-fsyntax-only", path,     NULL};
    pid_t child;
    int status;
    if (posix_spawnp(&child, command[0], NULL, NULL, command, environ) != 0) {
        fail_msg("this test needs the program clang");
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void every_kernel_is_valid_opencl(void **state) {
    collection c = {0};
    collect(&c, KERNEL_OPENCL);
    for (const launch *k = c.kernels; k < c.kernels + c.count; k++) {
        scratch_name file = scratch_file(*state, phrase_format("%s.cl", k->name).text);
        write_bytes(file.path, k->source, strlen(k->source));
        assert_valid_opencl(file.path);
    }
    release(&c);
}

static void no_shader_is_left_out(void **state) {
    (void)state;
    collection c = {0};
    collect(&c, KERNEL_GLSL);
    collect(&c, KERNEL_OPENCL);
    collect_matrices(&c);
    for (const shader_source *shader = shader_sources; shader->name; shader++) {
        size_t i = 0;
        while (i < c.count && !strstr(c.kernels[i].source, (const char *)shader->text)) {
            i++;
        }
        if (i == c.count) {
            fail_msg("no kernel of this test uses shaders/%s.kernel", shader->name);
        }
    }
    release(&c);
}

static void a_kernel_gets_no_rare_function_that_it_does_not_call(void **state) {
    (void)state;
    collection c = {0};
    add_maps(&c, &(kernel_target){KERNEL_GLSL, KERNEL_SHARED, .max_group_size = 256,
                                  .max_loop_trips = UINT32_MAX, .max_buffer_bytes = GIB});
    static const char *const rare[] = {"angle_tan", "integer_power", "logexp_sinh",
                                       "rounding_fmod"};
    for (size_t i = 0; i < COUNT_OF(rare); i++) {
        assert_null(strstr(c.kernels[0].source, rare[i]));
    }
    release(&c);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kernel_is_valid_glsl),
        cmocka_unit_test(matrix_kernels_are_valid_in_the_shapes_of_gpus),
        cmocka_unit_test(a_driver_gets_each_float_mode_for_every_width_that_needs_it),
        SCRATCH_TEST(every_kernel_is_valid_opencl),
        cmocka_unit_test(no_shader_is_left_out),
        cmocka_unit_test(a_kernel_gets_no_rare_function_that_it_does_not_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
