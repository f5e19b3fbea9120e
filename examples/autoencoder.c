/* An encoder, a decoder, a classifier and a critic, trained by the sum of seven losses. The code is
 * perturbed and decoded again, so the encoder and the decoder each run twice before one backward
 * pass, and the critic rests in every other step. It ends by drawing test pictures, their
 * reconstructions and their perturbed reconstructions in three rows:
 *
 *     autoencoder /usr/share/datasets/fashion-mnist reconstructions.png 1000
 */
#include "example.h"

#include <png.h>
#include <stdio.h>
#include <stdlib.h>

enum { CODE = 32, CHANNELS = 16, ROWS = 3, SHOWN = 16 };

static yk_tensor halve(yk_tensor x, const char *name, int64_t channels) {
    return yk_conv2d(x, name, channels, 4,
                     YK_OPTIONS(yk_conv2d_options, .stride = 2, .padding = 1, .no_bias = true));
}

static yk_tensor redouble(yk_tensor x, const char *name, int64_t channels) {
    return yk_conv_transpose2d(
        x, name, channels, 4,
        YK_OPTIONS(yk_conv2d_options, .stride = 2, .padding = 1, .no_bias = true));
}

/* pictures [B, 1, H, W] to codes [B, CODE] */
static yk_tensor encode(yk_tensor x) {
    x = yk_silu(yk_batch_norm(halve(x, "encoder.conv1", CHANNELS / 2), "encoder.bn1", NULL));
    x = yk_silu(yk_batch_norm(halve(x, "encoder.conv2", CHANNELS), "encoder.bn2", NULL));
    return yk_tanh(yk_linear(yk_flatten(x), "encoder.fc", CODE));
}

static yk_tensor decode(yk_tensor codes, yk_shape pictures) {
    int64_t height = pictures.dims[2] / 4;
    int64_t width = pictures.dims[3] / 4;
    yk_tensor x = yk_silu(yk_linear(codes, "decoder.fc", CHANNELS * height * width));
    x = yk_reshape(x, YK_SHAPE(-1, CHANNELS, height, width));
    x = yk_silu(yk_batch_norm(redouble(x, "decoder.conv1", CHANNELS / 2), "decoder.bn1", NULL));
    return yk_sigmoid(redouble(x, "decoder.conv2", 1));
}

static yk_tensor perturb(yk_tensor codes) {
    yk_tensor noise = yk_random_normal(yk_tensor_context(codes), "noise", yk_tensor_shape(codes));
    return yk_add(codes, yk_scale(noise, 0.1));
}

static yk_tensor classifier_loss(yk_tensor codes, yk_tensor labels, int64_t classes) {
    return yk_cross_entropy(yk_linear(codes, "classifier", classes), labels, NULL);
}

/* The critic learns to tell the codes of real pictures from those of decoded ones. */
static yk_tensor critic_loss(yk_tensor codes, bool real) {
    yk_tensor logits = yk_linear(codes, "critic", 1);
    return yk_mean(yk_softplus(real ? yk_negate(logits) : logits), YK_ALL_AXES);
}

/* The same value with the opposite gradient: what comes before it works against the critic. */
static yk_tensor reverse_gradient(yk_tensor x) {
    return yk_subtract(yk_scale(yk_detach(x), 2), x);
}

static yk_tensor total_loss(yk_batch batch, int64_t classes, bool with_critic) {
    yk_shape shape = yk_tensor_shape(batch.inputs);
    yk_tensor codes = encode(batch.inputs);
    yk_tensor restored = decode(codes, shape);
    yk_tensor varied = decode(perturb(codes), shape);
    yk_tensor recoded = encode(varied);

    yk_tensor loss = yk_scale(yk_l1_loss(restored, batch.inputs, NULL), 20);
    loss = yk_add(loss, yk_scale(yk_l1_loss(varied, batch.inputs, NULL), 10));
    loss = yk_add(loss, yk_l1_loss(recoded, yk_detach(codes), NULL));
    loss = yk_add(loss, classifier_loss(codes, batch.labels, classes));
    loss = yk_add(loss, classifier_loss(recoded, batch.labels, classes));
    if (with_critic) {
        loss = yk_add(loss, critic_loss(yk_detach(codes), true));
        loss = yk_add(loss, critic_loss(reverse_gradient(recoded), false));
    }
    return loss;
}

