/* Contexts on the device under test. */
#ifndef YOKE_TESTS_CONTEXTS_H
#define YOKE_TESTS_CONTEXTS_H

#include <yoke/yoke.h>

/* The first entry of YOKE_DEVICES, else "vulkan:0". */
const char *test_device(void);

/* Opens `count` logical devices on it. `options` may be NULL. */
yk_context *open_devices(int count, const yk_options *options);

/* Fails the test with the context's error. */
void assert_ok(yk_context *yk, yk_status status);

/* With the default options. */
yk_optimizer *create_adamw(yk_context *yk);

#endif
