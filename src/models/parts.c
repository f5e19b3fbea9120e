#include "models/parts.h"

#include "base/options.h"
#include "base/shape.h"

yk_model_options model_options(const yk_model_options *given, int64_t default_classes) {
    yk_model_options o;
    OPTIONS_READ(o, given);
    o.classes = o.classes ? o.classes : default_classes;
    o.hidden = o.hidden ? o.hidden : 500;
    return o;
}

yk_tensor model_refuse(yk_tensor x, const char *format, ...) {
    yk_failure words;
    va_list arguments;
    va_start(arguments, format);
    failure_set_list(&words, YK_ERROR_ARGUMENT, format, arguments);
    va_end(arguments);
    return yk_refuse(yk_tensor_context(x), words.message);
}

yk_tensor model_pictures(const char *call, yk_tensor x) {
    yk_shape shape = yk_tensor_shape(yk_accept(x, call));
    return shape.rank == 4 ? x
                           : model_refuse(x, "%s: the input %s is not [B, C, H, W]", call,
                                          shape_phrase(shape).text);
}

yk_tensor model_tokens(const char *call, yk_tensor x) {
    yk_shape shape = yk_tensor_shape(yk_accept(x, call));
    return shape.rank == 2 && yk_tensor_type(x) == YK_I32
               ? x
               : model_refuse(x, "%s: the input %s %s is not i32 tokens [B, T]", call,
                              dtype_name(yk_tensor_type(x)), shape_phrase(shape).text);
}

yk_tensor model_norm(yk_tensor x, const char *name, const yk_model_options *o) {
    return yk_batch_norm(x, name, YK_OPTIONS(yk_batch_norm_options, .group_size = o->norm_group));
}

yk_tensor model_head(yk_tensor features, const char *name, const yk_model_options *o) {
    return o->no_head ? features
                      : yk_linear(yk_dropout(features, "dropout", o->dropout), name, o->classes);
}
