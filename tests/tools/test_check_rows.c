/* The rows of `yoke check` leave nothing out, and each can fail. No device is involved. */
#include "base/filter.h"
#include "base/shape.h"
#include "kernels/product_variant.h"
#include "kernels/sources.h"
#include "support/contexts.h"
#include "support/imagined.h"
#include "support/references.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "tools/check/trial.h"

#include <float.h>
#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SHADERS 64

static catalog select_checks(const char *filter) {
    catalog checks = {0};
    assert_int_equal(catalog_select(filter, &checks, NULL), YK_OK);
    return checks;
}

static bool any_matches(const catalog *checks, const char *filter) {
    for (int i = 0; i < checks->count; i++) {
        if (filter_matches(filter, checks->items[i].name.text)) {
            return true;
        }
    }
    return false;
}

/* Layers and models only call ops, and the rest hand values over without computing any. */
static bool declares_ops(const char *path) {
    static const char *const others[] = {"/data.h",      "/layers.h",     "/lora.h",  "/models.h",
                                         "/optimizer.h", "/parameters.h", "/tensor.h"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (strstr(path, others[i])) {
            return false;
        }
    }
    return true;
}

/* PyTorch has another generator, so it cannot give the random ops' values. */
static bool pytorch_was_asked(const catalog *checks, const char *filter) {
    bool asked = false;
    for (const check *c = checks->items; !asked && c < checks->items + checks->count; c++) {
        if (c->family == &random_family) {
            asked = filter_matches(filter, c->name.text);
        } else if (c->family->draw && filter_matches(filter, c->name.text)) {
            safetensors_file file;
            reference_open(phrase_format("ops/%s", c->family->name).text, &file);
            asked = safetensors_find(&file, phrase_format("%s:0", c->row->name).text);
            safetensors_close(&file);
        }
    }
    return asked;
}

static void every_public_op_has_a_row_and_pytorchs_values(void **state) {
    (void)state;
    static const char declaration[] = "YK_API yk_tensor yk_";
    catalog checks = select_checks(NULL);
    glob_t headers;
    assert_int_equal(glob("include/yoke/*.h", 0, NULL, &headers), 0);
    int ops = 0;
    for (char **path = headers.gl_pathv; *path; path++) {
        char *header = read_bytes(*path, NULL);
        for (const char *at = header; declares_ops(*path) && (at = strstr(at, declaration));
             ops++) {
            at += strlen(declaration);
            phrase filter = phrase_format("*.%.*s", (int)strcspn(at, "("), at);
            if (!any_matches(&checks, filter.text)) {
                fail_msg("src/tools/check has no row for yk_%s of %s", filter.text + 2, *path);
            }
            if (!pytorch_was_asked(&checks, filter.text)) {
                fail_msg("tests/data/ops has nothing for yk_%s; give it a row with small operands, "
                         "and run tests/reference/make_op_references.py",
                         filter.text + 2);
            }
        }
        free(header);
    }
    assert_true(ops > 80);
    globfree(&headers);
    free(checks.items);
}

