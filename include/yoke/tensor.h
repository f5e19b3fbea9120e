/* Tensors: getting values into a step and out of it. */
#ifndef YOKE_TENSOR_H
#define YOKE_TENSOR_H

#include <yoke/types.h>

/* A handle to a value that covers the whole batch, on all devices. You never free a tensor. It is
 * valid until its step ends, and Yoke reports an error if you use it after that. Its fields are
 * private.
 *
 * A call that fails returns a "poisoned" tensor. Later calls pass the poisoned tensor on, and
 * yk_step_end reports the first failure. You therefore need not check each call. */
typedef struct yk_tensor {
    yk_context *context;
    uint32_t step;
    int32_t node;
} yk_tensor;

/* Pass this in place of an optional tensor that you leave out. All its bytes are zero. */
#ifdef __cplusplus
#define YK_NO_TENSOR (yk_tensor{})
#else
#define YK_NO_TENSOR ((yk_tensor){NULL, 0, 0})
#endif

/* Creates a tensor from row-major data. It copies the data before it returns, so you can reuse your
 * memory at once. The first axis is the batch, which Yoke divides among the devices. */
YK_API yk_tensor yk_input(yk_context *yk, const void *data, yk_dtype type, yk_shape shape);

/* A callback for yk_input_rows. It writes `count` rows to `rows`, starting with row `first` of the
 * batch. A row is one sample. If the callback returns false, the step fails. */
typedef bool yk_fill_rows(void *user, int64_t first, int64_t count, void *rows);

/* Creates an input like yk_input, but gets the data by calling `fill` before it returns. It asks
 * only for the rows that this process needs, so under MPI each rank can load just its own
 * samples. */
YK_API yk_tensor yk_input_rows(yk_context *yk, yk_dtype type, yk_shape shape, yk_fill_rows *fill,
                               void *user);

/* Creates an f32 scalar. Its value may change from step to step without making Yoke plan the step
 * again. */
YK_API yk_tensor yk_scalar(yk_context *yk, double value);

/* Asks yk_step_end to copy the value of x to `data`. `bytes` must be exactly the size of that
 * value, and `data` must stay valid until yk_step_end returns. */
YK_API void yk_fetch(yk_tensor x, void *data, size_t bytes);

/* Computes the value of x now, in the middle of the step, and copies it to `data`. `bytes` must be
 * exactly the size of that value. Everything that the call computes stays on the devices for the
 * rest of the step. If the call fails, the step fails too. */
YK_API yk_status yk_read(yk_tensor x, void *data, size_t bytes);

/* When the step ends, stores the value of x on the devices for later steps. The name is taken in
 * the current scope. Each device keeps its own samples of the batch. The value replaces any earlier
 * value of that name, even if the shapes differ, and it stays until yk_release. No gradient flows
 * through a kept value. */
YK_API void yk_keep(yk_tensor x, const char *name);

/* Returns the latest value that yk_keep stored under this name. If there is no such value, it
 * returns `fallback`, or fails the step if `fallback` is YK_NO_TENSOR. */
YK_API yk_tensor yk_kept(yk_context *yk, const char *name, yk_tensor fallback);

/* Frees a value that yk_keep stored. Between steps it does so at once, and inside a step it does so
 * when the step ends. An unknown name returns YK_ERROR_ARGUMENT, but does not fail the step. */
YK_API yk_status yk_release(yk_context *yk, const char *name);

/* Returns the shape of x for the whole batch, not for one device. If x is poisoned or belongs to an
 * earlier step, the shape has rank -1 and all its sizes are 1. */
YK_API yk_shape yk_tensor_shape(yk_tensor x);

/* Returns the size of one axis of that shape, where -1 is the last axis. It fails the step if x has
 * no such axis. After any failure it returns 1, so that arithmetic with the result is safe. */
YK_API int64_t yk_tensor_extent(yk_tensor x, int axis);

/* Returns the element type of x. Mixed precision does not change this type. If x is poisoned or
 * belongs to an earlier step, the result is YK_F32. */
YK_API yk_dtype yk_tensor_type(yk_tensor x);

/* Returns the axis of x along which the devices divide the work on it, or -1 if x has no such axis
 * or is poisoned. That axis descends from the first axis of an input. It affects speed, and never
 * a result. */
YK_API int yk_tensor_batch_axis(yk_tensor x);

/* Returns the value of x with `axis` as its batch axis, so that the devices divide the work that
 * follows along that axis. Use it for an input whose samples lie along another axis than the
 * first, as in [T, B, E], or for large work that starts from no input. */
YK_API yk_tensor yk_with_batch_axis(yk_tensor x, int axis);

/* Returns the context that x belongs to. */
YK_API yk_context *yk_tensor_context(yk_tensor x);

/* Checks an argument of a layer that you write. It returns x if the open step can use x. Otherwise
 * it returns a poisoned tensor and fails the step, with a message that names `call`. If the step
 * has already failed, the earlier error stays. */
YK_API yk_tensor yk_accept(yk_tensor x, const char *call);

/* Has the devices check that no element of `condition` is zero. If one is, the step is refused with
 * YK_ERROR_ARGUMENT and this message, in the same way as for a computed index that is out of range.
 * The context keeps a copy of each different message until yk_close. */
YK_API void yk_require(yk_tensor condition, const char *message);

/* Reports an error from a layer that you write. It fails the step with YK_ERROR_ARGUMENT and this
 * message, and returns a poisoned tensor. If the step has already failed, the earlier error
 * stays. */
YK_API yk_tensor yk_refuse(yk_context *yk, const char *message);

#endif
