/* Takes the place of the ResNet in examples/large_classifier. A batch of 64 has so many ReLUs there
 * that some always lie near a tie, and then no two correct runs match. */
#include "large_classifier/parts.h"

yk_tensor backbone(yk_tensor pictures) {
    yk_tensor x = yk_conv2d(pictures, "backbone.conv", 4, 8,
                            YK_OPTIONS(yk_conv2d_options, .stride = 8, .no_bias = true));
    x = yk_tanh(yk_batch_norm(x, "backbone.bn", NULL));
    return yk_linear(yk_flatten(x), "backbone.fc", 8);
}
