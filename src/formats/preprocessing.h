/* How a published model's pictures are prepared, as the files beside its weights say: the
 * preprocessor_config.json of transformers, or the config.json of timm. */
#ifndef YOKE_FORMATS_PREPROCESSING_H
#define YOKE_FORMATS_PREPROCESSING_H

#include "base/failure.h"

#include <yoke/data.h>

/* Some configs name 21,000 classes. */
#define PREPROCESSING_MAX_BYTES (16 << 20)

/* Sets the channels, the sizes and the normalisation that the folder's files state, and zeroes the
 * rest. So the deviations are 0 if no file states a normalisation, and 1 if one says that there is
 * none. Fails with YK_ERROR_INPUT, naming the file and the field. */
yk_status preprocessing_read(const char *folder, yk_transform *result, yk_failure *failure);

#endif
