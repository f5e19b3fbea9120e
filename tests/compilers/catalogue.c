/* Prints the kernels that a GPU gets by default, as lines of JSON: where each comes from, its name,
 * and its source in one language. Most come from real plans, with their fused work. The rest are
 * products of sizes that those plans lack. No device is involved. */
#include "base/numbers.h"
#include "kernels/product_kinds.h"
#include "support/contexts.h"
#include "support/imagined.h"
#include "support/products.h"
#include "support/testing.h"

#include <jansson.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_kernel(const char *origin, const launch *l) {
    json_t *line = json_pack("{ss ss ss}", "origin", origin, "name", l->name, "source", l->source);
    assert_int_equal(json_dumpf(line, stdout, 0), 0);
    assert_true(puts("") >= 0);
    json_decref(line);
}

/* AMD's for GLSL, and Intel's for OpenCL C. */
static yk_context *imagine_gpu(kernel_language language) {
    yk_context *yk = imagine(1, GIB, NULL);
    kernel_target *target = &context_alter_machine(yk)->devices[0].target;
    target->language = language;
    target->shared_bytes = 64 * KIB;
    target->max_bindings = KERNEL_MAX_BINDINGS;
    target->byte_storage = target->half_storage = true;
    target->family = language == KERNEL_OPENCL ? FAMILY_INTEL : FAMILY_AMD;
    return yk;
}

static yk_tensor pictures(yk_context *yk, int64_t count, int64_t channels, int64_t side) {
    return imagine_batch(yk, YK_F32, YK_SHAPE(count, channels, side, side));
}

static plan *plan_mlp(yk_context *yk) {
    return plan_classifier(yk_mlp(pictures(yk, 256, 1, 28), NULL));
}

static plan *plan_cnn(yk_context *yk) {
    return plan_classifier(yk_cnn(pictures(yk, 256, 1, 28), NULL));
}

static plan *plan_resnet18(yk_context *yk) {
    return plan_classifier(yk_resnet18(pictures(yk, 64, 3, 224), NULL));
}

static plan *plan_resnet50(yk_context *yk) {
    return plan_classifier(yk_resnet50(pictures(yk, 64, 3, 224), NULL));
}

static plan *plan_resnet50_in_f16(yk_context *yk) {
    graph_of(yk)->precision = YK_F16;
    kernel_target *target = &context_alter_machine(yk)->devices[0].target;
    target->preserve_mode = target->detects_overflow = target->language == KERNEL_GLSL;
    return plan_resnet50(yk);
}

static plan *plan_gpt2(yk_context *yk) {
    yk_tensor logits = yk_gpt2(imagine_batch(yk, YK_I32, YK_SHAPE(4, 1024)),
                               YK_OPTIONS(yk_gpt2_options, .layers = 2, .dropout = 0.1F));
    yk_tensor labels = imagine_batch(yk, YK_I32, YK_SHAPE(4096));
    return plan_training(yk,
                         yk_cross_entropy(yk_reshape(logits, YK_SHAPE(4096, 50257)), labels, NULL));
}

static plan *plan_gpt2_in_bf16(yk_context *yk) {
    graph_of(yk)->precision = YK_BF16;
    return plan_gpt2(yk);
}

static yk_tensor total(yk_tensor x) {
    return yk_sum(yk_multiply(x, x), YK_ALL_AXES);
}

/* Products of a language model's sizes, and a lookup, on weights that an f16 run reads as they are
 * stored. */
static plan *plan_on_base(yk_context *yk, yk_storage how) {
    assert_ok(yk, yk_step_end(yk));
    assert_ok(yk, yk_set_storage(yk, "base", how));
    graph_of(yk)->precision = YK_F16;
    yk_step_begin(yk);
    yk_tensor x =
        yk_embedding(imagine_batch(yk, YK_I32, YK_SHAPE(512)), "base.table", 1024, 4096, NULL);
    x = yk_multiply(x, yk_parameter(yk, "adapter", YK_SHAPE(4096), NULL));
    x = yk_silu(yk_linear(x, "base.up", 14336));
    return plan_classifier(yk_linear(yk_linear(x, "base.down", 4096), "base.keys", 1024));
}