/* The command that repeats a failure relies on this. */
static void a_name_picks_its_check_alone_and_needs_no_quotes(void **state) {
    (void)state;
    catalog checks = select_checks(NULL);
    for (const check *c = checks.items; c < checks.items + checks.count; c++) {
        const char *name = c->name.text;
        assert_int_equal(strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-."), strlen(name));
        for (const check *other = checks.items; other < checks.items + checks.count; other++) {
            assert_int_equal(filter_matches(name, other->name.text), other == c);
        }
    }
    free(checks.items);
}

/* A GPU with matrices, and OpenCL on a CPU. */
static const hal_info devices[] = {
    {HAL_VULKAN, .matrices = {2, {{YK_F16, 16, 16, 16}, {YK_BF16, 16, 16, 16}}, 32}},
    {HAL_OPENCL},
};

static yk_context *imagine_device(const hal_info *device) {
    yk_context *yk = imagine(1, GIB, NULL);
    kernel_target *target = &context_alter_machine(yk)->devices[0].target;
    target->shared_bytes = MIB;
    if (device->api == HAL_OPENCL) {
        target->language = KERNEL_OPENCL;
        target->style = KERNEL_REGISTER;
        target->vector_width = 16;
    }
    return yk;
}

static void note_shaders(const plan *p, bool *used) {
    for (int i = 0; i < p->devices[0].commands.count; i++) {
        const launch *l = p->devices[0].commands.items[i].launch;
        for (int s = 0; l && shader_sources[s].name; s++) {
            assert_true(s < MAX_SHADERS);
            used[s] = used[s] || strstr(l->source, (const char *)shader_sources[s].text);
        }
    }
}

static bool has_kernel_with(const plan *p, const char *words) {
    for (int i = 0; i < p->devices[0].commands.count; i++) {
        const launch *l = p->devices[0].commands.items[i].launch;
        if (l && strstr(l->source, words)) {
            return true;
        }
    }
    return false;
}

/* Matrices are used only where the operands suit them. */
static void assert_as_named(const check *c, const plan *p) {
    bool names_matrices = strncmp(c->variant.name.text, "matrix", strlen("matrix")) == 0;
    if (names_matrices != has_kernel_with(p, "#define MATRIX_M ")) {
        fail_msg("%s is wrong about its matrices", c->name.text);
    }
    if (names_matrices && has_kernel_with(p, "#define A_VECTORS ")) {
        fail_msg("%s has a product without matrices", c->name.text);
    }
}

/* So no reference is all zeros, and no tolerance is wide. */
static void assert_sees_a_small_error(const trial *t) {
    double error = dtype_is_half(t->check->variant.type) ? 0.03 : 0.003;
    assert_true(t->outcome_count > 0);
    for (const outcome *o = t->outcomes; o < t->outcomes + t->outcome_count; o++) {
        size_t i = 0;
        while (i < o->count && !(error * fabs(o->expected[i]) > o->allowed[i])) {
            i++;
        }
        if (i == o->count) {
            fail_msg("%s would pass if %s were off by %g", t->check->name.text, o->name.text,
                     error);
        }
    }
}

/* False if the device cannot run it. */
static bool plan_check(const check *c, const hal_info *device, bool *used) {
    trial t = {c, imagine_device(device)};
    bool runs = !check_aim(c, device, &context_alter_machine(t.yk)->devices[0].target);
    if (runs) {
        plan *p = NULL;
        assert_ok(t.yk, trial_record(&t));
        assert_sees_a_small_error(&t);
        assert_ok(t.yk, step_preview(t.yk, __func__, false));
        assert_ok(t.yk, plan_build(context_machine(t.yk), context_program(t.yk), &p,
                                   context_failure(t.yk)));
        assert_as_named(c, p);
        note_shaders(p, used);
        plan_destroy(p);
    }
    yk_close(t.yk);
    trial_free(&t);
    return runs;
}

/* Only `yoke bench` runs it, as its yardstick. */
static bool computes_nothing(const char *shader) {
    return strcmp(shader, "copy") == 0;
}

/* Large rows take long, and add only parts and blocks of kernels that small ones have. */
static void every_shader_has_a_row_that_sees_a_small_error(void **state) {
    (void)state;
    catalog checks = select_checks("!*.large");
    bool used[MAX_SHADERS] = {0};
    for (const check *c = checks.items; c < checks.items + checks.count; c++) {
        bool runs = false;
        bool is_one_step = c->family->reach == REACH_DEVICE || c->family == &storage_family;
        for (size_t d = 0; is_one_step && d < COUNT_OF(devices); d++) {
            runs |= plan_check(c, &devices[d], used);
        }
        assert_true(runs || !is_one_step);
    }
    for (int s = 0; shader_sources[s].name; s++) {
        if (!used[s] && !computes_nothing(shader_sources[s].name)) {
            fail_msg("no row of src/tools/check uses the shader %s", shader_sources[s].name);
        }
    }
    free(checks.items);
}

static void a_shape_in_a_name_is_the_one_that_runs(void **state) {
    (void)state;
    catalog checks = select_checks("*.shared-64x64-8x4,*.matrix-2x4-4x2");
    assert_int_equal(checks.count, 5);
    for (const check *c = checks.items; c < checks.items + checks.count; c++) {
        kernel_target target = {
            .max_group_size = 256, .shared_bytes = 48 * KIB, .max_loop_trips = UINT32_MAX};
        assert_null(check_aim(c, &devices[0], &target));
        product_variant v = product_choose(&target, (product_size){9, 2000, 50, 1});
        assert_int_equal(v.block[0], c->variant.type == YK_F16 ? 128 : 64);
        assert_int_equal(v.block[1], v.block[0]);
        target.max_group_size = 64;
        assert_contains(check_aim(c, &devices[0], &target), "exceeds the device's workgroups");
    }
    free(checks.items);
}

static void a_nan_or_an_infinity_is_beyond_any_tolerance(void **state) {
    (void)state;
    float found[] = {1.5F, NAN, INFINITY, 2};
    trial t = {.outcome_count = 1,
               .outcomes = {{{"y"},
                             YK_F32,
                             {1, {4}},
                             4,
                             found,
                             (double[]){1, 1, 1, 1},
                             (double[]){0.5, FLT_MAX, FLT_MAX, 0.99}}}};
    assert_false(trial_judge(&t));
    assert_contains(t.failure.message, "y [4] is wrong in 3 of 4 elements; number 1 is nan");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_public_op_has_a_row_and_pytorchs_values),
        cmocka_unit_test(a_name_picks_its_check_alone_and_needs_no_quotes),
        cmocka_unit_test(every_shader_has_a_row_that_sees_a_small_error),
        cmocka_unit_test(a_shape_in_a_name_is_the_one_that_runs),
        cmocka_unit_test(a_nan_or_an_infinity_is_beyond_any_tolerance),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
