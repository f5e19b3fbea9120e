/* The kernels' settings in a checkpoint, so that a run resumes with the ones that it had, whatever
 * has become of the profiles. */
#ifndef YOKE_RUNTIME_AUTOTUNE_TUNING_H
#define YOKE_RUNTIME_AUTOTUNE_TUNING_H

#include <jansson.h>
#include <yoke/context.h>

/* NULL for lack of memory. */
json_t *tuning_export(const yk_context *yk);

/* Takes over what tuning_export gave on the same devices and drivers, and ignores anything else. */
yk_status tuning_import(yk_context *yk, json_t *saved, yk_failure *failure);

#endif
