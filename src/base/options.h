/* Reading callers' options structs, which may be older and shorter than ours. */
#ifndef YOKE_BASE_OPTIONS_H
#define YOKE_BASE_OPTIONS_H

#include <yoke/yoke.h>

/* Every struct that can grow, with its last field in the release that brought it. These never
 * change. A new field goes past the struct's earlier size, whose padding an old caller does not
 * clear; `scripts/abi` checks that. */
/* clang-format off */
#define FIRST_SIZE(options) _Generic((options), \
    UP_TO(yk_attention_options, name), \
    UP_TO(yk_batch_norm_options, group_size), \
    UP_TO(yk_checkpoint_options, allow_not_finite), \
    UP_TO(yk_conv2d_options, bias), \
    UP_TO(yk_cross_entropy_options, smoothing), \
    UP_TO(yk_custom_options, constant_inputs), \
    UP_TO(yk_dataset_options, user), \
    UP_TO(yk_embedding_options, weight), \
    UP_TO(yk_explain_options, everything), \
    UP_TO(yk_gpt2_options, no_head), \
    UP_TO(yk_optimizer_group_options, epsilon), \
    UP_TO(yk_linear_options, bias), \
    UP_TO(yk_llama_options, no_head), \
    UP_TO(yk_lora_options, task), \
    UP_TO(yk_loss_options, reduction), \
    UP_TO(yk_loss_scaling_options, off), \
    UP_TO(yk_model_options, norm_group), \
    UP_TO(yk_norm_options, no_parameters), \
    UP_TO(yk_optimizer_options, decay_factor), \
    UP_TO(yk_options, gradient_exchange), \
    UP_TO(yk_parameter_options, type), \
    UP_TO(yk_placement_options, recompute), \
    UP_TO(yk_rotary_options, amplitude), \
    UP_TO(yk_trace_options, max_events), \
    UP_TO(yk_transform, deviation), \
    UP_TO(yk_verify_options, value_tolerance), \
    UP_TO(yk_weights_options, metadata_count), \
    UP_TO(yk_window_options, output_padding))
/* NOLINTNEXTLINE(bugprone-macro-parentheses,bugprone-sizeof-expression): a type, and any field */
#define UP_TO(type, last) type: offsetof(type, last) + sizeof(((type *)NULL)->last)
/* clang-format on */

/* Copies the fields that the caller knows, and zeroes the rest. `given` may be NULL. The copy has
 * our size, so it can be passed on. */
#define OPTIONS_READ(options, given) \
    options_read(&(options), sizeof(options), FIRST_SIZE(options), given)
void options_read(void *options, size_t size, size_t first_size, const void *given);

/* Copies back the fields that the caller knows. */
#define OPTIONS_WRITE(options, given) options_write(&(options), FIRST_SIZE(options), given)
void options_write(const void *options, size_t first_size, void *given);

/* Resolves zero to the default, and YK_ZERO to zero. */
double option_number(double given, double fallback);

#endif