static plan *plan_on_bf16(yk_context *yk) {
    return plan_on_base(yk, YK_STORE_BF16);
}

static plan *plan_on_nf4(yk_context *yk) {
    return plan_on_base(yk, YK_STORE_NF4);
}

/* Bare heads, wide ones with every option, and a sequence that takes two passes, as it does when
 * one of the devices has a loop limit. That device gets no work here. */
static plan *plan_attentions(yk_context *yk) {
    machine *m = context_alter_machine(yk);
    machine_device *limited = &m->devices[m->device_count++];
    *limited = m->devices[0];
    limited->share = limited->data_share = 0;
    limited->target.max_loop_trips = 60000;
    yk_tensor bare = yk_parameter(yk, "bare", YK_SHAPE(8, 12, 197, 64), NULL);
    yk_tensor wide = yk_parameter(yk, "wide", YK_SHAPE(2, 8, 1024, 128), NULL);
    yk_tensor mask = yk_parameter(yk, "mask", YK_SHAPE(2, 8, 1024, 1024), NULL);
    yk_tensor lengthy = yk_parameter(yk, "lengthy", YK_SHAPE(1, 2, 16384, 30), NULL);
    yk_tensor loss = total(yk_attention(bare, bare, bare, NULL));
    yk_attention_options every = {sizeof every, .causal = true, .mask = mask, .dropout = 0.1F,
                                  .name = "drop"};
    loss = yk_add(loss, total(yk_attention(wide, wide, wide, &every)));
    return plan_training(yk, yk_add(loss, total(yk_attention(lengthy, lengthy, lengthy, NULL))));
}

/* What the models above lack, with clipped SGD. */
static plan *plan_other_ops(yk_context *yk) {
    yk_tensor x = yk_parameter(yk, "x", YK_SHAPE(32, 96, 56, 56), NULL);
    for (int stride = 1; stride <= 2; stride++) {
        yk_tensor weight = yk_parameter(yk, "depthwise", YK_SHAPE(96, 1, 3, 3), NULL);
        x = yk_convolve(
            x, weight, YK_OPTIONS(yk_window_options, .stride = stride, .padding = 1, .groups = 96));
    }
    x = yk_convolve(x, yk_parameter(yk, "wide", YK_SHAPE(96, 1, 7, 7), NULL),
                    YK_OPTIONS(yk_window_options, .padding = 3, .groups = 96));
    x = yk_convolve(x, yk_parameter(yk, "grouped", YK_SHAPE(96, 32, 3, 3), NULL),
                    YK_OPTIONS(yk_window_options, .padding = 2, .dilation = 2, .groups = 3));
    x = yk_convolve(x, yk_parameter(yk, "thin", YK_SHAPE(96, 4, 3, 3), NULL),
                    YK_OPTIONS(yk_window_options, .padding = 1, .groups = 24));
    x = yk_average_pool(yk_upsample(x, 40, 40, YK_UPSAMPLE_BILINEAR), 2, NULL);
    x = yk_adaptive_max_pool(x, 7, 7);
    x = yk_gather(x, 1, imagine_batch(yk, YK_I32, YK_SHAPE(32, 8, 7, 7)));
    yk_optimizer *sgd = NULL;
    yk_optimizer_options options = {sizeof options, YK_SGD, .momentum = 0.9, .clip_norm = 1};
    assert_ok(yk, yk_optimizer_create(yk, &options, &sgd));
    yk_tensor loss = total(x);
    yk_minimize(sgd, loss);
    return plan_updates(yk, loss);
}

/* The scatters are large enough for the sorted method. */
static plan *plan_scatters(yk_context *yk) {
    yk_tensor x = yk_parameter(yk, "x", YK_SHAPE(1 << 17, 8), NULL);
    yk_tensor indices = imagine_batch(yk, YK_I32, YK_SHAPE(1 << 17));
    x = yk_scatter_slices(x, 0, indices, yk_cumsum(x, 0), YK_SCATTER_MAX);
    return plan_training(yk, total(yk_sort(x, 0, false, NULL)));
}

