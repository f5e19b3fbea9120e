#include "support/random_graphs.h"

#include "base/random.h"
#include "base/shape.h"
#include "support/random_layers.h"
#include "support/testing.h"

#include <stdlib.h>

int dice_throw(dice *d, int low, int high) {
    return low + (int)(random_bits(d->seed, d->throws++) % (uint64_t)(high - low + 1));
}

int random_rounds(int usual) {
    const char *given = getenv("YOKE_TEST_ROUNDS");
    return given ? (int)strtol(given, NULL, 10) : usual;
}

yk_tensor random_loss(yk_context *yk, uint64_t seed) {
    random_model m = {yk, {seed}, seed % 2 == 0};
    yk_shape shape = {4};
    for (int axis = 0; axis < 4; axis++) {
        shape.dims[axis] = axis == 0   ? dice_throw(&m.dice, 1, RANDOM_MAX_BATCH)
                           : axis == 1 ? dice_throw(&m.dice, 1, 4)
                                       : dice_throw(&m.dice, 3, 8);
    }
    float *pixels = random_floats((size_t)shape_elements(shape), seed);
    yk_tensor x = yk_input(yk, pixels, YK_F32, shape);
    free(pixels);
    /* So that a gradient flows through every layer. */
    yk_shape row = YK_SHAPE(shape.dims[3]);
    x = yk_multiply(x,
                    yk_parameter(yk, "gain", row, YK_OPTIONS(yk_parameter_options, .center = 1)));
    for (int layer = dice_throw(&m.dice, 0, 3); layer > 0; layer--) {
        x = random_picture_layer(&m, x);
    }
    x = yk_flatten(x);
    for (int layer = dice_throw(&m.dice, 1, 3); layer > 0; layer--) {
        x = random_vector_layer(&m, x);
    }
    return random_head(&m, x);
}
