/* Stands in for the drivers: its buffers are host memory, which ASan watches, and it runs copies
 * but no kernels. It offers one discrete GPU. */
#ifndef YOKE_TESTS_FUZZ_IDLE_BACK_END_H
#define YOKE_TESTS_FUZZ_IDLE_BACK_END_H

#include <yoke/context.h>

#define IDLE_MAX_DEVICES 4

yk_context *idle_open(int devices, yk_options options);

#endif
