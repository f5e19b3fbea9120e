/* The 16-bit copies of the weights that products read. Each belongs to its weight's `stored`, which
 * knows whether it is current. Nothing here depends on which devices are this rank's own, so all
 * ranks decide alike. */
#ifndef YOKE_RUNTIME_PRECISION_COPIES_H
#define YOKE_RUNTIME_PRECISION_COPIES_H

#include "runtime/execute.h"

/* False if all devices run the wide kernels of OpenCL CPU drivers. Steps are slower there with
 * copies, since a product reads a weight faster just after its cast. */
bool copies_suit(const machine *m);

/* Rewrites the executor's placed program to use copies, and gives one, still without memory, to
 * each parameter that needs it. It also moves the masters; see masters.h. */
yk_status copies_apply(yk_context *yk, yk_failure *failure);

/* Whether there are copies, and a device might lack the memory to run this plan of the executor's
 * program beside them. */
bool copies_crowd(const yk_context *yk, const plan *p);

/* Makes `refresh` the program that fills the stale copies of the executor's program, but for those
 * that the program gathers itself; it has no nodes if there are none. It starts as {0}. False for
 * lack of host memory. */
bool copies_find_stale(const yk_context *yk, side_program *refresh);

/* Call once the executor's program has run, and before its updates are noted. */
void copies_note_gathered(const executor *e);

/* Frees every copy. Later programs get new ones. */
void copies_drop(yk_context *yk);

#endif
