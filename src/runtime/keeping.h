/* The open step's part in keeping tensors: see yk_keep, and state/kept.h. */
#ifndef YOKE_RUNTIME_KEEPING_H
#define YOKE_RUNTIME_KEEPING_H

#include <yoke/types.h>

/* Records the updates that store what the step has kept. Call it before kept_commit. */
void keeping_record_updates(yk_context *yk);

#endif
