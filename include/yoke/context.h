/* A context, and the steps that run on it. */
#ifndef YOKE_CONTEXT_H
#define YOKE_CONTEXT_H

#include <yoke/devices.h>
#include <yoke/types.h>

/* A context can have YK_MAX_DEVICES devices over all its MPI ranks, and YK_MAX_LOCAL_DEVICES
 * devices in one process. */
#define YK_MAX_DEVICES 512
#define YK_MAX_LOCAL_DEVICES 32

/* The options of yk_open. */
typedef struct yk_options {
    size_t size;
    /* The ids or PCI addresses of the devices, separated by commas. Naming a device again opens it
     * again, as another logical device. By default, the variable YOKE_DEVICES names the devices. If
     * that is not set, Yoke uses every discrete GPU once, or else the integrated GPU, or else a CPU
     * driver with a notice. CUDA_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES and the variables like them
     * restrict that default choice, each among its own vendor's cards. */
    const char *devices;
    /* Each device's part of the batch, such as "3,1". With "auto", Yoke times the first training
     * step and reports the shares that it chose in a notice. It stores them in the user's profile,
     * so that later runs repeat exactly. Default: equal parts. */
    const char *shares;
    /* The seed for initial weights, dropout and noise. */
    uint64_t seed;
    /* The longest time that a device may go without progress. Opening and closing a device are
     * allowed at least 60 seconds, and compiling at least 600. Default: 60, or 600 on CPU
     * drivers. */
    double timeout_seconds;
    /* Makes yk_open fail instead of falling back to a CPU driver that you did not name. */
    bool refuse_cpu_fallback;
    /* Receives warnings and other notices, together with the pointer `user`. Yoke calls it on the
     * thread that uses the context. By default, notices are dropped. */
    void (*on_notice)(void *user, const char *message);
    void *user;
    /* Forces one style of kernels: "shared" (the usual choice for GPUs), "register" (the usual
     * choice for CPU drivers), "plain" or "matrix". "matrix" uses the matrix units, so yk_open then
     * fails in f32 and on a device without cooperative matrices. By default, the variable
     * YOKE_KERNELS decides, or else each device's type and profile. */
    const char *kernels;
    /* This field and the next three set limits below the drivers' own limits. They change how the
     * work is cut into pieces, but never what it computes. This field limits the size of one buffer
     * binding or allocation, and must be at least 4096. */
    uint64_t max_buffer_bytes;
    /* The most memory that Yoke may use on each device. Default: 90% of the card's free memory,
     * divided among the logical devices on that card. */
    uint64_t max_memory_bytes;
    /* The most multiply-adds, or elements, that one kernel launch may compute. */
    uint64_t max_dispatch_work;
    /* The most workgroups along one axis of a kernel launch. */
    uint32_t max_groups;
    /* YK_F16 or YK_BF16 turns on mixed precision, with the rules of PyTorch's autocast. Matmul,
     * convolution and attention then take and return 16-bit values on the devices. docs/training.md
     * gives the rules for the other ops. Tensors keep their types in the API, so a model needs no
     * change. Default: YK_F32. */
    yk_dtype precision;
    /* YK_BF16 halves the bytes of the gradients that the devices exchange. Yoke then rounds a
     * gradient of 4,096 elements or more to 8 significant bits whenever it leaves a device. Sums
     * and weights stay in f32, and the devices' copies of a parameter stay identical. The rounding
     * makes results depend slightly on the devices. Default: YK_F32. */
    yk_dtype gradient_exchange;
    /* "on" lets the devices read each other's messages directly from the host's memory, and "off"
     * makes the host copy each message. The results are the same. With "on", yk_open fails if one
     * of several devices cannot import host memory. With "auto", Yoke follows the profile that
     * `yoke tune` has stored, or else what it knows of the drivers. By default, the variable
     * YOKE_HOST_IMPORT decides, or else "auto". */
    const char *host_import;
} yk_options;

/* Opens the devices and creates a context, which you must free with yk_close. On failure, *yk is
 * NULL and `failure` has the message.
 *
 * A child process that is forked after this call cannot use the context. In the child, each call
 * that needs the context's devices fails at once with YK_ERROR_ARGUMENT, and yk_close leaves the
 * devices to the parent. */
YK_API yk_status yk_open(const yk_options *options, yk_context **yk, yk_failure *failure);

/* Frees the context, with its parameters and optimizers. It returns even if a device hangs. Passing
 * NULL does nothing. */
YK_API void yk_close(yk_context *yk);

/* Returns the message of the context's latest error, or an empty string if there has been no error.
 * The context owns the string, which is valid until your next call on that context. */
YK_API const char *yk_error(const yk_context *yk);

/* Cancels the training run. You may call this function from any thread. The call that is in
 * progress and all later calls fail with YK_ERROR_CANCELLED, so all that you can still do is call
 * yk_close. */
YK_API void yk_cancel(yk_context *yk);

/* Starts recording a step. If an earlier step is still open, Yoke abandons that step, which then
 * changes nothing. */
YK_API void yk_step_begin(yk_context *yk);

/* Runs the step, and returns the first error that occurred in it. The call waits only for the
 * values of yk_fetch and for the check of any indices that the devices compute, so the devices may
 * still be updating parameters when it returns. With loss scaling it also waits for the gradients,
 * and under MPI it waits for this rank's whole part of the step.
 *
 * A step that is refused changes no state, and the next step can run normally. After a device has
 * failed, every step fails. */
YK_API yk_status yk_step_end(yk_context *yk);

