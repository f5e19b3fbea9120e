/* Low-rank adaptation (Hu and others, 2021). */
#include "base/text.h"
#include "formats/lora_settings.h"
#include "nn/scaffold.h"

static yk_tensor adapt(yk_tensor x, int64_t out_features, const yk_lora_options *o) {
    yk_tensor low = yk_linear_with(yk_dropout(x, "lora_dropout", o->dropout), "lora_A", o->rank,
                                   YK_OPTIONS(yk_linear_options, .no_bias = true));
    const yk_parameter_options zeros = {.size = sizeof zeros, .initializer = YK_INIT_CONSTANT};
    /* Scaling costs least here, where the tensor is narrow. */
    return yk_linear_with(yk_scale(low, lora_scale(o)), "lora_B", out_features,
                          YK_OPTIONS(yk_linear_options, .no_bias = true, .weight = &zeros));
}

yk_tensor yk_lora_linear(yk_tensor x, const char *name, int64_t out_features,
                         const yk_linear_options *linear, const yk_lora_options *options) {
    if (!layer_begin(__func__, x, name, 1, YK_MAX_RANK, "[..., features]")) {
        return layer_failed(x);
    }
    yk_context *yk = yk_tensor_context(x);
    yk_scope_end(yk); /* the base layer opens the scope itself */
    yk_lora_options o;
    const char *fault = lora_settings_read(options, &o);
    if (fault) {
        return yk_refuse(yk, phrase_format("%s \"%.40s\": %s", __func__, name, fault).text);
    }
    yk_tensor y = yk_linear_with(x, name, out_features, linear);
    if (*o.targets && !lora_lists(o.targets, lora_target_of(name))) {
        return y;
    }
    yk_scope_begin(yk, name);
    return layer_end(yk_add(y, adapt(x, out_features, &o)));
}
