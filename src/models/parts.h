/* What the built-in models share. */
#ifndef YOKE_MODELS_PARTS_H
#define YOKE_MODELS_PARTS_H

#include "base/failure.h"

#include <yoke/yoke.h>

/* With the defaults filled in. */
yk_model_options model_options(const yk_model_options *given, int64_t default_classes);

/* Fails the step of `x`, unless it has failed already. */
yk_tensor model_refuse(yk_tensor x, const char *format, ...) PRINTF_LIKE(2);

/* `x` itself if it is [B, C, H, W]. */
yk_tensor model_pictures(const char *call, yk_tensor x);

/* `x` itself if it is i32 [B, T]. */
yk_tensor model_tokens(const char *call, yk_tensor x);

yk_tensor model_norm(yk_tensor x, const char *name, const yk_model_options *o);

/* Dropout and the last layer, unless the options leave them out. */
yk_tensor model_head(yk_tensor features, const char *name, const yk_model_options *o);

#endif