/* Ends the step like yk_step_end, but does not wait for it. The call queues the step behind the one
 * that the devices are running, and returns when that earlier step has finished. You can then
 * record the next step while the devices have work. The results are those of yk_step_end, bit for
 * bit.
 *
 * The step's fetches are written by the time that the next call of yk_step_end,
 * yk_step_end_deferred or yk_wait returns, and may be written sooner. Their memory must stay valid
 * until then, so consecutive steps should fetch into different places. yk_close drops the fetches
 * that have not been written.
 *
 * If the devices compute an index or a label that is out of range, the refusal may be reported by
 * that next call, or by a yk_read before it. The step that you have recorded in the meantime is
 * then discarded, and neither step changes any state or writes a fetch. Every other refusal is
 * reported at once. After one of these calls has failed, no step is deferred, and yk_finished_steps
 * tells which steps have taken effect.
 *
 * Calls that read or change the state, such as yk_checkpoint_save and yk_read, first wait for a
 * deferred step. With loss scaling or computed indices, so do yk_loss_scale,
 * yk_optimizer_update_count and yk_optimizer_learning_rate. */
YK_API yk_status yk_step_end_deferred(yk_context *yk);

/* Waits until the devices have finished every step that you have ended. It writes the fetches of a
 * deferred step, and fails if that step was refused. Under MPI, every rank must make the call if a
 * step is deferred. */
YK_API yk_status yk_wait(yk_context *yk);

/* Returns how many steps are known to have succeeded since the context was opened. Their fetches
 * have been written. This function never waits, so it may not count a deferred step yet. */
YK_API uint64_t yk_finished_steps(const yk_context *yk);

/* Selects training mode (the default) or evaluation mode for the dropout and batch-norm calls that
 * follow. */
YK_API void yk_set_training(yk_context *yk, bool training);

/* With false, the layers that the filter selects (see parameters.h) run in evaluation mode, even
 * while the context is in training mode. With true, they follow the context again. If several calls
 * select a layer, the latest call decides.
 *
 * If a term of the filter has matched nothing, every training step fails until you correct the
 * filter, as yk_freeze describes. */
YK_API yk_status yk_set_scope_training(yk_context *yk, const char *filter, bool training);

/* Returns whether a layer in the current scope would run in training mode. */
YK_API bool yk_is_training(const yk_context *yk);

/* With false, turns mixed precision off in the scopes that the filter selects (see parameters.h),
 * like PyTorch's autocast(enabled=False). Later ops in those scopes, and their gradients, round
 * neither their operands nor their results. With true, the scopes use mixed precision again. If
 * several calls select a scope, the latest call decides. If the context's precision is YK_F32, this
 * call changes no result.
 *
 * If a term of the filter has matched nothing, every step that trains or that has a 16-bit matmul,
 * convolution or attention fails until you correct the filter, as yk_freeze describes. */
YK_API yk_status yk_set_scope_autocast(yk_context *yk, const char *filter, bool enabled);

/* With false, turns mixed precision off for all the ops that follow, in every scope and in later
 * steps too. With true, which is the default, the scopes decide again. */
YK_API void yk_set_autocast(yk_context *yk, bool enabled);

/* Replaces yk_options.precision for later steps, and leaves loss scaling as it is. The call fails
 * with YK_ERROR_ARGUMENT if a step is open, under MPI, and if the kernels "matrix" were forced. */
YK_API yk_status yk_set_precision(yk_context *yk, yk_dtype precision);

/* Makes the next op of this step that draws random bits take them from `key` alone, instead of from
 * the seed, the step and its name. Equal keys give equal bits in any step, so a later step can
 * repeat a dropout mask. */
YK_API void yk_set_random_key(yk_context *yk, uint64_t key);

/* yk_scope_begin puts "name." before the names of all layers and parameters, until the matching
 * yk_scope_end. Scopes can nest. Each step starts outside any scope. The step fails if it ends
 * inside a scope, or if you end a scope while none is open. */
YK_API void yk_scope_begin(yk_context *yk, const char *name);
YK_API void yk_scope_end(yk_context *yk);

/* What a device has done since the context was opened. The library owns this struct, and a later
 * release may append fields. */
typedef struct yk_device_usage {
    uint64_t samples;      /* the samples that the device has computed */
    double busy_seconds;   /* the time of its finished kernels, by its own clock */
    uint64_t peak_bytes;   /* the most device memory that it has used at once */
    uint64_t sent_bytes;   /* the bytes that it has sent to other devices */
    uint64_t allocations;  /* the number of allocations of device or staging memory */
    uint64_t compilations; /* the number of kernels compiled */
    uint64_t recordings;   /* the number of command lists recorded */
    /* The number of multiply-adds. In an op that memory bandwidth limits, each element counts as
     * several multiply-adds. */
    uint64_t work;
    /* Whether the context has ended because this device was lost, hung or failed in another way. */
    bool failed;
} yk_device_usage;

/* Returns the number of devices in the context. Under MPI, it counts the devices of all ranks. */
YK_API size_t yk_device_count(const yk_context *yk);

/* Describes one of the context's devices, or returns NULL if the index is past the end. The context
 * owns the result. */
YK_API const yk_device_info *yk_device_at(const yk_context *yk, size_t index);

/* Returns a snapshot of a device's usage, or NULL if the index is past the end. The snapshot is
 * valid until you call this function again for the same device. Call yk_wait first if it must
 * include the last step. */
YK_API const yk_device_usage *yk_device_usage_at(yk_context *yk, size_t index);

/* Under MPI (see mpi.h), these return the rank of this process and the number of ranks. Without MPI
 * they return 0 and 1. */
YK_API int yk_rank(const yk_context *yk);
YK_API int yk_rank_count(const yk_context *yk);

/* Sets *flag to true on every rank if it is true on any rank. Every rank must make the call. Use it
 * to make all ranks stop at the same step. Without MPI, the flag stays as it is. */
YK_API yk_status yk_any_rank(yk_context *yk, bool *flag);

#endif