static void print_plans(kernel_language language) {
    static const struct {
        const char *origin;
        plan *(*make)(yk_context *yk);
    } models[] = {
        {"mlp", plan_mlp},
        {"cnn", plan_cnn},
        {"resnet18", plan_resnet18},
        {"resnet50", plan_resnet50},
        {"resnet50-f16", plan_resnet50_in_f16},
        {"gpt2", plan_gpt2},
        {"gpt2-bf16", plan_gpt2_in_bf16},
        {"base-bf16", plan_on_bf16},
        {"base-nf4", plan_on_nf4},
        {"attention", plan_attentions},
        {"ops", plan_other_ops},
        {"scatters", plan_scatters},
    };
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        yk_context *yk = imagine_gpu(language);
        plan *p = models[i].make(yk);
        const command *commands = p->devices[0].commands.items;
        for (int c = 0; c < p->devices[0].commands.count; c++) {
            if (commands[c].launch) {
                print_kernel(models[i].origin, commands[c].launch);
            }
        }
        plan_destroy(p);
        yk_close(yk);
    }
}

static void print_product(const char *origin, const kernel_target *target, workload work,
                          bool misaligned) {
    launch built = product_case_launch(
        &(product_case){.work = work, .offset = misaligned, .gap = misaligned}, target);
    print_kernel(origin, &built);
    free(built.source);
}

/* Every layout of a matmul, and every direction of each kind of convolution, with m by n sums. */
static void print_products(const kernel_target *target, uint32_t m, uint32_t n) {
    for (int form = 0; form < 8; form++) {
        workload work = {.matmul = {m, n, 64}, .transposed = {form & 1, form & 2}};
        print_product("shapes", target, work, form & 4);
    }
    for (uint32_t kind = 0; kind < 3; kind++) {
        uint32_t size = kind == 0 ? 1 : 3;
        uint32_t stride = kind == 2 ? 2 : 1;
        window w = {{4 * stride, 4 * stride},
                    .size = {size, size},
                    .stride = {stride, stride},
                    .padding = {size / 2, size / 2}};
        convolution_problem problems[] = {
            {CONVOLUTION_FORWARD, m / 16, 8, n, w},
            {CONVOLUTION_INPUT_GRADIENT, m / 16, n, 8, w},
            {CONVOLUTION_WEIGHT_GRADIENT, 4, n / size / size, m, w},
        };
        for (size_t i = 0; i < COUNT_OF(problems); i++) {
            print_product("shapes", target, workload_of_convolution(problems[i]), false);
        }
    }
}

/* What only `yoke tune` picks, on a large, a flat and a small matmul. */
static void print_settings(kernel_target target) {
    static const matmul_problem sizes[] = {{1024, 1024, 1024}, {16, 1024, 64}, {32, 32, 64}};
    for (uint8_t setting = 1; product_shared_setting(setting); setting++) {
        target.settings[KNOB_SHARED] = setting;
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            print_product("tuned", &target, (workload){.matmul = sizes[i]}, false);
        }
    }
}

/* On one compute unit, sizes that are a few blocks of some shape get that shape. */
static void print_shapes(kernel_language language) {
    static const uint32_t sizes[][2] = {{128, 1152}, {64, 1152}, {1152, 64}, {192, 64},
                                        {32, 1152},  {1152, 32}, {32, 576}};
    yk_context *yk = imagine_gpu(language);
    kernel_target target = context_alter_machine(yk)->devices[0].target;
    yk_close(yk);
    target.compute_units = 1;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        print_products(&target, sizes[i][0], sizes[i][1]);
    }
    print_settings(target);
    target.style = KERNEL_PLAIN;
    print_product("baseline", &target, (workload){.matmul = {1024, 1024, 1024}}, false);
}

int main(int argc, char **argv) {
    if (argc != 2 || (strcmp(argv[1], "glsl") != 0 && strcmp(argv[1], "opencl") != 0)) {
        (void)fprintf(stderr, "Usage: kernel_catalogue glsl|opencl\n");
        return 2;
    }
    kernel_language language = strcmp(argv[1], "glsl") == 0 ? KERNEL_GLSL : KERNEL_OPENCL;
    print_plans(language);
    print_shapes(language);
    return 0;
}
