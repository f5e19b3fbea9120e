#include "support/gpu_runs.h"

#include "support/contexts.h"
#include "support/json_fields.h"
#include "support/matrices.h"
#include "support/products.h"
#include "support/references.h"
#include "support/runs.h"
#include "support/testing.h"

#include "base/shape.h"
#include "runtime/parts.h"

#include <stdlib.h>
#include <string.h>

/* As in the script. */
enum { CLASSES = 7, PICTURE_KEY = 1, VOCABULARY = 131, LOSS_SCALE = 1024 };

enum { MAX_PATHS = 5 };

/* [B, 3, side, side]: noise around a color for each picture. */
static yk_tensor pictures(const run *r, yk_context *yk, int64_t side) {
    yk_shape shape;
    float *colors = run_read(r, "colors", &shape);
    shape.dims[2] = shape.dims[3] = side;
    float *values = draw_noise(PICTURE_KEY, 0, 1, (size_t)shape_elements(shape));
    for (int64_t i = 0; i < shape_elements(shape); i++) {
        values[i] += colors[i / (side * side)];
    }
    yk_tensor x = yk_input(yk, values, YK_F32, shape);
    free(values);
    free(colors);
    return x;
}

static yk_tensor cnn(const run *r, yk_context *yk) {
    return yk_cnn(pictures(r, yk, 16), YK_OPTIONS(yk_model_options, .classes = CLASSES));
}

static yk_tensor resnet18(const run *r, yk_context *yk) {
    return yk_resnet18(pictures(r, yk, 32), YK_OPTIONS(yk_model_options, .classes = CLASSES));
}

static yk_tensor convolve_and_normalize(yk_tensor x, const char *convolution, const char *norm,
                                        int64_t channels, int size, int stride) {
    const yk_conv2d_options *options =
        YK_OPTIONS(yk_conv2d_options, .stride = stride, .padding = size / 2, .no_bias = true);
    return yk_batch_norm(yk_conv2d(x, convolution, channels, size, options), norm, NULL);
}

static yk_tensor bottleneck(yk_tensor x, const char *scope, int stride) {
    yk_scope_begin(yk_tensor_context(x), scope);
    yk_tensor y = yk_relu(convolve_and_normalize(x, "conv1", "bn1", 16, 1, 1));
    y = yk_relu(convolve_and_normalize(y, "conv2", "bn2", 16, 3, stride));
    y = convolve_and_normalize(y, "conv3", "bn3", 64, 1, 1);
    if (stride > 1) {
        x = convolve_and_normalize(x, "downsample.0", "downsample.1", 64, 1, stride);
    }
    y = yk_relu(yk_add(y, x));
    yk_scope_end(yk_tensor_context(x));
    return y;
}

/* Two blocks stand in for ResNet-50, which is too slow for CI. */
static yk_tensor bottlenecks(const run *r, yk_context *yk) {
    yk_tensor x = yk_relu(convolve_and_normalize(pictures(r, yk, 16), "conv1", "bn1", 16, 3, 1));
    x = bottleneck(bottleneck(x, "layer1.0", 2), "layer1.1", 1);
    return yk_linear(yk_flatten(yk_adaptive_average_pool(x, 1, 1)), "fc", CLASSES);
}

static yk_tensor gpt2(const run *r, yk_context *yk) {
    const yk_gpt2_options *options =
        YK_OPTIONS(yk_gpt2_options, .vocabulary = VOCABULARY, .positions = 72, .width = 64,
                   .layers = 2, .heads = 2);
    return yk_reshape(yk_gpt2(run_input(r, yk, "inputs"), options), YK_SHAPE(-1, VOCABULARY));
}

/* A fast path, as it shows in a plan's list of kernels. */
typedef struct path {
    const char *kernel; /* the kind */
    const char *words;  /* in its source */
    bool on_matrices;   /* if so, it is taken only in f16 */
} path;

static const path channels_last = {"convolution", "#define EVEN_PIXELS"};
static const path matrix_convolution = {"convolution", "#define EVEN_PIXELS", true};
static const path norm_in_epilogue = {"convolution", "#define REDUCES_COLUMNS 1", true};
static const path relu_signs = {"map", "STORE8_SIGNS(b"};
static const path channels_last_pool = {"pool", "#define CHANNELS_LAST 1"};
static const path matrix_matmul = {"matmul", "", true};
static const path matrix_attention = {"attention", "", true};
static const path norm_in_registers = {"rows", ""};

typedef struct recipe {
    const char *recording;
    yk_tensor (*logits)(const run *r, yk_context *yk);
    double learning_rate;
    const path *paths[MAX_PATHS];
} recipe;

#define CONVOLUTION_PATHS &channels_last, &matrix_convolution, &norm_in_epilogue, &relu_signs

