/* The folders of transformers and PEFT: the names in them, and writing to them. */
#ifndef YOKE_IO_MODEL_FOLDERS_H
#define YOKE_IO_MODEL_FOLDERS_H

#include "base/text.h"

#include <yoke/weights.h>

#define MODEL_CONFIG_NAME "config.json"
#define MODEL_WEIGHTS_NAME "model.safetensors"
#define ADAPTER_CONFIG_NAME "adapter_config.json"
#define ADAPTER_WEIGHTS_NAME "adapter_model.safetensors"

/* PEFT's keys have this scope before the model's names. */
#define ADAPTER_FILE_SCOPE "base_model.model"

/* The files that a saved model takes over from its original, and then NULL. */
extern const char *const model_folder_settings[];

/* The path of a file in a folder. The caller frees it. */
text folder_entry(const char *folder, const char *name);
bool folder_has(const char *folder, const char *name);

/* A folder that is about to be written. */
typedef struct model_folder {
    const char *path;
    const char *original; /* the folder that the model came from; an adapter may leave it NULL */
    bool for_adapter;
    bool overwrites; /* a config or a tokenizer may be replaced even where no model is */
} model_folder;

/* ADAPTER_WEIGHTS_NAME or MODEL_WEIGHTS_NAME in the folder. The caller frees it. */
text model_folder_weights_path(const model_folder *folder);

/* Saving removes no file, so this refuses, with YK_ERROR_OUTPUT, a folder in which a file would
 * stay and be loaded with the new ones or in their place. It also refuses to replace files that
 * belong to no saved model. It changes nothing, and its messages start with the folder's path. */
yk_status model_folder_check(const model_folder *folder, yk_failure *failure);

/* All ranks call this together. The first one checks the folder, and creates it if it is missing.
 * The adapters or the other parameters then go to their file, as in weights_save_merged. Of `given`
 * it takes only what describes a file, and none of what chooses names. The failure is the
 * context's. */
yk_status model_folder_save_weights(yk_context *yk, const model_folder *folder,
                                    const yk_weights_options *given, double adapter_scale);

#endif
