/* Saving a fine-tuned model as a folder that Hugging Face's transformers loads. */
#ifndef YOKE_PRETRAINED_H
#define YOKE_PRETRAINED_H

#include <yoke/lora.h>

/* Saves the parameters as model.safetensors in `folder`, each in the type that its file had. It
 * also copies the config and the tokenizer's files from `original`, the folder that the model was
 * loaded from. Call it between steps. It creates the folder if its parent exists, and replaces each
 * file atomically. Of `options`, which may be NULL, the call uses only the recipe, the metadata and
 * `allow_not_finite`.
 *
 * If the model has adapters, pass their options as `merge`, and otherwise NULL. Each adapter is
 * then added to its layer's weight in the file. The context does not change, so training can go on.
 *
 * The call fails with YK_ERROR_OUTPUT if `folder` is `original`, or holds an adapter. */
YK_API yk_status yk_pretrained_save(yk_context *yk, const char *folder, const char *original,
                                    const yk_lora_options *merge,
                                    const yk_weights_options *options);

#endif
