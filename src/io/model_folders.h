/* The folders of transformers and PEFT: the names in them, and writing to them. */
#ifndef YOKE_IO_MODEL_FOLDERS_H
#define YOKE_IO_MODEL_FOLDERS_H

#include "base/text.h"

#include <yoke/weights.h>

#define MODEL_CONFIG_NAME "config.json"
#define MODEL_WEIGHTS_NAME "model.safetensors"
#define MODEL_INDEX_NAME "model.safetensors.index.json"
#define ADAPTER_CONFIG_NAME "adapter_config.json"
#define ADAPTER_WEIGHTS_NAME "adapter_model.safetensors"

/* PEFT's keys have this scope before the model's names. */
#define ADAPTER_FILE_SCOPE "base_model.model"

/* The files that a saved model takes over from its original, and then NULL. */
extern const char *const model_folder_settings[];

/* The path of a file in a folder. The caller frees it. */
text folder_entry(const char *folder, const char *name);
bool folder_has(const char *folder, const char *name);

/* Refuses, with YK_ERROR_OUTPUT, a folder that holds a model if an adapter is to be saved there,
 * and the reverse. transformers would load the two together. */
yk_status model_folder_check_kind(const char *folder, bool for_adapter, yk_failure *failure);

/* All ranks call this together. The first one checks the folder's kind, and creates the folder if
 * it is missing. The failure is the context's. */
yk_status model_folder_prepare(yk_context *yk, const char *folder, bool for_adapter);

/* Takes from a caller's options only what describes a file, and none of what chooses names. */
yk_weights_options model_folder_weights_options(const yk_weights_options *given);

#endif
