/* Driving the HAL directly. Every call asserts that it succeeds. */
#ifndef YOKE_TESTS_HAL_RIG_H
#define YOKE_TESTS_HAL_RIG_H

#include "hal/hal.h"

#define RIG_GROUP_SIZE 64
#define RIG_PATIENCE_SECONDS 300

/* For calls that take `&failure`, a yk_failure of the caller's. */
#define HAL_SUCCEEDS(call) rig_expect(call, YK_OK, "", &failure, __FILE__, __LINE__)
#define HAL_FAILS(call, status, words) rig_expect(call, status, words, &failure, __FILE__, __LINE__)
void rig_expect(yk_status status, yk_status expected, const char *words, const yk_failure *failure,
                const char *file, int line);

/* The first entry of YOKE_DEVICES, else the first usable device. */
hal_info rig_info(void);

/* A device, and the objects made through these calls, which end with it. */
typedef struct rig rig;

rig *rig_open(uint32_t ordinal, uint32_t count);
void rig_close(rig *r);
hal_device *rig_device(const rig *r);
const hal_limits *rig_limits(const rig *r);

hal_buffer *rig_buffer(rig *r, hal_memory memory, uint64_t bytes);
hal_list *rig_list(rig *r, hal_queue queue, const hal_command *commands, size_t count);
#define RIG_LIST(r, queue, ...)                      \
    rig_list(r, queue, (hal_command[]){__VA_ARGS__}, \
             sizeof((hal_command[]){__VA_ARGS__}) / sizeof(hal_command))

/* Wraps `body` for the device's API. It sees the bindings b0, b1, ..., argument(n), the
 * invocation's number i, its lane, a shared array `tile` and sync(). Free `*storage` after using
 * the source. */
hal_source rig_source(const rig *r, const char *name, uint32_t bindings, const char *body,
                      text *storage);
hal_program *rig_program(rig *r, uint32_t bindings, const char *body);

/* to[i] = 3 from[i] + addend, in 32-bit words. */
hal_command rig_triple(rig *r, hal_range from, hal_range to, uint32_t addend);
hal_command rig_copy(hal_buffer *from, uint64_t from_offset, hal_buffer *to, uint64_t to_offset,
                     uint64_t bytes);
#define RIG_BARRIER ((hal_command){HAL_BARRIER})

/* Submits and waits; gives the busy time. */
double rig_run(hal_list *list);
void rig_submit(hal_list *list, const hal_list *after);
double rig_wait(hal_list *list);

/* Whole device buffers, through staging on the compute queue. The words read end with the rig. */
hal_buffer *rig_upload(rig *r, const uint32_t *words, size_t count);
const uint32_t *rig_download(rig *r, hal_buffer *buffer, size_t count);

#endif