static const recipe recipes[] = {
    [GPU_CNN] = {"gpu_cnn", cnn, 0.002, {CONVOLUTION_PATHS, &channels_last_pool}},
    [GPU_BOTTLENECKS] = {"gpu_bottlenecks", bottlenecks, 0.02, {CONVOLUTION_PATHS}},
    [GPU_RESNET18] = {"gpu_resnet18", resnet18, 0.002, {CONVOLUTION_PATHS, &channels_last_pool}},
    [GPU_GPT2] = {"gpu_gpt2", gpt2, 0.1, {&matrix_matmul, &matrix_attention, &norm_in_registers}},
};

static bool takes_path(const json_t *kernels, const path *wanted) {
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        if (strcmp(string(kernel, "kernel"), wanted->kernel) == 0 &&
            strstr(string(kernel, "source"), wanted->words) &&
            (!wanted->on_matrices || number(kernel, "subgroup_size") > 0)) {
            return true;
        }
    }
    return false;
}

/* Of the open step, on the first device. */
static void assert_takes_paths(const run *r, yk_context *yk, const recipe *model) {
    scratch_name list = scratch_file(r->folder, "kernels.jsonl");
    const char *explanation;
    assert_ok(yk, yk_explain(yk, YK_OPTIONS(yk_explain_options, .kernels_path = list.path),
                             &explanation));
    json_t *kernels = read_json_lines(list.path);
    for (size_t i = 0; i < MAX_PATHS && model->paths[i]; i++) {
        const path *wanted = model->paths[i];
        if ((r->f16 || !wanted->on_matrices) && !takes_path(kernels, wanted)) {
            fail_msg("no %s kernel%s has \"%s\"", wanted->kernel,
                     wanted->on_matrices ? " on matrices" : "", wanted->words);
        }
    }
    json_decref(kernels);
}

/* lavapipe compiles a product with large tiles several times as slowly, and again for each device.
 * So all products get a small tile here, and `yoke check` has the others. */
static yk_context *open_with_small_tiles(const run *r, int devices) {
    /* The layer shows a GPU, whose time-out is too short for a CPU driver's first step. */
    yk_context *yk = open_devices(
        devices, YK_OPTIONS(yk_options, .precision = r->f16 ? YK_F16 : YK_F32,
                            .kernels = r->f16 ? "matrix" : "shared", .timeout_seconds = 600));
    for (int d = 0; d < devices; d++) {
        context_alter_machine(yk)->devices[d].target.only_shape =
            shape_named(r->f16 ? "matrix-2x2-1x1" : "shared-32x32-4x4");
    }
    return yk;
}

static void train(run *r, const recipe *model, int devices) {
    yk_context *yk = open_with_small_tiles(r, devices);
    const yk_loss_scaling_options *scaling =
        YK_OPTIONS(yk_loss_scaling_options, .scale = LOSS_SCALE, .off = !r->f16);
    assert_ok(yk, yk_set_loss_scaling(yk, scaling));
    run_start(r, yk);
    yk_optimizer *sgd = create_sgd(yk, model->learning_rate);
    for (size_t step = 0; step < run_recorded_losses(r); step++) {
        float value = 0;
        yk_step_begin(yk);
        yk_tensor logits = model->logits(r, yk);
        yk_tensor labels = yk_reshape(run_input(r, yk, "labels"), YK_SHAPE(-1));
        yk_tensor loss = yk_cross_entropy(logits, labels, NULL);
        yk_minimize(sgd, loss);
        yk_fetch(loss, &value, sizeof value);
        if (step == 0) {
            assert_takes_paths(r, yk, model);
        }
        assert_ok(yk, yk_step_end(yk));
        run_note_loss(r, value);
    }
    assert_ok(yk, yk_replicas_check(yk));
    assert_ok(yk, yk_weights_save(yk, r->weights.path, NULL));
    yk_close(yk);
}

static run open_recording(const recipe *model, yk_dtype precision, const char *folder) {
    if (precision == YK_F16) {
        require_matrices();
    }
    run r = run_open(model->recording, folder);
    r.f16 = precision == YK_F16;
    return r;
}

void assert_gpu_model_matches(gpu_model which, yk_dtype precision, const char *folder) {
    run r = open_recording(&recipes[which], precision, folder);
    train(&r, &recipes[which], 1);
    run_assert_match(&r);
    train(&r, &recipes[which], 3);
    run_assert_match(&r);
    run_close(&r);
}

/* In SGD, that is the same as scaling the learning rate. */
void assert_scaled_gradient_differs(gpu_model which, yk_dtype precision, const char *folder) {
    recipe scaled = recipes[which];
    scaled.learning_rate *= 0.9;
    run r = open_recording(&scaled, precision, folder);
    train(&r, &scaled, 1);
    assert_true(run_loss_error(&r) > 1);
    assert_true(run_weight_error(&r) > 1);
    run_close(&r);
}
