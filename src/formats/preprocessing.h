/* How a published model's pictures are prepared, as the files beside its weights say: the
 * preprocessor_config.json of transformers, or the config.json of timm. */
#ifndef YOKE_FORMATS_PREPROCESSING_H
#define YOKE_FORMATS_PREPROCESSING_H

#include "base/names.h"

#include <yoke/data.h>

/* Some configs name 21,000 classes. */
#define PREPROCESSING_MAX_BYTES (16 << 20)

/* Sets the channels, the sizes and the normalisation that the folder's files state, and zeroes the
 * rest. So the deviations are 0 if no file states a normalisation, and 1 if one says that there is
 * none. Fails with YK_ERROR_INPUT, naming the file and the field. */
yk_status preprocessing_read(const char *folder, yk_transform *result, yk_failure *failure);

/* Adds the classes that the folder's config.json names, in `label_names` or `id2label`. It adds
 * none unless there are `count` distinct names that are no placeholders. Fails only for lack of
 * memory. */
yk_status preprocessing_read_classes(const char *folder, int64_t count, name_list *names,
                                     yk_failure *failure);

#endif
