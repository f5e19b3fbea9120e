#include "data/pixels.h"

#include "ops/build.h"

/* A device's division may be off by 2.5 ULP, so this gives the nearest float to x / 255 without
 * one: 1 / 255 is (65793 + 1 / 255) / 2^24, and the first product is exact. Multiplying that in
 * integers keeps a compiler from joining the two factors. */
static const op op_from_pixel = {
    "pixels", OP_ELEMENTWISE,
    "TO_FLOAT(TO_INT($0) * 65793) * (1.0f / 16777216.0f) + $0 * 2.33743705e-10f"};

static const op op_normalise = {"normalised pixels", OP_ELEMENTWISE, "($0 - $1) / $2"};

int pixels_to_floats(graph *g, int bytes, const transform *t) {
    int fractions = FORMULA(g, &op_from_pixel, bytes);
    float mean[3];
    float deviation[3];
    if (!transform_normalisation(t, mean, deviation)) {
        return fractions;
    }
    yk_shape channels = YK_SHAPE(t->shape.dims[0], 1, 1);
    int means = build_constant(g, mean, YK_F32, channels);
    int deviations = build_constant(g, deviation, YK_F32, channels);
    return FORMULA(g, &op_normalise, fractions, means, deviations);
}
