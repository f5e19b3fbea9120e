/* The OpenCL back end's objects, and the calls that its files share. */
#ifndef YOKE_HAL_OPENCL_OBJECTS_H
#define YOKE_HAL_OPENCL_OBJECTS_H

#include "base/arena.h"
#include "hal/back_end.h"
#include "hal/opencl/api.h"
#include "os/latch.h"

/* platforms.c */

yk_status opencl_enumerate(hal_inventory *inventory, yk_failure *failure);

/* The device that opencl_enumerate listed as `info`. */
yk_status opencl_find(const opencl_api *cl, const hal_info *info, cl_device_id *device,
                      yk_failure *failure);

/* physical.c */

void opencl_describe(const opencl_api *cl, cl_device_id device, hal_info *info);
cl_platform_id opencl_platform_of(const opencl_api *cl, cl_device_id device);

/* device.c */

#define MARKER UINT32_C(0x594f4b45)
#define MARKER_SLOTS 1024

typedef struct opencl_buffer {
    hal_buffer base;
    cl_mem handle; /* NULL for imported pages */
} opencl_buffer;

/* In order, so that barriers need no command. */
typedef struct opencl_queue {
    cl_command_queue handle;
    cl_mem marker;         /* holds MARKER */
    opencl_buffer markers; /* staging for MARKER_SLOTS words, which submissions use in turn */
    uint64_t submitted;
    _Atomic uint64_t awaited;
    cl_ulong origin; /* of its timers: a double cannot hold nanoseconds since 1970 */
} opencl_queue;

typedef struct bounce_rings bounce_rings;

typedef struct opencl_device {
    hal_device base;
    opencl_api cl;
    cl_device_id handle;
    bool is_sub_device;
    cl_context context;
    cl_command_queue setup; /* for new buffers, which must not wait behind running work */
    opencl_queue queues[HAL_QUEUE_COUNT];
    bounce_rings *bounces; /* NULL without a transfer queue */
} opencl_device;

/* buffer.c */

/* Device memory that is known to exist. Release `*memory`, if set, after a failure too. */
yk_status opencl_allocate(opencl_device *device, uint64_t bytes, uint32_t first_word,
                          cl_mem *memory, yk_failure *failure);
yk_status opencl_buffer_create(hal_buffer *base, yk_failure *failure);
void opencl_buffer_destroy(hal_buffer *base);

typedef struct opencl_copy {
    bool upload;
    char *host;
    cl_mem memory;
    size_t offset; /* in `memory` */
    size_t bytes;
    uint32_t timer;
} opencl_copy;

/* `event` may be NULL. */
yk_status opencl_enqueue_copy(opencl_device *device, hal_queue queue, const opencl_copy *copy,
                              cl_event *event, yk_failure *failure);

/* program.c */

#define KERNEL_NAME "entry"

typedef struct opencl_program {
    hal_program base;
    cl_program handle;
} opencl_program;

yk_status opencl_program_create(hal_program *base, const hal_source *source, yk_failure *failure);
void opencl_program_destroy(hal_program *base);

/* list.c */

/* A dispatch, if it has a kernel; else a copy. */
typedef struct opencl_step {
    cl_kernel kernel; /* its own, so that arguments are set once */
    size_t items[2];
    size_t group[2];
    uint32_t timer;
    opencl_copy copy;
} opencl_step;

/* In place of a timer, for a command that is no part of the list's own time. */
#define UNTIMED UINT32_MAX

typedef struct timed_event {
    cl_event event;
    uint32_t timer;
} timed_event;

typedef struct opencl_list {
    hal_list base;
    opencl_step *steps;
    size_t step_count;

    /* Of the last submission, and kept until the next: it may yet be some list's `after`. */
    uint64_t submission;
    LIST(timed_event) events; /* of each command; without timers, only until the wait */
    bool events_lost;         /* for lack of memory */
    cl_event last;
    latch *finished;
    volatile uint32_t *marker;
} opencl_list;

/* Where the event of the next command goes; NULL for lack of memory, which fails the submission. */
cl_event *opencl_list_event(opencl_list *list, uint32_t timer);

yk_status opencl_list_create(hal_list *base, const hal_command *commands, size_t count,
                             yk_failure *failure);
void opencl_list_destroy(hal_list *base);
yk_status opencl_list_submit(hal_list *base, const hal_list *after, yk_failure *failure);
yk_status opencl_list_wait(hal_list *base, double timeout_seconds, double *busy_seconds,
                           yk_failure *failure);
bool opencl_list_times(hal_list *base, hal_interval *intervals);

/* bounce.c */

/* Takes the rings' size off the device's free memory. */
yk_status bounce_rings_create(opencl_device *device, yk_failure *failure);
void bounce_rings_destroy(opencl_device *device);

/* Enqueues the copies of a transfer list. */
yk_status bounce_enqueue(opencl_list *list, yk_failure *failure);

/* Lands the uploads of transfer submissions up to `submission`, ahead of a compute list. */
yk_status bounce_land(opencl_list *list, uint64_t submission, yk_failure *failure);

/* Drops the uploads into `memory` that have not landed. */
void bounce_forget(opencl_device *device, cl_mem memory);

#endif
