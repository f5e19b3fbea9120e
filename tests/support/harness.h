/* Driving the HAL directly. Every call asserts that it succeeds. */
#ifndef YOKE_TESTS_HARNESS_H
#define YOKE_TESTS_HARNESS_H

#include "hal/hal.h"

#define HARNESS_GROUP_SIZE 64
#define HARNESS_TIMEOUT_SECONDS 300

/* For calls that take `&failure`, a yk_failure of the caller's. */
#define HAL_SUCCEEDS(call) harness_expect(call, YK_OK, "", &failure, __FILE__, __LINE__)
#define HAL_FAILS(call, status, words) \
    harness_expect(call, status, words, &failure, __FILE__, __LINE__)
void harness_expect(yk_status status, yk_status expected, const char *words,
                    const yk_failure *failure, const char *file, int line);

/* The first entry of YOKE_DEVICES, else the first usable device. */
hal_info harness_info(void);

/* A device, and the objects made through these calls, which end with it. */
typedef struct harness harness;

harness *harness_open(uint32_t ordinal, uint32_t count);
void harness_close(harness *h);
hal_device *harness_device(const harness *h);
const hal_limits *harness_limits(const harness *h);

hal_buffer *harness_buffer(harness *h, hal_memory memory, uint64_t bytes);
hal_list *harness_list(harness *h, hal_queue queue, const hal_command *commands, size_t count);
#define HARNESS_LIST(h, queue, ...)                      \
    harness_list(h, queue, (hal_command[]){__VA_ARGS__}, \
                 sizeof((hal_command[]){__VA_ARGS__}) / sizeof(hal_command))

/* Wraps `body` for the device's API. It sees the bindings b0, b1, ..., argument(n), the
 * invocation's number i, its lane, a shared array `tile` and sync(). Free `*storage` after using
 * the source. */
hal_source harness_source(const harness *h, const char *name, uint32_t bindings, const char *body,
                          text *storage);
hal_program *harness_program(harness *h, uint32_t bindings, const char *body);

/* to[i] = 3 from[i] + addend, in 32-bit words. */
hal_command harness_triple(harness *h, hal_range from, hal_range to, uint32_t addend);
hal_command harness_copy(hal_buffer *from, uint64_t from_offset, hal_buffer *to, uint64_t to_offset,
                         uint64_t bytes);
#define HARNESS_BARRIER ((hal_command){HAL_BARRIER})

/* Submits and waits; gives the busy time. */
double harness_run(hal_list *list);
void harness_submit(hal_list *list, const hal_list *after);
double harness_wait(hal_list *list);

/* Whole device buffers, through staging on the compute queue. The words read end with the harness.
 */
hal_buffer *harness_upload(harness *h, const uint32_t *words, size_t count);
const uint32_t *harness_download(harness *h, hal_buffer *buffer, size_t count);

#endif