/* [B, 1, H, W] to the first few side by side, [H, few x W] */
static yk_tensor side_by_side(yk_tensor pictures) {
    yk_shape shape = yk_tensor_shape(pictures);
    yk_tensor few = yk_slice(pictures, 0, 0, shape.dims[0] < SHOWN ? shape.dims[0] : SHOWN);
    return yk_reshape(yk_transpose(few, 0, 2), YK_SHAPE(shape.dims[2], -1));
}

/* Evaluation uses the running statistics. Gives the error of the reconstructions, too. */
static yk_tensor contact_sheet(yk_tensor pictures, yk_tensor *error) {
    yk_set_training(yk_tensor_context(pictures), false);
    yk_shape shape = yk_tensor_shape(pictures);
    yk_tensor codes = encode(pictures);
    yk_tensor restored = decode(codes, shape);
    *error = yk_l1_loss(restored, pictures, NULL);
    yk_tensor rows[ROWS] = {side_by_side(pictures), side_by_side(restored),
                            side_by_side(decode(perturb(codes), shape))};
    return yk_cast(yk_shift(yk_scale(yk_clamp(yk_concat(rows, ROWS, 0), 0, 1), 255), 0.5), YK_I32);
}

static bool write_png(const char *path, const int32_t *greys, yk_shape shape) {
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .height = (png_uint_32)shape.dims[0],
                       .width = (png_uint_32)shape.dims[1],
                       .format = PNG_FORMAT_GRAY};
    size_t count = (size_t)image.height * image.width;
    png_byte *bytes = malloc(count);
    for (size_t i = 0; bytes && i < count; i++) {
        bytes[i] = (png_byte)greys[i];
    }
    bool written = png_image_write_to_file(&image, path, 0, bytes, 0, NULL);
    if (!written) {
        fprintf(stderr, "%s: %s\n", path, image.message);
    }
    free(bytes);
    return written;
}

static bool draw_reconstructions(yk_context *yk, yk_dataset *test, const char *path) {
    yk_step_begin(yk);
    yk_tensor error;
    yk_tensor sheet = contact_sheet(yk_dataset_next(test, yk, BATCH).inputs, &error);
    yk_shape shape = yk_tensor_shape(sheet);
    size_t bytes = (size_t)(shape.dims[0] * shape.dims[1]) * sizeof(int32_t);
    int32_t *greys = malloc(bytes);
    yk_fetch(sheet, greys, bytes);
    example_end_evaluation(error);
    bool written = greys && write_png(path, greys, shape);
    free(greys);
    return written;
}

int main(int argc, char **argv) {
    example_check_arguments(argc, 3, "autoencoder DATA PICTURE.png STEPS");
    int steps = example_parse_count(argv[3]);
    yk_dataset *data = example_open_data(argv[1], YK_PART_TRAINING);
    yk_dataset *test = example_open_data(argv[1], YK_PART_TEST);
    int64_t classes = yk_dataset_describe(data)->classes;

    yk_context *yk = example_open();
    yk_optimizer *sgd = example_sgd(yk, 0.02, 0.9);
    for (int step = 1; step <= steps; step++) {
        yk_step_begin(yk);
        yk_tensor loss = total_loss(yk_dataset_next(data, yk, BATCH), classes, step % 2 == 0);
        yk_minimize(sgd, loss);
        example_end_step(loss, step);
    }
    bool drawn = draw_reconstructions(yk, test, argv[2]);
    example_finish(yk, argv[4]);
    yk_dataset_close(data);
    yk_dataset_close(test);
    return !drawn;
}
