/* Tensors: getting values into a step and out of it. */
#ifndef YOKE_TENSOR_H
#define YOKE_TENSOR_H

#include <yoke/types.h>

/* A value of the whole batch, valid until its step ends; using it later is a reported error. A
 * failed call returns a poisoned tensor, which later calls pass on, and yk_step_end reports the
 * first failure. The fields are private. */
typedef struct yk_tensor {
    yk_context *context;
    uint32_t step;
    int32_t node;
} yk_tensor;

/* An optional operand that is left out: all its bytes are zero. */
#ifdef __cplusplus
#define YK_NO_TENSOR (yk_tensor{})
#else
#define YK_NO_TENSOR ((yk_tensor){NULL, 0, 0})
#endif

/* Copies row-major data before it returns. The first axis is the batch, which the devices share. */
YK_API yk_tensor yk_input(yk_context *yk, const void *data, yk_dtype type, yk_shape shape);

/* Writes `count` rows, starting at row `first` of the batch. Returns false to fail the step. */
typedef bool yk_fill_rows(void *user, int64_t first, int64_t count, void *rows);

/* As yk_input, but asks `fill` for the rows that this process needs, before it returns. */
YK_API yk_tensor yk_input_rows(yk_context *yk, yk_dtype type, yk_shape shape, yk_fill_rows *fill,
                               void *user);

/* An f32 scalar. Its value may change from step to step at no cost. */
YK_API yk_tensor yk_scalar(yk_context *yk, double value);

/* Has yk_step_end write the value to `data`, which must hold exactly `bytes` and stay valid until
 * then. */
YK_API void yk_fetch(yk_tensor x, void *data, size_t bytes);

/* Computes the value now, and keeps what it computed for the rest of the step. A failure also fails
 * the step. */
YK_API yk_status yk_read(yk_tensor x, void *data, size_t bytes);

/* Keeps a value under a name, in the current scope, when the step ends. Each device keeps its own
 * rows of the batch. The value replaces any earlier one of that name, whatever its shape, and lives
 * until yk_release. No gradient flows through it. */
YK_API void yk_keep(yk_tensor x, const char *name);

/* The latest value that was kept under a name. If there is none, gives `fallback`, or fails the
 * step if that is YK_NO_TENSOR. */
YK_API yk_tensor yk_kept(yk_context *yk, const char *name, yk_tensor fallback);

/* Frees a kept value: at once between steps, else when the step ends. An unknown name gives
 * YK_ERROR_ARGUMENT, but fails no step. */
YK_API yk_status yk_release(yk_context *yk, const char *name);

/* The shape of the whole batch. A poisoned or stale tensor gives rank -1, and extents of 1. */
YK_API yk_shape yk_tensor_shape(yk_tensor x);

/* One extent of that shape; -1 is the last axis. It fails the step if there is no such axis. After
 * any failure it gives 1, so that arithmetic on it is safe. */
YK_API int64_t yk_tensor_extent(yk_tensor x, int axis);

YK_API yk_dtype yk_tensor_type(yk_tensor x);
YK_API yk_context *yk_tensor_context(yk_tensor x);

/* For writing layers: gives x if the open step can use it. Otherwise fails the step in the name of
 * `call`, unless it has failed already, and returns a poisoned tensor. */
YK_API yk_tensor yk_accept(yk_tensor x, const char *call);

/* For writing layers: fails the step with YK_ERROR_ARGUMENT and this message, unless it has failed
 * already, and returns a poisoned tensor. */
YK_API yk_tensor yk_refuse(yk_context *yk, const char *message);

#endif
