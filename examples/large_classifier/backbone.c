#include "parts.h"

yk_tensor backbone(yk_tensor pictures) {
    yk_context *yk = yk_tensor_context(pictures);
    yk_scope_begin(yk, "backbone");
    yk_tensor features = yk_resnet18(pictures, YK_OPTIONS(yk_model_options, .no_head = true));
    yk_scope_end(yk);
    return features; /* [B, 512] */
}
