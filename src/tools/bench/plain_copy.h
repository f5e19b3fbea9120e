/* The fastest plain copy kernel of a device: the yardstick of the kernels that memory bounds. */
#ifndef YOKE_TOOLS_BENCH_PLAIN_COPY_H
#define YOKE_TOOLS_BENCH_PLAIN_COPY_H

#include "tools/bench/session.h"

enum { COPY_SOURCE, COPY_DESTINATION }; /* storage numbers */

#define PLAIN_COPY_FORMS 4

/* One form of the kernel, for a multiple of 16 bytes. False for lack of memory. */
bool plain_copy_launch(const kernel_target *target, int form, size_t bytes, launch *built);

/* The size of a tensor that the device's caches do not hold. */
size_t plain_copy_bytes(const session *s);

/* Fills the runner's two storages, times each form on them, and leaves the fastest in *best, which
 * the caller frees. Fails if that does not copy every byte. */
yk_status plain_copy_choose(const session *s, size_t bytes, sequence *best);

#endif
