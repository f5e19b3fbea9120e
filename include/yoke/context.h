/* A context, and the steps that run on it. */
#ifndef YOKE_CONTEXT_H
#define YOKE_CONTEXT_H

#include <yoke/devices.h>
#include <yoke/types.h>

#define YK_MAX_DEVICES 512 /* over all ranks */
#define YK_MAX_LOCAL_DEVICES 32

typedef struct yk_options {
    size_t size;
    /* Ids or PCI addresses, separated by commas; a repeated one opens another logical device.
     * Default: the variable YOKE_DEVICES, else every discrete GPU once, else the integrated one,
     * else a CPU driver with a notice. */
    const char *devices;
    /* Each device's part of the batch, such as "3,1". "auto" times the first step that trains,
     * gives a notice of its choice, and keeps that in the user's profile, so that later runs
     * repeat. Default: equal parts. */
    const char *shares;
    /* Keys initial weights and dropout. */
    uint64_t seed;
    /* The longest time without progress. Default: 60, and 600 on CPU drivers. Opening and closing
     * a device get at least 60, and compiling at least 600. */
    double timeout_seconds;
    /* Fail instead of falling back to a CPU driver that was not named. */
    bool refuse_cpu_fallback;
    /* Receives warnings and notices, on the thread that uses the context. Default: none. */
    void (*on_notice)(void *user, const char *message);
    void *user;
    /* The family of kernel variants to force: "shared" (the choice for GPUs), "register" (for CPU
     * drivers), "plain", or "matrix" (cooperative matrices: yk_open fails on a device without them,
     * and in f32). Default: the variable YOKE_KERNELS, else by device and by its profile. */
    const char *kernels;
    /* Limits below the drivers' own. They change how work is cut, never what it computes. */
    uint64_t max_buffer_bytes;  /* of one binding or allocation; at least 4096 */
    uint64_t max_memory_bytes;  /* on each device. Default: its part of 90% of the free memory */
    uint64_t max_dispatch_work; /* multiply-adds or elements in one dispatch */
    uint32_t max_groups;        /* workgroups along one axis of a dispatch */
    /* YK_F16 or YK_BF16 for mixed precision, by the rules of PyTorch's autocast: matmul,
     * convolution and attention take and give 16 bits on the devices, and other ops keep the
     * precision of their widest operand. Tensors keep their types in the API, so a model needs no
     * change. Default: YK_F32. */
    yk_dtype precision;
    /* YK_BF16 rounds a parameter's gradient to 8 significant bits whenever it leaves a device,
     * which halves its bytes. Sums and weights stay f32, and replicas identical, but results then
     * depend on the devices by that rounding. Default: YK_F32. */
    yk_dtype gradient_exchange;
} yk_options;

/* Opens the devices. On failure *yk is NULL.
 *
 * In a child that is forked after this, each call that needs the context's devices fails at once
 * with YK_ERROR_ARGUMENT, and yk_close leaves them to the parent. */
YK_API yk_status yk_open(const yk_options *options, yk_context **yk, yk_failure *failure);

/* Frees the context with its parameters and optimizers. It returns even if a device hangs. NULL is
 * allowed. */
YK_API void yk_close(yk_context *yk);

/* The words of the latest error; empty if there was none. Valid until the next call. */
YK_API const char *yk_error(const yk_context *yk);

/* Ends the run, from any thread: the call in progress and all later ones fail with
 * YK_ERROR_CANCELLED. Only yk_close remains. */
YK_API void yk_cancel(yk_context *yk);

/* Starts recording a step. A step that is still open is abandoned, and changes nothing. */
YK_API void yk_step_begin(yk_context *yk);

/* Runs the step, and returns its first error. It waits for fetched values only, so updates may
 * still be running. A refused step changes no state, and the next one works; after a device fails,
 * every step fails. */
YK_API yk_status yk_step_end(yk_context *yk);

/* Waits until the devices have finished all the steps that were ended. */
YK_API yk_status yk_wait(yk_context *yk);

/* Training (the default) or evaluation, for the dropout and batch-norm calls that follow. */
YK_API void yk_set_training(yk_context *yk, bool training);

/* With false, the layers that a filter picks (see parameters.h) evaluate even while the context
 * trains; true ends that. The latest call that picks a layer decides. While a term has matched
 * nothing, every step that trains fails, until the filter is mended as yk_freeze describes. */
YK_API yk_status yk_set_scope_training(yk_context *yk, const char *filter, bool training);

/* For a layer in the current scope. */
YK_API bool yk_is_training(const yk_context *yk);

/* With false, the scopes that a filter picks (see parameters.h) opt out of mixed precision, as
 * under PyTorch's autocast(enabled=False): the calls that follow in them, and their gradients,
 * round neither operands nor results. True ends that. The latest call that picks a scope decides.
 * While a term has matched nothing, every step that trains or has a 16-bit product fails, until the
 * filter is mended as yk_freeze describes. With the precision YK_F32 it changes no result. */
YK_API yk_status yk_set_scope_autocast(yk_context *yk, const char *filter, bool enabled);

/* Puts "name." before the names of the layers and parameters up to the matching yk_scope_end. Each
 * step starts without a scope, and fails if it ends inside one. */
YK_API void yk_scope_begin(yk_context *yk, const char *name);
YK_API void yk_scope_end(yk_context *yk);

/* What a device has done since the context was opened. The library may append fields. */
typedef struct yk_device_usage {
    uint64_t samples;     /* rows of the batches that it computed */
    double busy_seconds;  /* running finished kernels, by the device's clock */
    uint64_t peak_bytes;  /* of device memory */
    uint64_t sent_bytes;  /* to other devices */
    uint64_t allocations; /* of device or staging memory */
    uint64_t compilations;
    uint64_t recordings; /* of command lists */
    uint64_t work;       /* multiply-adds; an element that memory bounds counts as several */
    bool failed; /* the context has ended because this device was lost, hung or went wrong */
} yk_device_usage;

YK_API size_t yk_device_count(const yk_context *yk);

/* Both return NULL past the end. The usage is a snapshot, valid until the next call of this
 * function for that device; call yk_wait first to include the last step. */
YK_API const yk_device_info *yk_device_at(const yk_context *yk, size_t index);
YK_API const yk_device_usage *yk_device_usage_at(yk_context *yk, size_t index);

/* Under MPI (see mpi.h), this process's rank and the number of ranks. Otherwise 0 and 1. */
YK_API int yk_rank(const yk_context *yk);
YK_API int yk_rank_count(const yk_context *yk);

/* Makes *flag true on every rank if it is true on any, so that all stop at the same step. */
YK_API yk_status yk_any_rank(yk_context *yk, bool *flag);

#endif
