/* Wrong calls across the API. Each must fail its step with words that name the call and what was
 * wrong with its operands, change nothing, and leave the next step working. */
#include "support/contexts.h"
#include "support/runs.h"
#include "support/testing.h"

#include "base/text.h"
#include "tools/check/elementwise.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static yk_tensor zeros(yk_context *yk, yk_dtype type, yk_shape shape) {
    static const int32_t data[1024];
    return yk_input(yk, data, type, shape);
}

typedef struct fixture {
    yk_context *yk;
    yk_context *other;
    yk_optimizer *sgd;
    float expected_weight;
    int faults;
} fixture;

#define F32(...) zeros(f->yk, YK_F32, YK_SHAPE(__VA_ARGS__))
#define I32(...) zeros(f->yk, YK_I32, YK_SHAPE(__VA_ARGS__))
#define PARAMETER(name, ...) yk_parameter(f->yk, name, YK_SHAPE(__VA_ARGS__), NULL)

static int open_fixture(void **state) {
    fixture *f = calloc(1, sizeof *f);
    assert_non_null(f);
    f->yk = open_devices(2, NULL);
    f->other = open_devices(1, NULL);
    f->sgd = create_sgd(f->yk, 1);
    *state = f;
    return 0;
}

static int close_fixture(void **state) {
    fixture *f = *state;
    yk_close(f->yk);
    yk_close(f->other);
    free(f);
    return 0;
}

/* Opens a step whose update, if it happens, takes 3 from the weight. */
static void begin_training(fixture *f) {
    yk_step_begin(f->yk);
    yk_tensor x = yk_input(f->yk, (const float[]){1, 2}, YK_F32, YK_SHAPE(2));
    yk_minimize(f->sgd, yk_sum(yk_multiply(x, PARAMETER("w", 1)), 0));
}

static void assert_next_step_works(fixture *f) {
    begin_training(f);
    assert_ok(f->yk, yk_step_end(f->yk));
    f->expected_weight -= 3;
    float weight = NAN;
    assert_ok(f->yk, yk_parameter_read(f->yk, "w", &weight, sizeof weight));
    assert_true(weight == f->expected_weight);
    assert_int_equal(yk_parameter_count(f->yk), 1);
}

/* `words` has the pieces that the error must hold, between bars. */
static void check_error(fixture *f, const char *call, yk_status status, const char *words) {
    const char *error = yk_error(f->yk);
    bool clear = strstr(error, phrase_format("%.*s", (int)strcspn(call, "("), call).text);
    for (const char *piece = words; *piece; piece += *piece == '|') {
        int length = (int)strcspn(piece, "|");
        clear = clear && strstr(error, phrase_format("%.*s", length, piece).text);
        piece += length;
    }
    if (status != YK_ERROR_ARGUMENT || !clear) {
        print_error("%s\n    should say \"%s\", but gave %d: %s\n", call, words, status, error);
        f->faults++;
    }
    if (status != YK_OK) {
        assert_next_step_works(f);
    }
}

static void end_refused_step(fixture *f, const char *call, const char *words) {
    yk_status status = yk_step_end(f->yk);
    f->expected_weight -= status == YK_OK ? 3.0F : 0.0F;
    check_error(f, call, status, words);
}

/* A row of the tables: for a call within a step, and for one that gives a status of its own. */
#define REFUSED(call, words) (begin_training(f), (void)(call), end_refused_step(f, #call, words))
#define FAILS(call, words) check_error(f, #call, call, words)

