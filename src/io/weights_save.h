/* Saving weights, for the other writers in this folder. */
#ifndef YOKE_IO_WEIGHTS_SAVE_H
#define YOKE_IO_WEIGHTS_SAVE_H

#include <yoke/weights.h>

/* As yk_weights_save. Unless `adapter_scale` is 0, the file has each layer's adapter added to its
 * weight, with that factor. */
yk_status weights_save_merged(yk_context *yk, const char *path, const yk_weights_options *options,
                              double adapter_scale);

#endif
