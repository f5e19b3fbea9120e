/* Inspecting a step: its plan, a comparison with one device, and a timeline of its kernels.
 * docs/inspecting.md explains the output. */
#ifndef YOKE_INSPECT_H
#define YOKE_INSPECT_H

#include <yoke/types.h>

/* yk_explain and yk_verify look at the step that is being recorded, so call them just before
 * yk_step_end. They change no state, and the step continues whatever they return. If the step has
 * already failed, they return its error. If it has nothing to run, they return
 * YK_ERROR_ARGUMENT. */

typedef struct yk_explain_options {
    size_t size;
    /* Gives the whole plan as one JSON object on one line. By default, the explanation is text for
     * people. */
    bool json;
    /* Gives the text a line for each value and each parameter. By default, the text is a
     * summary. */
    bool everything;
    /* The path of a file that gets a line of JSON for each kernel of the first device, with the
     * kernel's source, work and bytes. The file is replaced atomically. Default: no file. */
    const char *kernels_path;
} yk_explain_options;

/* Plans the step without running it, and describes the plan. The explanation says where each value
 * lives, which devices and which optimizer update each parameter, and how the devices sum their
 * results. It also gives each device's work, memory and traffic. The context owns *explanation,
 * which is valid until you call this function again. On failure, it is an empty string. */
YK_API yk_status yk_explain(yk_context *yk, const yk_explain_options *options,
                            const char **explanation);

typedef struct yk_verify_options {
    size_t size;
    /* The tolerance for gradients, and for values that the step computes after its first gradient.
     * By default, it is 0.03 for a gradient that differs only in length. It rises to 0.08 for a
     * gradient whose direction differs, which happens when rounding flips a ReLU. */
    double gradient_tolerance;
    /* The tolerance for all other buffers and fetched values. Default: 0.001. */
    double value_tolerance;
} yk_verify_options;

/* Checks that several devices compute the same step as one device. It computes the step's
 * gradients, updated buffers and fetched values on all the devices, and again on one device, which
 * must have enough memory for that. It then compares the devices' copies of every parameter. If a
 * difference exceeds its tolerance or the copies differ, the call fails with YK_ERROR_DEVICE, and
 * the message names the worst difference.
 *
 * If a 16-bit step exceeds a default tolerance, or overflows at the loss scale, Yoke repeats the
 * step in f32. The f32 step must meet the tolerances. Each 16-bit result then gets an extra
 * allowance of three times its distance from the f32 result.
 *
 * If the context has only one device, the call compares nothing, lists no differences and gives a
 * notice. */
YK_API yk_status yk_verify(yk_context *yk, const yk_verify_options *options);

/* One result that yk_verify compared. The library owns this struct, and a later release may append
 * fields. */
typedef struct yk_difference {
    const char *kind; /* "gradient", "buffer" or "fetch" */
    /* The name of the parameter or the buffer. For a fetched value, it is the number of the fetch
     * and the name of its op. */
    const char *name;
    /* The L2 norm of the difference between the two results, divided by the norm of the one-device
     * result. */
    double difference;
    double tolerance;
} yk_difference;

/* Returns one of the results that the last yk_verify compared, or NULL if the index is past the
 * end. The list starts with the difference that is worst in relation to its tolerance. It is valid
 * until the next yk_verify. */
YK_API const yk_difference *yk_difference_at(const yk_context *yk, size_t index);

typedef struct yk_trace_options {
    size_t size;
    /* The most kernels and copies that the trace may hold. Recording stops before the first step
     * that would exceed this number. Each event takes about 64 bytes of memory. Default:
     * 200,000. */
    size_t max_events;
} yk_trace_options;

/* Starts a new trace, which is a timeline of every kernel and every copy in the steps that follow.
 * The times come from the devices' own clocks. */
YK_API yk_status yk_trace_begin(yk_context *yk, const yk_trace_options *options);

/* Waits for the devices, stops recording, and writes the trace as trace-event JSON for Perfetto.
 * The file is replaced atomically. If the call fails with YK_ERROR_OUTPUT, the trace is kept, so
 * you can call again with another path. If no trace was started, it fails with
 * YK_ERROR_ARGUMENT. */
YK_API yk_status yk_trace_end(yk_context *yk, const char *path);

#endif
