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
 * The call may replace an earlier model in `folder`, but it removes no file. It fails with
 * YK_ERROR_OUTPUT and writes nothing if `folder` is `original`, or if it holds any of these:
 * - an adapter;
 * - weights that could be loaded in place of the new file, such as shards or their index;
 * - a tokenizer file or a chat template that `original` lacks;
 * - a config or a tokenizer file without a model.safetensors, since no save has left that. */
YK_API yk_status yk_pretrained_save(yk_context *yk, const char *folder, const char *original,
                                    const yk_lora_options *merge,
                                    const yk_weights_options *options);

#endif
