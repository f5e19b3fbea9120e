/* What the LoRA layer and the adapters' files agree on. */
#ifndef YOKE_FORMATS_LORA_SETTINGS_H
#define YOKE_FORMATS_LORA_SETTINGS_H

#include <yoke/lora.h>

/* What follows a layer's name in the names of its adapter's two matrices. */
#define LORA_DOWN_ENDING ".lora_A.weight"
#define LORA_UP_ENDING ".lora_B.weight"

/* Copies a caller's options, with the defaults filled in. Gives NULL, or says what is wrong. */
const char *lora_settings_read(const yk_lora_options *given, yk_lora_options *chosen);

/* The factor of the adapter's result, for options that lora_settings_read gave. */
double lora_scale(const yk_lora_options *chosen);

/* The part of a layer's name after its last dot. */
const char *lora_target_of(const char *layer);

/* The length of the layer's name within the name of an adapter's matrix; 0 for any other name. */
size_t lora_layer_length(const char *name);

/* Whether a list such as "q_proj,v_proj" has this entry. */
bool lora_lists(const char *targets, const char *target);

#endif