/* For a layer that leaves a check to the op inside it, which then names the layer's scope. */
#define REFUSED_BY(op, call, scope, words) \
    (begin_training(f), (void)(call), end_refused_step(f, #op, "(in \"" scope "\")|" words))

static void wrong_shapes_are_refused(void **state) {
    fixture *f = *state;
    REFUSED(yk_input(f->yk, f, YK_F32, YK_SHAPE(0, 3)), "[0, 3]");
    REFUSED(yk_constant(f->yk, f, YK_F32, YK_SHAPE(2, -1)), "[2, -1]");
    REFUSED(yk_random_normal(f->yk, "noise", YK_SHAPE(4, 0)), "[4, 0]");
    REFUSED(yk_random_uniform(f->yk, "noise", YK_SHAPE(-4)), "[-4]");
    REFUSED(yk_arange(f->yk, -2), "-2");
    REFUSED(yk_one_hot(I32(4), -3), "-3");
    REFUSED(yk_parameter(f->yk, "p", YK_SHAPE(2, 0), NULL), "\"p\"|[2, 0]");
    REFUSED(yk_add(F32(4, 3), F32(5)), "[4, 3]|[5]");
    REFUSED(yk_divide(F32(4, 3), F32(3, 1)), "[4, 3]|[3, 1]");
    REFUSED(yk_maximum(F32(4, 3), F32(5)), "[4, 3]|[5]");
    REFUSED(yk_greater(F32(4, 3), F32(5)), "[4, 3]|[5]");
    REFUSED(yk_where(F32(4, 3), F32(3), F32(5)), "[4, 3]|[5]");
    REFUSED(yk_reshape(F32(4, 3), YK_SHAPE(5, -1)), "[4, 3]|[5, -1]");
    REFUSED(yk_concat((yk_tensor[2]){F32(4, 3), F32(4, 2)}, 2, 0), "[4, 3]|[4, 2]");
    REFUSED(yk_slice(F32(4, 3), 1, 2, 2), "[4, 3]");
    REFUSED(yk_pad(F32(4, 3), 1, -2, -1, 0), "[4, 3]");
    REFUSED(yk_gather(F32(4, 3), 1, I32(4)), "[4, 3]|[4]");
    REFUSED(yk_top_k(F32(4, 3), 5, NULL), "[4, 3]|5");
    REFUSED(yk_variance(F32(4, 1), 1, 1), "[4, 1]");
    REFUSED(yk_matmul(F32(4, 3), F32(4, 3)), "[4, 3]");
    REFUSED(yk_matmul(F32(2, 4, 3), F32(5, 3, 2)), "[2, 4, 3]|[5, 3, 2]");
    REFUSED(yk_convolve(F32(1, 2, 4, 4), F32(2, 3, 3, 3), NULL), "[1, 2, 4, 4]|[2, 3, 3, 3]");
    REFUSED(yk_convolve_transposed(F32(1, 2, 4, 4), F32(3, 2, 3, 3), NULL),
            "[1, 2, 4, 4]|[3, 2, 3, 3]");
    REFUSED(yk_max_pool(F32(1, 2, 4, 4), 5, NULL), "[1, 2, 4, 4]");
    REFUSED(yk_average_pool(F32(2, 4), 2, NULL), "[2, 4]");
    REFUSED(yk_adaptive_average_pool(F32(2, 4), 1, 1), "[2, 4]");
    REFUSED(yk_adaptive_max_pool(F32(1, 2, 4, 4), -7, 1), "-7");
    REFUSED(yk_upsample(F32(2, 4), 8, 8, YK_UPSAMPLE_NEAREST), "[2, 4]");
    REFUSED(yk_attention(F32(2, 1, 4, 3), F32(2, 1, 4, 5), F32(2, 1, 4, 3), NULL),
            "[2, 1, 4, 3]|[2, 1, 4, 5]");
    REFUSED(yk_attention(F32(2, 1, 4, 3), F32(2, 1, 4, 3), F32(2, 1, 4, 3),
                         YK_OPTIONS(yk_attention_options, .mask = F32(5, 5))),
            "[5, 5]");
    REFUSED(yk_normalize_batch(F32(4, 3), 0, F32(5), F32(3), 1e-5, NULL, NULL), "[4, 3]|[5]");
    REFUSED(yk_normalize_groups(F32(4, 6), 2, F32(6), F32(5), 1e-5), "[4, 6]|[5]");
    REFUSED(yk_normalize_layer(F32(4, 3), 1, F32(4), YK_NO_TENSOR, 1e-5), "[4, 3]|[4]");
    REFUSED(yk_normalize_rms(F32(4, 3), 1, F32(4), 1e-5), "[4, 3]|[4]");
    REFUSED(yk_cross_entropy(F32(4, 3), I32(5), NULL), "[4, 3]|[5]");
    REFUSED(yk_cross_entropy(F32(4, 3), I32(4),
                             YK_OPTIONS(yk_cross_entropy_options, .class_weights = F32(7))),
            "[7]");
    REFUSED(yk_expand(F32(4, 3), YK_SHAPE(4, 6)), "[4, 3]|[4, 6]");
    REFUSED(yk_expand(F32(1, 3), YK_SHAPE(3)), "[1, 3]|[3]");
    REFUSED(yk_full(f->yk, YK_SHAPE(4, 0), 1), "[4, 0]");
    REFUSED(yk_tensor_extent(F32(4, 3), 2), "[4, 3]");
    REFUSED(yk_binary_cross_entropy_with_logits(F32(4, 1), F32(4), NULL), "[4, 1]|[4]");
    REFUSED(yk_l1_loss(F32(4, 1), F32(4), NULL), "[4, 1]|[4]");
    REFUSED(yk_mse_loss(F32(4, 1), F32(4), NULL), "[4, 1]|[4]");
    REFUSED(yk_backward(PARAMETER("p", 3)), "[3]");
    REFUSED(yk_differentiate(F32(3), F32(3)), "[3]");
    REFUSED(yk_set_gradient(PARAMETER("p", 3), F32(4)), "[3]|[4]");
    REFUSED(yk_fetch(F32(4), f, 4), "[4]|16 bytes");
    REFUSED(yk_read(F32(4), f, 4), "[4]|16 bytes");
    FAILS(yk_parameter_read(f->yk, "w", f, 3), "\"w\"|4 bytes");
    FAILS(yk_parameter_write(f->yk, "w", f, YK_F32, YK_SHAPE(2)), "\"w\"|[1]|[2]");
    assert_int_equal(f->faults, 0);
}

static void layers_and_models_say_which_they_are(void **state) {
    fixture *f = *state;
    REFUSED(yk_linear(yk_scalar(f->yk, 0), "fc", 2), "\"fc\"|[]");
    REFUSED_BY(yk_parameter, yk_linear(F32(4, 3), "fc", -2), "fc", "[-2, 3]");
    REFUSED(yk_linear(yk_linear(F32(4, 3), "fc", 5), "fc", 5), "fc|[4, 5]|[5, 3]");
    REFUSED(yk_linear_with(F32(4, 3), NULL, 2, NULL), "name");
    REFUSED(yk_conv2d(F32(4, 3), "conv", 2, 3, NULL), "conv|[4, 3]");
    REFUSED_BY(yk_convolve, yk_conv2d(F32(1, 2, 4, 4), "conv", 2, 5, NULL), "conv", "[1, 2, 4, 4]");
    REFUSED(yk_conv2d(F32(1, 3, 4, 4), "conv", 2, 3, YK_OPTIONS(yk_conv2d_options, .groups = 2)),
            "conv|[1, 3, 4, 4]|2 groups");
    REFUSED(yk_conv_transpose2d(F32(4, 3), "up", 2, 3, NULL), "up|[4, 3]");
    REFUSED(yk_batch_norm(F32(4), "bn", NULL), "bn|[4]");
    REFUSED_BY(yk_normalize_batch, yk_batch_norm(F32(1, 3), "bn", NULL), "bn", "[1, 3]");
    REFUSED(yk_batch_norm(F32(4, 3), "bn", YK_OPTIONS(yk_batch_norm_options, .momentum = 2)),
            "bn|momentum");
    REFUSED(yk_group_norm(F32(4, 6), "gn", 4, NULL), "gn|[4, 6]|4 groups");
    REFUSED(yk_layer_norm(F32(4, 3), "ln", YK_OPTIONS(yk_norm_options, .axes = 3)), "ln|[4, 3]");
    REFUSED(yk_rms_norm(F32(4, 3), "rms", YK_OPTIONS(yk_norm_options, .epsilon = -1)),
            "rms|epsilon");
    REFUSED_BY(yk_lookup, yk_embedding(F32(4), "table", 5, 3, NULL), "table", "f32|[4]");
    REFUSED(yk_cnn(F32(4, 3), NULL), "[4, 3]");
    REFUSED(yk_resnet18(F32(3, 8, 8), NULL), "[3, 8, 8]");
    REFUSED(yk_resnet50(F32(3, 8), NULL), "[3, 8]");
    REFUSED(yk_gpt2(F32(2, 4), NULL), "f32 [2, 4]");
    REFUSED(yk_gpt2(I32(2, 4), YK_OPTIONS(yk_gpt2_options, .positions = 3)), "[2, 4]|3 positions");
    REFUSED(yk_gpt2(I32(2, 4), YK_OPTIONS(yk_gpt2_options, .heads = 5)), "5 heads|768");
    REFUSED(yk_gpt2(I32(2, 4), YK_OPTIONS(yk_gpt2_options, .layers = 1001)), "1000 layers");
    assert_int_equal(f->faults, 0);
}

static void wrong_types_and_values_are_refused(void **state) {
    fixture *f = *state;
    REFUSED(yk_input(f->yk, f, (yk_dtype)77, YK_SHAPE(1)), "77");
    REFUSED(yk_input(f->yk, NULL, YK_F32, YK_SHAPE(1)), "NULL");
    REFUSED(yk_cast(F32(4), (yk_dtype)77), "77");
    REFUSED(yk_one_hot(F32(4), 3), "f32|[4]");
    REFUSED(yk_gather(F32(4, 3), 1, F32(4, 1)), "f32|[4, 1]");
    REFUSED(yk_lookup(F32(4, 3), F32(2)), "f32|[2]");
    REFUSED(yk_cross_entropy(F32(4, 3), F32(4), NULL), "labels are f32");
    REFUSED(yk_parameter(f->yk, "p", YK_SHAPE(2), YK_OPTIONS(yk_parameter_options, .type = YK_I32)),
            "\"p\"|f32");
    REFUSED(yk_assign(PARAMETER("p", 2), F32(2)), "buffer");
    REFUSED(yk_gradient(F32(2)), "parameter");
    REFUSED(yk_backward(F32(1)), "no parameter");
    const int32_t indices[] = {0, 9};
    REFUSED(yk_lookup(F32(4, 3), yk_input(f->yk, indices, YK_I32, YK_SHAPE(2))), "9|0 to 3");
    REFUSED(yk_gather(F32(2, 3), 1, yk_input(f->yk, indices, YK_I32, YK_SHAPE(2, 1))), "9|0 to 2");
    REFUSED(yk_cross_entropy(F32(2, 3), yk_input(f->yk, indices, YK_I32, YK_SHAPE(2)), NULL),
            "9|0 to 2");
    assert_int_equal(f->faults, 0);
}

static void wrong_axes_are_refused(void **state) {
    fixture *f = *state;
    const char *words = "[4, 3]|axis 2";
    REFUSED(yk_sum(F32(4, 3), 2), words);
    REFUSED(yk_mean(F32(4, 3), -3), "[4, 3]|axis -3");
    REFUSED(yk_logsumexp(F32(4, 3), 2), words);
    REFUSED(yk_max(F32(4, 3), 2), words);
    REFUSED(yk_min(F32(4, 3), 2), words);
    REFUSED(yk_argmax(F32(4, 3), 2), words);
    REFUSED(yk_variance(F32(4, 3), 2, 0), words);
    REFUSED(yk_softmax(F32(4, 3), 2), words);
    REFUSED(yk_log_softmax(F32(4, 3), 2), words);
    REFUSED(yk_transpose(F32(4, 3), 0, 2), words);
    REFUSED(yk_slice(F32(4, 3), 2, 0, 1), words);
    REFUSED(yk_pad(F32(4, 3), 2, 1, 1, 0), words);
    REFUSED(yk_gather(F32(4, 3), 2, I32(4, 3)), words);
    REFUSED(yk_concat((yk_tensor[1]){F32(4, 3)}, 1, 2), words);
    REFUSED(yk_permute(F32(4, 3), YK_SHAPE(1, 1)), "[4, 3]|[1, 1]");
    REFUSED(yk_normalize_layer(F32(4, 3), 3, YK_NO_TENSOR, YK_NO_TENSOR, 1e-5), "[4, 3]");
    assert_int_equal(f->faults, 0);
}

#define WINDOW(...) YK_OPTIONS(yk_window_options, __VA_ARGS__)
#define OPTIMIZER(...) YK_OPTIONS(yk_optimizer_options, __VA_ARGS__)
#define PLACEMENT(...) YK_OPTIONS(yk_placement_options, __VA_ARGS__)

static void wrong_options_are_refused(void **state) {
    fixture *f = *state;
    REFUSED(yk_dropout(F32(4), "drop", 1.5F), "1.5");
    REFUSED(yk_dropout(F32(4), NULL, 0.5F), "name");
    REFUSED(yk_convolve(F32(1, 2, 4, 4), F32(2, 2, 3, 3), WINDOW(.stride = -1)), "stride");
    REFUSED(yk_convolve_transposed(F32(1, 2, 4, 4), F32(2, 2, 3, 3), WINDOW(.output_padding = 1)),
            "output padding 1");
    REFUSED(yk_max_pool(F32(1, 2, 4, 4), 2, WINDOW(.padding = 2)), "padding");
    REFUSED(yk_average_pool(F32(1, 2, 4, 4), 2, WINDOW(.groups = 2)), "groups");
    REFUSED(yk_upsample(F32(1, 2, 4, 4), 8, 8, (yk_upsample_mode)77), "77");
    REFUSED(yk_attention(F32(1, 1, 4, 3), F32(1, 1, 4, 3), F32(1, 1, 4, 3),
                         YK_OPTIONS(yk_attention_options, .dropout = 2, .name = "drop")),
            "2");
    REFUSED(yk_normalize_batch(F32(4, 3), -2, F32(3), F32(3), 1e-5, NULL, NULL), "-2");
    REFUSED(
        yk_cross_entropy(F32(4, 3), I32(4), YK_OPTIONS(yk_cross_entropy_options, .smoothing = 2)),
        "smoothing");
    REFUSED(yk_mse_loss(F32(4), F32(4), YK_OPTIONS(yk_loss_options, .reduction = (yk_reduction)77)),
            "77");
    REFUSED(yk_parameter(f->yk, "p", YK_SHAPE(2),
                         YK_OPTIONS(yk_parameter_options, .initializer = YK_INIT_DATA)),
            "\"p\"|data");
    REFUSED(yk_kept(f->yk, "absent", YK_NO_TENSOR), "\"absent\"");
    REFUSED(yk_scope_end(f->yk), "no scope");

    yk_optimizer *made;
    FAILS(yk_optimizer_create(f->yk, OPTIMIZER(.learning_rate = -1), &made), "learning rate");
    FAILS(yk_optimizer_create(f->yk, OPTIMIZER(.kind = YK_SGD, .nesterov = true), &made),
          "momentum");
    FAILS(yk_optimizer_create(f->yk, OPTIMIZER(.parameters = "a,,b"), &made), "a,,b");
    FAILS(yk_optimizer_add_group(f->sgd, YK_OPTIONS(yk_optimizer_group_options, .momentum = -1)),
          "momentum");
    FAILS(yk_optimizer_set_learning_rate(f->sgd, NAN), "learning rate");
    FAILS(yk_set_loss_scaling(f->yk, YK_OPTIONS(yk_loss_scaling_options, .scale = -1)), "scale");
    FAILS(yk_freeze(f->yk, "a,,b", true), "a,,b");
    FAILS(yk_release(f->yk, "absent"), "\"absent\"");
    FAILS(yk_parameter_read(f->yk, "absent", f, 4), "\"absent\"");
    FAILS(yk_parameters_blend(f->yk, "absent", "copy", 0.5), "\"absent");
    FAILS(yk_set_placement(f->yk, PLACEMENT(.kind = (yk_placement)77)), "kind");
    FAILS(yk_set_placement(f->yk, PLACEMENT(.micro_batches = -2)), "micro-batches");
    FAILS(yk_weights_load(f->yk, NULL, NULL), "path");
    FAILS(yk_weights_save(f->yk, NULL, NULL), "path");
    assert_int_equal(f->faults, 0);
}

/* Each call has a sound operand before `x`, so that it knows its context. */
static void refuse_as_later_operand(fixture *f, yk_tensor x, const char *words) {
    REFUSED(yk_add(F32(4), x), words);
    REFUSED(yk_subtract(F32(4), x), words);
    REFUSED(yk_multiply(F32(4), x), words);
    REFUSED(yk_divide(F32(4), x), words);
    REFUSED(yk_raise(F32(4), x), words);
    REFUSED(yk_remainder(F32(4), x), words);
    REFUSED(yk_logical_and(F32(4), x), words);
    REFUSED(yk_bitwise_and(I32(4), x), words);
    REFUSED(yk_maximum(F32(4), x), words);
    REFUSED(yk_minimum(F32(4), x), words);
    REFUSED(yk_equal(F32(4), x), words);
    REFUSED(yk_not_equal(F32(4), x), words);
    REFUSED(yk_less(F32(4), x), words);
    REFUSED(yk_less_equal(F32(4), x), words);
    REFUSED(yk_greater(F32(4), x), words);
    REFUSED(yk_greater_equal(F32(4), x), words);
    REFUSED(yk_where(F32(4), F32(4), x), words);
    REFUSED(yk_concat((yk_tensor[3]){F32(4), F32(4), x}, 3, 0), words);
    REFUSED(yk_gather(F32(4), 0, x), words);
    REFUSED(yk_lookup(F32(4, 3), x), words);
    REFUSED(yk_matmul(F32(4, 4), x), words);
    REFUSED(yk_convolve(F32(1, 1, 2, 2), x, NULL), words);
    REFUSED(yk_convolve_transposed(F32(1, 1, 2, 2), x, NULL), words);
    REFUSED(yk_attention(F32(1, 1, 4, 2), F32(1, 1, 4, 2), x, NULL), words);
    REFUSED(yk_attention(F32(1, 1, 4, 2), F32(1, 1, 4, 2), F32(1, 1, 4, 2),
                         YK_OPTIONS(yk_attention_options, .mask = x)),
            words);
    REFUSED(yk_normalize_batch(F32(2, 4), 0, F32(4), x, 1e-5, NULL, NULL), words);
    REFUSED(yk_normalize_groups(F32(2, 4), 2, YK_NO_TENSOR, x, 1e-5), words);
    REFUSED(yk_normalize_layer(F32(2, 4), 1, x, YK_NO_TENSOR, 1e-5), words);
    REFUSED(yk_normalize_rms(F32(2, 4), 1, x, 1e-5), words);
    REFUSED(yk_cross_entropy(F32(4, 3), x, NULL), words);
    REFUSED(yk_cross_entropy(F32(2, 4), I32(2),
                             YK_OPTIONS(yk_cross_entropy_options, .class_weights = x)),
            words);
    REFUSED(yk_binary_cross_entropy_with_logits(F32(4), x, NULL), words);
    REFUSED(yk_l1_loss(F32(4), x, NULL), words);
    REFUSED(yk_mse_loss(F32(4), x, NULL), words);
    REFUSED(yk_differentiate(F32(1), x), words);
    REFUSED(yk_set_gradient(PARAMETER("p", 4), x), words);
    REFUSED(yk_assign(yk_parameter(f->yk, "b", YK_SHAPE(4),
                                   YK_OPTIONS(yk_parameter_options, .buffer = true)),
                      x),
            words);
    REFUSED(yk_kept(f->yk, "absent", x), words);
}

static void tensors_of_another_context_are_refused(void **state) {
    fixture *f = *state;
    yk_step_begin(f->other);
    refuse_as_later_operand(f, zeros(f->other, YK_F32, YK_SHAPE(4)), "another context");
    assert_ok(f->other, yk_step_end(f->other));
    yk_step_begin(f->other);
    REFUSED(yk_minimize(f->sgd, zeros(f->other, YK_F32, YK_SHAPE(1))), "contexts differ");
    assert_int_equal(f->faults, 0);
}

static void refuse_in_ops(fixture *f, yk_tensor x, const char *words) {
    for (const formula_row *row = formula_rows; row < formula_rows + formula_row_count; row++) {
        /* A name with a dot is a further case of an op, and may call other ops first. */
        if (row->arguments == 1 && !strchr(row->head.name, '.')) {
            begin_training(f);
            row->build(&x);
            end_refused_step(f, phrase_format("yk_%s", row->head.name).text, words);
        }
    }
    REFUSED(yk_is_nan(x), words);
    REFUSED(yk_is_finite(x), words);
    REFUSED(yk_cast(x, YK_I32), words);
    REFUSED(yk_one_hot(x, 2), words);
    REFUSED(yk_reshape(x, YK_SHAPE(-1)), words);
    REFUSED(yk_expand(x, YK_SHAPE(2, 4)), words);
    REFUSED(yk_tensor_extent(x, 0), words);
    REFUSED(yk_flatten(x), words);
    REFUSED(yk_transpose(x, 0, 0), words);
    REFUSED(yk_permute(x, YK_SHAPE(0)), words);
    REFUSED(yk_slice(x, 0, 0, 1), words);
    REFUSED(yk_pad(x, 0, 1, 1, 0), words);
    REFUSED(yk_top_k(x, 1, NULL), words);
    REFUSED(yk_sum(x, 0), words);
    REFUSED(yk_mean(x, 0), words);
    REFUSED(yk_logsumexp(x, 0), words);
    REFUSED(yk_max(x, 0), words);
    REFUSED(yk_min(x, 0), words);
    REFUSED(yk_argmax(x, 0), words);
    REFUSED(yk_variance(x, 0, 0), words);
    REFUSED(yk_softmax(x, 0), words);
    REFUSED(yk_log_softmax(x, 0), words);
    REFUSED(yk_l2_normalize(x), words);
    REFUSED(yk_dropout(x, "drop", 0.5F), words);
    REFUSED(yk_max_pool(x, 2, NULL), words);
    REFUSED(yk_average_pool(x, 2, NULL), words);
    REFUSED(yk_adaptive_average_pool(x, 1, 1), words);
    REFUSED(yk_adaptive_max_pool(x, 1, 1), words);
    REFUSED(yk_upsample(x, 2, 2, YK_UPSAMPLE_NEAREST), words);
}

static void refuse_in_layers_and_steps(fixture *f, yk_tensor x, const char *words) {
    REFUSED(yk_linear(x, "layer", 2), words);
    REFUSED(yk_conv2d(x, "layer", 2, 1, NULL), words);
    REFUSED(yk_conv_transpose2d(x, "layer", 2, 1, NULL), words);
    REFUSED(yk_embedding(x, "layer", 2, 2, NULL), words);
    REFUSED(yk_batch_norm(x, "layer", NULL), words);
    REFUSED(yk_layer_norm(x, "layer", NULL), words);
    REFUSED(yk_rms_norm(x, "layer", NULL), words);
    REFUSED(yk_group_norm(x, "layer", 1, NULL), words);
    REFUSED(yk_mlp(x, NULL), words);
    REFUSED(yk_cnn(x, NULL), words);
    REFUSED(yk_resnet18(x, NULL), words);
    REFUSED(yk_resnet50(x, NULL), words);
    REFUSED(yk_gpt2(x, NULL), words);
    REFUSED(yk_tensor_shape(x), words);
    REFUSED(yk_fetch(x, f, 16), words);
    REFUSED(yk_read(x, f, 16), words);
    REFUSED(yk_keep(x, "kept"), words);
    REFUSED(yk_backward(x), words);
    REFUSED(yk_minimize(f->sgd, x), words);
    REFUSED(yk_gradient(x), words);
}

static void stale_handles_are_refused(void **state) {
    fixture *f = *state;
    yk_step_begin(f->yk);
    yk_tensor stale = F32(4);
    const char *words = "a step that has ended";
    refuse_as_later_operand(f, stale, words);
    refuse_in_ops(f, stale, words);
    refuse_in_layers_and_steps(f, stale, words);
    assert_int_equal(f->faults, 0);
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, open_fixture, close_fixture)

/* NULL is what a failed opening leaves. */
static void lists_and_weight_files_that_are_null_are_empty(void **state) {
    (void)state;
    yk_failure failure;
    assert_int_equal(yk_device_list_open(NULL, NULL, &failure), YK_ERROR_ARGUMENT);
    assert_contains(failure.message, "yk_device_list_open");
    assert_int_equal(yk_device_list_count(NULL), 0);
    assert_null(yk_device_list_at(NULL, 0));
    assert_string_equal(yk_device_list_unusable(NULL), "");
    assert_int_equal(yk_weights_open("model.safetensors", NULL, &failure), YK_ERROR_ARGUMENT);
    assert_contains(failure.message, "yk_weights_open");
    assert_null(yk_weights_describe(NULL));
    assert_null(yk_weights_at(NULL, 0));
    assert_null(yk_weights_find(NULL, "w"));
    assert_null(yk_weights_metadata(NULL, "format"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_and_weight_files_that_are_null_are_empty),
        WITH_FIXTURE(wrong_shapes_are_refused),
        WITH_FIXTURE(layers_and_models_say_which_they_are),
        WITH_FIXTURE(wrong_types_and_values_are_refused),
        WITH_FIXTURE(wrong_axes_are_refused),
        WITH_FIXTURE(wrong_options_are_refused),
        WITH_FIXTURE(tensors_of_another_context_are_refused),
        WITH_FIXTURE(stale_handles_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
