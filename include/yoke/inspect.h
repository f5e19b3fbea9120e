/* Seeing what the devices do with a step: its plan, a check against one device, and a timeline. */
#ifndef YOKE_INSPECT_H
#define YOKE_INSPECT_H

#include <yoke/types.h>

/* yk_explain and yk_verify look at the open step: call them just before yk_step_end. They change no
 * state, and the step goes on whatever they return. If it has failed, they give its error, and if
 * it has nothing to run, YK_ERROR_ARGUMENT. */

typedef struct yk_explain_options {
    size_t size;
    bool json;       /* one object with everything, on one line. Default: text for people */
    bool everything; /* text: a line for each value and parameter. Default: a summary */
    /* A file that gets a line of JSON for each kernel of the first device, with its source, work
     * and bytes. It is replaced whole or not at all. Default: none. */
    const char *kernels_path;
} yk_explain_options;

/* Plans the step without running it. Tells where each value lives, each parameter's owners and
 * optimizer, the reduction trees, and each device's work, memory and traffic. The context owns
 * *explanation until the next call of this function; on failure it is empty. */
YK_API yk_status yk_explain(yk_context *yk, const yk_explain_options *options,
                            const char **explanation);

typedef struct yk_verify_options {
    size_t size;
    /* For gradients, and for what the step computes after its first one. Default: 0.03 for one that
     * differs in length alone, rising to 0.08 for one that has turned, as rounding makes it do when
     * it flips a ReLU. */
    double gradient_tolerance;
    /* For the other buffers and fetched values. Default: 0.001. */
    double value_tolerance;
} yk_verify_options;

/* Computes the step's gradients, new buffers and fetched values on all devices, and again on one,
 * which must have room for that. Then compares the replicas of every parameter. Fails with
 * YK_ERROR_DEVICE, naming the worst, if a difference exceeds its tolerance or replicas differ.
 *
 * A 16-bit step that is outside a default tolerance, or overflows at the loss scale, is repeated in
 * f32. That must be within the tolerance, and the 16-bit results get three times their distance
 * from f32's on top. With one device it compares nothing, lists no difference and gives a notice.
 */
YK_API yk_status yk_verify(yk_context *yk, const yk_verify_options *options);

/* The library owns these and may append fields. */
typedef struct yk_difference {
    const char *kind;  /* "gradient", "buffer" or "fetch" */
    const char *name;  /* of the parameter or buffer; for a fetch, its number and op */
    double difference; /* the L2 norm of the difference, over that of the one-device result */
    double tolerance;
} yk_difference;

/* What the last yk_verify compared, from the worst for its tolerance. NULL past the end. Valid
 * until the next yk_verify. */
YK_API const yk_difference *yk_difference_at(const yk_context *yk, size_t index);

typedef struct yk_trace_options {
    size_t size;
    /* Recording stops at the first step that would exceed so many kernels and copies. Each takes
     * about 64 bytes of memory. Default: 200,000. */
    size_t max_events;
} yk_trace_options;

/* Starts a new timeline of every kernel and copy of the steps that follow, by the devices' clocks.
 */
YK_API yk_status yk_trace_begin(yk_context *yk, const yk_trace_options *options);

/* Waits for the devices, stops recording, and writes trace-event JSON for Perfetto. The file is
 * replaced whole or not at all; after YK_ERROR_OUTPUT, call again with another path. */
YK_API yk_status yk_trace_end(yk_context *yk, const char *path);

#endif
