/* Saving a model's folder, for the command. */
#ifndef YOKE_IO_PRETRAINED_SAVE_H
#define YOKE_IO_PRETRAINED_SAVE_H

#include "io/model_folders.h"

#include <yoke/lora.h>

/* As yk_pretrained_save, but the folder may allow overwriting. */
yk_status pretrained_save(yk_context *yk, const model_folder *folder, const yk_lora_options *merge,
                          const yk_weights_options *options);

#endif
