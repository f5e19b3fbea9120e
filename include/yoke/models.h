/* The built-in models. Each maps a batch to logits [B, classes]. */
#ifndef YOKE_MODELS_H
#define YOKE_MODELS_H

#include <yoke/tensor.h>

typedef struct yk_model_options {
    size_t size;
    int64_t classes; /* default: 10 */
    int64_t hidden;  /* the width of yk_mlp; default: 500 */
    float dropout;   /* before the last layer */
} yk_model_options;

/* x [B, ...]: flatten, `fc1`, ReLU, `fc2`. */
YK_API yk_tensor yk_mlp(yk_tensor x, const yk_model_options *options);

/* x [B, C, H, W]: `conv1` (16 channels, 3x3), `bn1`, ReLU, max-pool 2, `conv2` (32), `bn2`, ReLU,
 * max-pool 2, flatten, `fc`. */
YK_API yk_tensor yk_cnn(yk_tensor x, const yk_model_options *options);

#endif
